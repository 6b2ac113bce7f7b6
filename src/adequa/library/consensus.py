"""The public function that combines several translations of each segment into one."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import polars as pl

from adequa.errors import InputError
from adequa.formats.tables.columns import format_truncated_list
from adequa.formats.tables.reader import TableSource
from adequa.formats.tables.source import apply_encoding_argument
from adequa.formats.tables.writer import write_file
from adequa.formats.translations.corpus import write_corpus
from adequa.formats.translations.mapping import read_crowd_references, read_crowd_sheet
from adequa.formats.translations.reader import get_id_spelling_warnings, read_translations, read_votes
from adequa.formats.translations.review_sheets import (
    check_not_review_sheet,
    read_dropped_translators,
    read_fixes,
    write_sheet,
)
from adequa.library.notebook import render_notebook_frames, render_plain_text
from adequa.reports.translation.consensus_review import (
    SpotCheck,
    apply_rejections,
    build_review_sheet,
    evaluate_spot_checks,
)
from adequa.reports.translation.consensus_summary import summarize_consensus
from adequa.stats.strict_json import to_strict_json
from adequa.text.consensus import Consensus, build_consensus
from adequa.text.consensus.postprocessing import apply_reviewed_texts, fill_missing_segments
from adequa.text.languages import UNKNOWN, parse_pair

__all__ = ["ConsensusResult", "consensus"]

_REVIEWER = "reviewer"


@dataclass(frozen=True, repr=False)
class ConsensusResult(Consensus):
    """The result of `consensus`. `segments` has one row per segment, and `translators` each translator's
    weight.
    """

    source_language: str = UNKNOWN
    dropped: tuple[str, ...] = ()
    spot_check: SpotCheck | None = None

    @property
    def findings(self) -> list[str]:
        return summarize_consensus(self, self.dropped, self.spot_check)

    def write(self, path: str | os.PathLike[str]) -> list[Path]:
        """Write the corpus as .tsv, .jsonl, .tmx, .txt (line-aligned), .csv or .xlsx; return the paths."""
        check_not_review_sheet(path)
        return write_corpus(self.segments.drop("best"), path, (self.source_language, self.language))

    def write_review(self, path: str | os.PathLike[str]) -> Path:
        """Write the low-confidence segments and a random sample as a sheet to fill in and pass as `fixes`."""
        return write_sheet(build_review_sheet(self.segments, self.candidates), path, protect_any_file=True)

    def write_report(self, path: str | os.PathLike[str], *, title: str = "Translations") -> None:
        """Write the report as one offline HTML file."""
        from adequa.reports.translation.consensus import render_consensus

        write_file(path, render_consensus(self, self.findings, title=title).encode())

    def to_json(self) -> str:
        return to_strict_json(self.to_json_document())

    def to_json_document(self) -> dict[str, object]:
        names = (
            "segments",
            "translators",
            "dropped",
            "method",
            "language",
            "tagger",
            "warnings",
            "signature",
        )
        spot_check_fields = asdict(self.spot_check) if self.spot_check else None
        return {name: getattr(self, name) for name in names} | {"spot_check": spot_check_fields}

    def __repr__(self) -> str:
        return render_plain_text(self.findings, self.signature, self.warnings)

    def _repr_html_(self) -> str:
        frames = {"segments": self.segments.select("segment", "source", "text", "confidence", "reason")}
        return render_notebook_frames(self.findings, frames, self.signature, warnings=self.warnings)


@apply_encoding_argument
def consensus(
    translations: TableSource,
    *,
    pair: str | None = None,
    method: str = "expected",
    votes: TableSource | None = None,
    references: TableSource | None = None,
    drop: str | Iterable[str] = (),
    decisions: TableSource | None = None,
    fixes: TableSource | None = None,
    columns: Mapping[str, str] | None = None,
    encoding: str | None = None,
) -> ConsensusResult:
    """Build one translation of each segment from a table of `segment`, `translator` and `text`.

    `method` is "expected", or "lattice" for a majority vote in each aligned column. `votes` and `references`
    may cover any subset of the segments. The translators in `drop` are excluded, as are those marked "drop"
    in `decisions`, an audit's sheet. `fixes` is the completed sheet of `write_review`. `columns` maps
    adequa's column names to those of `translations`, and also applies to votes and references that have such
    a column.

    Returns a ConsensusResult. Raises InputError for invalid input.
    """
    source, target = parse_pair(pair) if pair else (UNKNOWN, UNKNOWN)
    sheet = read_crowd_sheet(translations, columns, (source, target))
    table = read_translations(sheet.table, sheet.columns)
    dropped = _resolve_dropped_translators(
        table["translator"], [drop] if isinstance(drop, str) else drop, decisions
    )
    is_kept = ~pl.col("translator").is_in(dropped)
    result = build_consensus(
        table.filter(is_kept),
        language=target,
        source_language=source,
        method=method,
        votes=None if votes is None else read_votes(votes, columns).filter(is_kept),
        references=None
        if references is None
        else read_crowd_references(references, columns, (source, target), table),
    )
    sentences = table.unique("segment", keep="first", maintain_order=True)
    segments = fill_missing_segments(result.segments, sentences, "only dropped people translated it")
    fix_rows, fix_warnings = (None, []) if fixes is None else read_fixes(fixes, segments)
    if fix_rows is not None:
        segments = apply_rejections(segments, fix_rows)
    reviewed_texts = segments.clear() if fix_rows is None else fix_rows.filter("reviewed")
    counts = {"dropped": len(dropped), "reviewed": reviewed_texts.height}
    result = replace(
        result,
        segments=apply_reviewed_texts(segments, reviewed_texts.select("segment", "text"), table, _REVIEWER),
        warnings=(*sheet.warnings, *fix_warnings, *get_id_spelling_warnings(table), *result.warnings),
        signature=result.signature + "".join(f"|{name}:{count}" for name, count in counts.items() if count),
    )
    return ConsensusResult(
        **vars(result),
        source_language=source,
        dropped=dropped,
        spot_check=None if fix_rows is None else evaluate_spot_checks(fix_rows),
    )


def _resolve_dropped_translators(
    translators: pl.Series, requested_names: Iterable[str], decisions: TableSource | None
) -> tuple[str, ...]:
    """Return the translators in `requested_names` or marked "drop" in `decisions`, in table order.

    Raises InputError if a name is not in `translators`, or if no translator would remain.
    """
    all_names = translators.unique(maintain_order=True)
    dropped = {
        *map(str, requested_names),
        *([] if decisions is None else read_dropped_translators(decisions, all_names)),
    }
    if unknown_names := sorted(dropped - set(all_names)):
        raise InputError(
            f"There is no translator {unknown_names[0]!r} to drop. They are: "
            f"{format_truncated_list(all_names)}."
        )
    if len(dropped) == len(all_names):
        raise InputError("Every translator is dropped, so nothing is left. Keep at least one.")
    return tuple(name for name in all_names if name in dropped)
