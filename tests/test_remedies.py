"""Messages hold their remedies as settings, which each interface renders."""

import ast
import copy
import json
import pickle
import re
from pathlib import Path

import polars as pl
import pytest

import adequa
from adequa.errors import InputError, Message, Setting
from adequa.library.messages import render_for_library
from adequa.web.remedies import render_for_page

PACKAGE_DIRECTORY = Path(adequa.__file__).parent
# A flag, or the two hyphens before an f-string's field. CSS variables and HTML comments do not match.
FLAG_PATTERN = re.compile(r"(?<![\w(!-])--[a-z][\w-]+|(?<=\w )--$")
OTHER_TOOLS_FLAGS = {"--only_system"}
MESSAGE = Message("Name its encoding ", Setting("encoding", preposition="with"), ".")


def find_flags(path):
    nodes = list(ast.walk(ast.parse(path.read_text(encoding="utf-8"))))
    docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
    return {
        match[0]
        for node in nodes
        if isinstance(node, ast.Constant) and isinstance(node.value, str) and node not in docstrings
        for match in FLAG_PATTERN.finditer(node.value)
    }


def test_no_string_literal_below_the_command_line_names_a_flag():
    flags = {
        (relative_path.as_posix(), flag)
        for path in PACKAGE_DIRECTORY.rglob("*.py")
        if (relative_path := path.relative_to(PACKAGE_DIRECTORY)).parts[0] not in ("cli", "errors.py")
        for flag in find_flags(path) - OTHER_TOOLS_FLAGS
    }
    assert flags == set()


def test_flag_search_finds_the_command_lines_flags():
    assert "--json" in set().union(*map(find_flags, (PACKAGE_DIRECTORY / "cli").glob("*.py")))


@pytest.mark.parametrize(
    ("setting", "flags", "keywords", "field"),
    [
        (
            Setting("columns", {"source": "My text"}, "with"),
            'with --column "source=My text"',
            'with columns={"source": "My text"}',
            "under “Column of source texts”",
        ),
        (
            Setting("columns", {"system": ""}, "with"),
            "with --column system=",
            'with columns={"system": ""}',
            "with “No column” under “Name the columns”",
        ),
        (Setting("scale"), "--scale", "scale=(low, high)", "“scale”"),
        (Setting("drop_failed", True), "--drop-failed", "drop_failed=True", "“drop failed”"),
        (Setting("pair", "ja-en", "as in"), "as in --pair ja-en", 'as in pair="ja-en"', "such as ja-en"),
    ],
)
def test_each_interface_renders_a_setting(setting, flags, keywords, field):
    message = Message(setting)
    assert (message, render_for_library(message), render_for_page(message)) == (flags, keywords, field)


@pytest.mark.parametrize(
    "transform",
    [
        lambda message: Message("a.csv: ", message),
        lambda message: "a.csv: " + message + " Then retry.",
        lambda message: Message("fluency: ", message).removeprefix("fluency: "),
        lambda message: str(pickle.loads(pickle.dumps(InputError(message)))),
        copy.deepcopy,
    ],
    ids=["nesting", "concatenation", "removeprefix", "pickling", "copying"],
)
def test_message_keeps_its_settings(transform):
    assert "Name its encoding under “Text encoding”." in render_for_page(transform(MESSAGE))


def test_json_error_uses_cli_rendering():
    assert json.loads(json.dumps([MESSAGE])) == ["Name its encoding with --encoding."]


def test_library_leaves_a_header_that_resembles_a_flag_unchanged():
    with pytest.raises(InputError, match=r"Its columns are: .*--scale"):
        adequa.analyze(pl.DataFrame({"segment": ["a", "b"], "--scale": ["x", "y"]}))
