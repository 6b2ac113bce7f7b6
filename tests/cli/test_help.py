"""--help describes the common commands and options and names the rest, and --help-all describes all."""

import pytest
from helpers.cli_runner import run_cli
from typer.main import get_command

from adequa.cli import app

COMMANDS = get_command(app).commands
NEW_OPTIONS = [param for param in COMMANDS["new"].params if param.param_type_name == "option"]


@pytest.mark.parametrize(
    ("command", "expected_names", "max_line_count"),
    [("", [*COMMANDS], 35), ("new", [max(option.opts, key=len) for option in NEW_OPTIONS], 50)],
)
def test_help_is_short_and_names_everything(command, expected_names, max_line_count):
    text = run_cli(f"{command} --help")
    assert set(expected_names) <= set(text.split())
    assert len(text.splitlines()) <= max_line_count


@pytest.mark.parametrize(
    ("command", "descriptions"),
    [
        ("", [command.get_short_help_str(100) for command in COMMANDS.values()]),
        ("new", [option.help for option in NEW_OPTIONS]),
    ],
)
def test_help_all_describes_everything(command, descriptions):
    text = "".join(run_cli(f"{command} --help-all").split())
    assert [each for each in descriptions if "".join(each.split()) not in text] == []
