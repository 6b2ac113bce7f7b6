"""The public function that audits translators."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from adequa.formats.tables.reader import TableSource
from adequa.formats.tables.source import apply_encoding_argument
from adequa.formats.tables.writer import write_file
from adequa.formats.translations.effort import read_translations_with_effort
from adequa.formats.translations.mapping import read_crowd_references, read_crowd_sheet
from adequa.formats.translations.reader import get_id_spelling_warnings
from adequa.formats.translations.review_sheets import write_sheet
from adequa.library.notebook import render_notebook_frames, render_plain_text
from adequa.reports.translation.audit_summary import build_decision_sheet, summarize_audit
from adequa.stats.strict_json import to_strict_json
from adequa.text.audit import Audit
from adequa.text.audit import audit_translations as audit_frame
from adequa.text.languages import UNKNOWN, parse_pair

__all__ = ["AuditResult", "audit"]


@dataclass(frozen=True, repr=False)
class AuditResult(Audit):
    """The result of `audit`.

    `translators` has each translator's quality and flags, and `flags` the reasons and examples.
    """

    def write(self, path: str | os.PathLike[str]) -> Path:
        """Write a row for each translator, with a `decision` to fill in, as .csv, .tsv, .jsonl or .xlsx."""
        return write_sheet(build_decision_sheet(self), path)

    def write_report(self, path: str | os.PathLike[str], *, title: str = "Translators") -> None:
        """Write the report as one offline HTML file."""
        from adequa.reports.translation.audit import render_audit

        write_file(path, render_audit(self, title=title).encode())

    def to_json(self) -> str:
        return to_strict_json(self.to_json_document())

    def to_json_document(self) -> dict[str, object]:
        return dict(vars(self))

    def __repr__(self) -> str:
        return render_plain_text(summarize_audit(self), self.signature, self.warnings)

    def _repr_html_(self) -> str:
        translators = self.translators.select("translator", "quality", "translations", "flags")
        frames = {"translators": translators, "flags": self.flags.drop("examples")}
        return render_notebook_frames(summarize_audit(self), frames, self.signature, warnings=self.warnings)


@apply_encoding_argument
def audit(
    translations: TableSource,
    *,
    pair: str | None = None,
    references: TableSource | None = None,
    columns: Mapping[str, str] | None = None,
    encoding: str | None = None,
) -> AuditResult:
    """Score and flag the translators in a table of `segment`, `translator` and `text`, or with a column per
    translator.

    The columns `source`, `mt`, `seconds` and `pasted` are used if present. `references` may cover any subset
    of the segments. `columns` maps adequa's column names to those of the tables.

    Returns an AuditResult. Raises InputError for invalid input.
    """
    source, target = parse_pair(pair) if pair else (UNKNOWN, UNKNOWN)
    sheet = read_crowd_sheet(translations, columns, (source, target))
    table = read_translations_with_effort(sheet.table, sheet.columns)
    reference_table = (
        None if references is None else read_crowd_references(references, columns, (source, target), table)
    )
    result = audit_frame(table, source, target, reference_table)
    warnings = (*sheet.warnings, *get_id_spelling_warnings(table), *result.warnings)
    return AuditResult(**vars(replace(result, warnings=warnings)))
