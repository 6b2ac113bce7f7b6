"""Write docs/commands.md from the command line's own help: python scripts/document_commands.py"""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from typer.main import get_command

from adequa.cli import app
from adequa.cli.help import EXAMPLES, SECTIONS, describe_parameter, format_argument_name, is_argument

PAGE_PATH = Path(__file__).parents[1] / "docs" / "commands.md"
# An option that this many commands share is described once.
_MIN_SHARED_COUNT = 6
_HEADER = """\
# Commands

`adequa COMMAND --help` prints the same, and `adequa --version` the version. `adequa --help` and
`adequa new --help` describe only the common commands and options; `--help-all` describes the rest too.
A command that fails names the cause on standard error and exits with a status other than 0.
[server.md](server.md) says where commands keep their data.

<!-- Written by scripts/document_commands.py. Change the command's help, and run that. -->"""


def walk_commands(command: Any, path: str) -> Iterator[tuple[str, Any]]:
    if hasattr(command, "commands"):
        for name, subcommand in command.commands.items():
            yield from walk_commands(subcommand, f"{path} {name}")
    else:
        yield path, command


def group_commands_by_section() -> dict[str, dict[str, Any]]:
    root: Any = get_command(app)
    return {
        title: dict(entry for name in names.split() for entry in walk_commands(root.commands[name], name))
        for title, names in SECTIONS.items()
    }


def render_page() -> str:
    sections = group_commands_by_section()
    usage_counts = Counter(
        describe_parameter(param)
        for commands in sections.values()
        for command in commands.values()
        for param in command.params
    )
    common_terms = [term for term, count in usage_counts.items() if count >= _MIN_SHARED_COUNT]
    parts = [_HEADER, "Many commands take these:", _render_table(common_terms)]
    for title, commands in sections.items():
        parts.append(f"## {title}")
        for name, command in commands.items():
            terms = [describe_parameter(param) for param in command.params]
            arguments = [format_argument_name(param) for param in command.params if is_argument(param)]
            shared_options = [
                f"`{next(word for word in term.split() if word.startswith('--')).rstrip(',')}`"
                for term, text in terms
                if (term, text) in common_terms and term[0] == "-"
            ]
            parts += [
                f"### `{' '.join([name, *arguments])}`",
                " ".join(command.help.split())
                + (f" Takes {', '.join(shared_options)}." if shared_options else ""),
                _render_table([term for term in terms if term not in common_terms]),
                "```sh\n" + "".join(f"adequa {name} {line}\n" for line in EXAMPLES[name]) + "```"
                if name in EXAMPLES
                else "",
            ]
    return "\n\n".join(filter(None, parts)) + "\n"


def _render_table(terms: list[tuple[str, str]]) -> str:
    rows = [
        "| " + " | ".join(cell.replace("|", r"\|") for cell in (f"`{term}`", text)) + " |"
        for term, text in terms
    ]
    return "\n".join(["| Give | Meaning |", "|---|---|", *rows]) if rows else ""


if __name__ == "__main__":
    PAGE_PATH.write_text(render_page(), encoding="utf-8")
