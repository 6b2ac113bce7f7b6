"""Report generation and answer export for a study."""

from dataclasses import dataclass
from pathlib import Path

from adequa.errors import InputError
from adequa.formats.external.writers import ExportedFile
from adequa.formats.tables.writer import write_file
from adequa.reports.reporter import LAYOUT_ERROR, TABLE_ERROR, ReportOptions, Results, get_reporter
from adequa.studies.store import Store
from adequa.studies.study import Study


@dataclass(frozen=True)
class ExportResult:
    file: str
    warnings: list[str]


def compute_report(store: Store, study: Study, options: ReportOptions | None = None) -> Results:
    """Analyze the answers of `study`. Raises InputError for an option that its kind lacks."""
    return get_reporter(study.kind_name).compute_report(store, study, options or ReportOptions())


def render_report(store: Store, study: Study) -> bytes:
    """Return the report with default options, as one HTML file."""
    return compute_report(store, study).to_html().encode()


def export_answers(
    store: Store, study: Study, suffix: str, format: str | None = None, criterion: str | None = None
) -> ExportedFile:
    """Return the answers as a file of type `suffix`, or in another tool's `format`, with any warnings.

    Raises InputError for `format` outside a rating study, and for `criterion` without `format`.
    """
    reporter = get_reporter(study.kind_name)
    if format:
        return reporter.export_in_layout(store, study, format, criterion)
    if criterion:
        raise InputError(LAYOUT_ERROR)
    return ExportedFile(reporter.export_answers(store, study, suffix))


def write_export(
    store: Store, study: Study, path: Path, *, format: str | None, criterion: str | None, table: str | None
) -> list[ExportResult]:
    """Write the export to `path`, and return a result for each file written, starting with `path`.

    A corpus of line-aligned text is two files. Raises InputError for `table` outside a translation study.
    """
    if not (format or criterion):
        _, *other_paths = get_reporter(study.kind_name).write_export_files(store, study, path, table)
        return [ExportResult(str(each), []) for each in (path, *other_paths)]
    if table:
        raise InputError(TABLE_ERROR)
    exported = export_answers(store, study, path.suffix.lower(), format, criterion)
    write_file(path, exported.content)
    return [ExportResult(str(path), list(exported.warnings))]
