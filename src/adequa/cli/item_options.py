"""The options with which `new` and `add` name a study's items and their scorers."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from adequa.cli.input_options import (
    DocumentsOption,
    ReferenceOption,
    SourceOption,
    SystemOption,
    build_input_files,
    split_named_path,
)
from adequa.cli.options import ColumnOption, MetricsOption
from adequa.cli.scorer_options import MaxCallsOption, ScorerOption
from adequa.errors import InputError

if TYPE_CHECKING:
    from adequa.studies.input_files import InputFiles

_LOCALISATION_SUFFIXES = (".xlf", ".xliff", ".sdlxliff", ".mqxliff", ".mxliff", ".tmx", ".po")

EngineOption = Annotated[
    list[str] | None,
    typer.Option(metavar="NAME", help="Translate the source with one of `adequa engines`. Repeatable."),
]
MtOption = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Machine output for translators, line for line.")
]
PicturesOption = Annotated[
    Path | None, typer.Option(metavar="FOLDER", help="A chat's pictures, with a subfolder for each triad.")
]
VendorOption = Annotated[
    list[str] | None,
    typer.Option(
        metavar="NAME=PATH",
        help="A vendor's file for review, or a directory of XLIFF, TMX and PO files. Repeatable.",
    ),
]
GlossaryOption = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Terms and their approved translations: a table or TBX.")
]


@dataclass(frozen=True, kw_only=True)
class ItemOptions:
    source: SourceOption = None
    system: SystemOption = None
    reference: ReferenceOption = None
    documents: DocumentsOption = None
    vendor: VendorOption = None
    glossary: GlossaryOption = None
    metrics: MetricsOption = None
    scorer: ScorerOption = None
    max_calls: MaxCallsOption = None
    column: ColumnOption = None
    engine: EngineOption = None
    mt: MtOption = None
    pictures: PicturesOption = None

    def build_input_files(self, tables: list[Path] | None) -> "InputFiles":
        return build_input_files(
            tables,
            self.source,
            self.system,
            self.reference,
            self.documents,
            self.column,
            self.metrics,
            mt=self.mt,
            pictures=self.pictures,
            glossary=self.glossary,
        ).add_vendor_files(_parse_vendor_options(self.vendor or []))


def expand_item_options(command: Callable[..., None]) -> Callable[..., None]:
    """Return `command` with its keyword-only parameter `options` replaced by the fields of ItemOptions."""
    signature, fields = inspect.signature(command, eval_str=True), inspect.signature(ItemOptions).parameters
    parameters = list(signature.parameters.values())
    index = list(signature.parameters).index("options")
    parameters[index : index + 1] = fields.values()

    @wraps(command)
    def run_with_options(**arguments: Any) -> None:
        options = ItemOptions(**{name: arguments.pop(name) for name in fields})
        command(options=options, **arguments)

    run_with_options.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    run_with_options.__annotations__ = {each.name: each.annotation for each in parameters}
    return run_with_options


def _parse_vendor_options(options: list[str]) -> list[tuple[str, Path]]:
    """Return each vendor's name with each of its files. The default name is that of the file or directory."""
    files = []
    for option in options:
        name, path = split_named_path(option)
        paths = [path]
        if path.is_dir():
            paths = [
                each
                for each in sorted(path.rglob("[!.]*"))
                if each.suffix.lower() in _LOCALISATION_SUFFIXES and each.is_file()
            ]
        if not paths:
            raise InputError(f"The directory {path} has no XLIFF, TMX or PO file.")
        files += [(name, each) for each in paths]
    return files
