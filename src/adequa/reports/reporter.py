"""The base class and the registry of reporters, which produce a study's results and exports."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name
from typing import ClassVar, Protocol

import polars as pl

from adequa.errors import InputError, Message, Setting
from adequa.formats.external.writers import ExportedFile
from adequa.formats.tables.writer import write_file
from adequa.studies.store import Store
from adequa.studies.study import Study

# Imported on first use, so that a report loads only the statistics of its own kind.
_REPORTER_CLASSES = {
    "chat": "adequa.reports.chat.reporter:ChatReporter",
    "questionnaire": "adequa.reports.questionnaire.reporter:QuestionnaireReporter",
    "rating": "adequa.reports.rating.reporter:RatingReporter",
    "translation": "adequa.reports.translation.reporter:TranslationReporter",
}
LAYOUT_ERROR = Message(
    Setting("format"), " is for rating studies, and ", Setting("criterion"), " goes with it."
)
TABLE_ERROR = Message(
    Setting("table"), " is for translation studies, and goes without ", Setting("format"), "."
)


class Results(Protocol):
    def to_json(self) -> str: ...

    def to_html(self) -> str:
        """Return the report as one offline page. It must contain no personal data, since it is shared."""


@dataclass(frozen=True)
class ReportOptions:
    """The options of `adequa report`. `as_tables` means that the results will be written as table files."""

    method: str | None = None
    gold: pl.DataFrame | None = None
    drop_failed: bool = False
    by: str | None = None
    cluster_by: str | None = None
    compare: tuple[str, str] | None = None
    as_tables: bool = False


class Reporter(ABC):
    """The base class for computing the results and exporting the answers of one kind of study."""

    # The file suffixes that `export_answers` accepts.
    export_suffixes: ClassVar[tuple[str, ...]] = (".csv", ".xlsx", ".jsonl", ".tsv")

    @abstractmethod
    def compute_results(
        self, store: Store, study: Study, *, method: str | None = None, gold: pl.DataFrame | None = None
    ) -> Results:
        """Analyze the study's answers. Raises InputError if `method` or `gold` is set and does not apply."""

    @abstractmethod
    def export_answers(self, store: Store, study: Study, suffix: str) -> bytes:
        """Return the contents of the export file of type `suffix`."""

    def compute_report(self, store: Store, study: Study, options: ReportOptions) -> Results:
        """Return the results under `options`. Raises InputError for an option that this kind lacks."""
        if options.as_tables or options.drop_failed or options.by or options.cluster_by or options.compare:
            raise InputError(
                Message(
                    *(part for name in ("by", "cluster_by", "compare") for part in (Setting(name), ", ")),
                    Setting("drop_failed"),
                    " and files of tables are for rating studies, ",
                    f"and {study.name} is a {study.kind_name} study. ",
                    "Write its report to a .html file, or use `adequa export`.",
                )
            )
        return self.compute_results(store, study, method=options.method, gold=options.gold)

    def export_in_layout(
        self, store: Store, study: Study, layout: str, criterion: str | None
    ) -> ExportedFile:
        """Return the answers in another tool's `layout`. Raises InputError if this kind has no layouts."""
        raise InputError(LAYOUT_ERROR)

    def write_export_files(self, store: Store, study: Study, path: Path, table: str | None) -> list[Path]:
        """Write the export, or its `table`, to `path`, and return the paths of all files written.

        Raises InputError for `table` if this kind has only one.
        """
        if table:
            raise InputError(TABLE_ERROR)
        return [write_file(path, self.export_answers(store, study, path.suffix.lower()))]


def get_reporter(kind_name: str) -> Reporter:
    reporter_class: type[Reporter] = resolve_name(_REPORTER_CLASSES[kind_name])
    return reporter_class()
