"""Options for input files and settings, shared by the commands that read a study's items."""

from __future__ import annotations

import tomllib
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from adequa.cli.help import Command
from adequa.cli.options import parse_columns
from adequa.errors import InputError

if TYPE_CHECKING:
    from adequa.studies.input_files import InputFiles

SourceOption = Annotated[Path | None, typer.Option(metavar="FILE", help="Source sentences, one a line.")]
SystemOption = Annotated[
    list[str] | None,
    typer.Option(
        metavar="NAME=FILE",
        help="A system's translations, line for line. Give several; NAME= is optional.",
    ),
]
ReferenceOption = Annotated[Path | None, typer.Option(metavar="FILE", help="References, line for line.")]
DocumentsOption = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="Each line's document id, or its domain, a tab and that id."),
]


class MultiFileCommand(Command):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        return super().parse_args(ctx, _repeat_file_options(args))


def _repeat_file_options(args: list[str]) -> list[str]:
    """Return `args` with `--system` or `--from` inserted before each additional file of a shell glob."""
    expanded_args: list[str] = []
    for argument in args:
        option = expanded_args[-2] if len(expanded_args) > 1 and not argument.startswith("-") else None
        if option in ("--system", "--from") and (
            _is_file_argument(argument) or (option == "--system" and "=" in argument)
        ):
            expanded_args.append(option)
        expanded_args.append(argument)
    return expanded_args


def _is_file_argument(argument: str) -> bool:
    # An argument without a dot or directory is the study's name, even if such a file exists.
    return ("." in argument or Path(argument).name != argument) and Path(argument).is_file()


def parse_set_options(options: list[str]) -> dict[str, object]:
    """Parse --set options as study-file values, except that strings need no quotes. Raises InputError."""
    settings: dict[str, object] = {}
    for option in options:
        key, equals, value = option.partition("=")
        if not equals:
            raise InputError(f"--set {option!r} needs a key and a value, as in --set lease_minutes=45.")
        key = key.strip().replace("-", "_")
        try:
            settings[key] = tomllib.loads(f"value = {value}")["value"]
        except tomllib.TOMLDecodeError:
            settings[key] = value
    return settings


def split_named_path(option: str) -> tuple[str, Path]:
    """Parse "NAME=PATH" or "PATH". Both parts may contain "=", so use the split whose path exists."""
    splits = [
        (option[:index], Path(option[index + 1 :]).expanduser())
        for index, character in enumerate(option)
        if character == "="
    ] or [(Path(option).stem, Path(option).expanduser())]
    return next((split for split in splits if split[1].name and split[1].exists()), splits[0])


def build_input_files(
    tables: list[Path] | None,
    source: Path | None,
    systems: list[str] | None,
    reference: Path | None,
    documents: Path | None,
    columns: list[str] | None,
    metrics: list[Path] | None,
    **extra_files: Path | None,
) -> InputFiles:
    from adequa.studies.input_files import InputFiles

    files: dict[str, Path] = {}
    for option in systems or []:
        system, path = split_named_path(option)
        if system in files:
            raise InputError(f"Two systems are named {system!r}. Name each one, as in --system A=a.txt.")
        files[system] = path
    extra_paths = {name: path for name, path in extra_files.items() if path}
    return InputFiles(
        tables[0] if tables else None,
        source,
        files,
        reference,
        documents,
        parse_columns(columns) or {},
        extra_paths,
        metrics=metrics or (),
        more_tables=(tables or [])[1:],
    )
