"""The public function that scores translations automatically."""

import os
import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from adequa.application.file_scoring import FileScores, plan_file_scoring, score_files
from adequa.errors import InputError
from adequa.formats.tables.reader import TableSource, read_table
from adequa.formats.tables.source import Source, Upload, apply_encoding_argument
from adequa.formats.tables.writer import serialize_table, write_table
from adequa.library.notebook import render_notebook_frames, render_plain_text
from adequa.stats.strict_json import to_strict_json
from adequa.studies.input_files import InputFiles

__all__ = ["ScoreResult", "score"]

# A path, or the segments themselves.
Lines = str | os.PathLike[str] | Iterable[str]


@dataclass(frozen=True, repr=False)
class ScoreResult(FileScores):
    """The result of `score`. Pass `scores` to `analyze` as `metrics`."""

    def write(self, path: str | os.PathLike[str]) -> Path:
        """Write `scores` as a metrics file: .csv, .tsv, .jsonl or .xlsx."""
        return write_table(self.scores, path)

    def to_json(self) -> str:
        return to_strict_json(self.to_json_document())

    @property
    def signature(self) -> str:
        return " ".join(summary.signature for summary in self.scorers)

    def _describe_scorers(self) -> list[str]:
        return [str(each) for each in self.scorers or self.estimates]

    def __repr__(self) -> str:
        return render_plain_text(self._describe_scorers(), self.signature, self.warnings)

    def _repr_html_(self) -> str:
        frames = {"systems": self.systems, "scores": self.scores}
        return render_notebook_frames(
            self._describe_scorers(), frames, self.signature, warnings=self.warnings
        )


@apply_encoding_argument
def score(
    items: TableSource | None = None,
    *,
    scorer: str | Sequence[str],
    source: Lines | None = None,
    systems: Mapping[str, Lines] | None = None,
    reference: Lines | None = None,
    documents: Lines | None = None,
    max_calls: int | None = None,
    dry_run: bool = False,
    columns: Mapping[str, str] | None = None,
    encoding: str | None = None,
    **settings: Any,
) -> ScoreResult:
    """Score translations with each `scorer`: chrf, bleu, agreement, a plugin, or a model in engines.toml.

    The input is a table or study file in `items`, or else `source` and `systems`, as paths or lists of
    segments. `settings` are keys of a study file, such as `pair` and `protocol`, and define a judge's
    question. A judge's estimated calls and tokens are printed to standard error before the first call;
    `dry_run` returns them without scoring, and `max_calls` caps the calls.

    Returns a ScoreResult. Raises InputError for invalid input, and AdequaError if a judge's server fails.
    """
    input_files = InputFiles(
        _convert_table(items),
        None if source is None else _convert_lines("source", source),
        {name: _convert_lines(name, lines) for name, lines in (systems or {}).items()},
        None if reference is None else _convert_lines("reference", reference),
        None if documents is None else _convert_lines("documents", documents),
        columns or {},
    )
    plan = plan_file_scoring(input_files, settings, [scorer] if isinstance(scorer, str) else scorer)
    for estimate in plan.estimates:
        if estimate.call_count and not dry_run:
            print(estimate, file=sys.stderr)
    return ScoreResult(**vars(score_files(plan, max_calls, dry_run)))


def _convert_lines(name: str, lines: Lines) -> Source:
    if isinstance(lines, str | os.PathLike):
        return lines
    segments = list(lines)
    for number, segment in enumerate(segments, 1):
        if not isinstance(segment, str):
            raise InputError(f"Segment {number} of {name!r} is {segment!r:.40}, but must be a string.")
    return Upload.from_lines(name, segments)


def _convert_table(items: TableSource | None) -> Source | None:
    if items is None or isinstance(items, str | os.PathLike | Upload):
        return items
    return Upload("items", serialize_table(read_table(items).frame, ".jsonl"), encoding="utf-8")
