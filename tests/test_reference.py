"""The manual's reference pages cover every command, study file key and public name."""

import inspect
import re
import runpy
import shlex
from pathlib import Path
from typing import get_args

import pytest
from helpers.cli_runner import run_cli
from pydantic import BaseModel

import adequa
from adequa.cli.help import EXAMPLES
from adequa.studies import definition
from adequa.studies.kinds.rating.protocols import PROTOCOLS
from adequa.studies.kinds.registry import KIND_NAMES, get_kind

ROOT = Path(__file__).parents[1]
SCRIPT = runpy.run_path(ROOT / "scripts" / "document_commands.py")
COMMANDS = {
    name: command for each in SCRIPT["group_commands_by_section"]().values() for name, command in each.items()
}


def extract_code_words(*pages):
    text = "\n".join((ROOT / "docs" / f"{page}.md").read_text(encoding="utf-8") for page in pages)
    return set(re.findall(r"\w+", " ".join(re.findall(r"(?s)```.*?```|`[^`]+`", text))))


def collect_field_names(annotation):
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        fields = annotation.model_fields
        return set(fields).union(*(collect_field_names(field.annotation) for field in fields.values()))
    return set().union(*map(collect_field_names, get_args(annotation)))


def test_command_reference_is_up_to_date():
    assert SCRIPT["PAGE_PATH"].read_text(encoding="utf-8") == SCRIPT["render_page"](), (
        "run scripts/document_commands.py"
    )


def test_every_command_has_help():
    assert [name for name, command in COMMANDS.items() if not command.help] == []


def test_every_command_parameter_has_help():
    assert [(name, p.name) for name, command in COMMANDS.items() for p in command.params if not p.help] == []


def test_examples_in_help_are_accepted():
    for name, lines in EXAMPLES.items():
        for line in lines:
            assert f"adequa {name} {line}\n" in run_cli(f"{name} --help")
            assert COMMANDS[name].make_context(name, shlex.split(line)).args == []


def test_help_lists_every_protocol():
    [protocol] = (param for param in COMMANDS["new"].params if param.name == "protocol")
    assert set(PROTOCOLS) <= set(re.findall(r"[\w-]+", protocol.help))


def test_version_option_prints_package_version():
    assert run_cli("--version") == f"adequa {adequa.__version__}\n"


@pytest.mark.parametrize("kind", KIND_NAMES)
def test_every_key_of_a_study_file_is_documented(kind):
    study_kind = get_kind(kind)
    keys = {"kind", "pair", *study_kind.file_keys}.union(
        *map(
            collect_field_names,
            (
                study_kind.spec_class,
                definition._FileSettings,
                definition._EngineSettings,
                definition._CustomScreeningTest,
            ),
        )
    )
    pages = {"rating": ["protocols"]}.get(kind, [kind])
    assert {"max_total", "label"} <= keys
    assert keys - extract_code_words("studies", "recruiting", "participants", *pages) == set()


def test_library_reference_covers_public_api():
    offered = {name: getattr(adequa, name) for name in adequa.__all__}
    functions = [each for each in offered.values() if inspect.isfunction(each)]
    keywords = {name for function in functions for name in inspect.signature(function).parameters}
    members = {name for cls in (adequa.Result, adequa.CurveResult) for name in vars(cls) if name[0] != "_"}
    assert {"drop_failed", "write_tables"} <= keywords | members
    assert {*offered, *keywords, *members} - extract_code_words("library") == set()


def test_every_public_library_name_has_docstring():
    offered = {name: getattr(adequa, name) for name in adequa.__all__}
    assert [name for name, each in offered.items() if not each.__doc__] == []
