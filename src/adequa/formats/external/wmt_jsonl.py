"""Reader for WMT25's JSON Lines: one line per source segment, with every system's translation and scores."""

from dataclasses import replace
from functools import partial
from typing import Any

import polars as pl
from pydantic import BaseModel

from adequa.formats.external.converted_table import (
    ConvertedTable,
    WarningCollector,
    add_line_column,
    add_warning,
    build_converted_table,
    build_partial_table,
)
from adequa.formats.external.input_file import InputFile
from adequa.formats.external.json_validation import validate_model
from adequa.formats.external.language_choice import (
    get_pair_settings,
    normalize_language,
    select_language_pair,
)
from adequa.formats.external.spans import ExternalSpan, convert_external_spans, serialize_spans
from adequa.formats.ratings.scales import build_penalty_scale, build_percent_scale


class _Annotation(BaseModel):
    score: float | None = None
    annotator: str
    errors: list[ExternalSpan] | None = None


class _Segment(BaseModel):
    doc_id: str
    src_text: str
    tgt_text: dict[str, str | None]
    scores: dict[str, list[_Annotation] | None] | None = None

    def parse_id(self) -> dict[str, Any]:
        """Split `doc_id`, which is "cs-de_DE_#_news_#_document_#_0", into adequa's columns."""
        parts = self.doc_id.split("_#_")
        if len(parts) < 4:
            return {"segment": self.doc_id, "source_language": None, "target_language": None}
        source, _, target = parts[0].partition("-")
        document = "_#_".join(parts[2:-1])
        return {
            "segment": f"{document}:{parts[-1]}",
            "document": document,
            "domain": parts[1],
            "source_language": normalize_language(source),
            "target_language": normalize_language(target),
        }


def read_ratings(file: InputFile) -> ConvertedTable | None:
    """Return the ratings in `file`, or None if it has no scores.

    There is no `seconds` column, because the file's interaction times exclude reading time.
    """
    name, rows = file.decoded.name, []
    warnings = WarningCollector(name, "line")
    for line, segment in _parse_segments(file):
        shared = {"line": line, **segment.parse_id(), "source": segment.src_text}
        for system, annotations in (segment.scores or {}).items():
            text = segment.tgt_text.get(system)
            for annotation in annotations or ():
                if annotation.score is None:
                    warnings.add("an annotation without a score is left out", line)
                    continue
                spans = convert_external_spans(
                    annotation.errors or (), text, partial(warnings.add, position=line)
                )
                row = {"rater": annotation.annotator, "system": system, "score": annotation.score}
                rows.append(shared | row | {"translation": text, "spans": serialize_spans(spans)})
    if not rows:
        return None
    partial_table = build_partial_table(name, "line", rows, warnings)
    frame = add_line_column(partial_table.table).cast({"score": pl.Float64})
    # A language pair that was annotated with MQM has penalties for scores.
    is_mqm = (pl.col("score").min() < 0).over("source_language", "target_language")
    frame = frame.with_columns(criterion=pl.when(is_mqm).then(pl.lit("mqm")).otherwise(pl.lit("score")))
    scales = {
        criterion: (build_penalty_scale if criterion == "mqm" else build_percent_scale)(part["score"])
        for (criterion,), part in frame.partition_by("criterion", as_dict=True).items()
    }
    return build_converted_table(partial_table, frame, scales)


def read_items(file: InputFile) -> ConvertedTable | None:
    name, segments = file.decoded.name, _parse_segments(file)
    rows = [
        {
            "line": line,
            **segment.parse_id(),
            "system": system,
            "source": segment.src_text,
            "translation": text,
        }
        for line, segment in segments
        for system, text in segment.tgt_text.items()
    ]
    if not rows:
        return None
    pairs = [(row["source_language"] or "", row["target_language"] or "") for row in rows]
    selected = select_language_pair(name, pairs, file.columns)
    partial_table = build_partial_table(
        name, "line", [row for row, pair in zip(rows, pairs, strict=True) if pair == selected]
    )
    if any(segment.scores for _, segment in segments):
        partial_table = add_warning(partial_table, "the study takes the texts, and not their scores.")
    return replace(
        build_converted_table(partial_table, add_line_column(partial_table.table)),
        settings=get_pair_settings(*selected),
    )


def _parse_segments(file: InputFile) -> list[tuple[int, _Segment]]:
    """Return each segment with its line number, or none if `tgt_text` is not keyed by system."""
    lines, values = file.json
    if len(values) == 1 and isinstance(values[0], list):
        lines, values = list(range(1, len(values[0]) + 1)), values[0]
    if not any(isinstance(value, dict) and isinstance(value.get("tgt_text"), dict) for value in values):
        return []
    return [
        (line, validate_model(_Segment, value, f"{file.decoded.name}, line {line}", "WMT"))
        for line, value in zip(lines, values, strict=True)
    ]
