"""Reader for Pearmut's annotations: its JSON Lines storage, or the JSON download from its dashboard."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain, islice, pairwise
from typing import Annotated, Any

import polars as pl
from pydantic import BaseModel, Field
from rapidfuzz.distance import Indel
from typing_extensions import TypedDict

from adequa.errors import InputError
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
from adequa.formats.external.pearmut_segments import Segment, fill_segment_ids, is_form, number_repeated_ids
from adequa.formats.external.spans import (
    ExternalSpan,
    convert_external_spans,
    has_known_severities,
    serialize_spans,
)
from adequa.formats.ratings.scales import build_penalty_scale, build_percent_scale
from adequa.formats.tables.columns import format_truncated_list
from adequa.formats.tables.lenient_reader import PartialTable
from adequa.stats.mqm import compute_penalty
from adequa.stats.ratings import Scale
from adequa.text.edits import compute_edit_rate

_RESET = "__RESET__"
_MAX_PAUSE_SECONDS = 60  # seconds between two actions that still count as work


class _Answer(BaseModel):
    score: float | None = None
    sliders: dict[str, float | None] | None = None
    error_spans: list[ExternalSpan] | None = None
    textfield: str | None = None


class _Action(TypedDict):
    time: float


class _Record(BaseModel):
    user_id: Annotated[str, Field(min_length=1)]
    item_i: str
    item: list[Segment]
    annotation: list[dict[str, _Answer | None] | None]
    actions: list[_Action] | None = None
    comment: str | None = None


def read_ratings(file: InputFile) -> ConvertedTable | None:
    name, (lines, values) = file.decoded.name, file.json
    unit, campaigns = "line", {"": list(values)}
    if len(values) == 1 and not _is_record(document := values[0]):
        unit, campaigns = "record", document if isinstance(document, dict) else {"": document}
    if not all(isinstance(each, list) for each in campaigns.values()):
        return None
    records = [(campaign, record) for campaign, each in campaigns.items() for record in each]
    if not any(_is_record(record) for _, record in records):
        return None
    positions = lines if unit == "line" else range(1, len(records) + 1)
    warnings = WarningCollector(name, unit)
    latest: dict[tuple[Any, ...], list[dict[str, Any]]] = {}
    next_rating = 0
    valid_records = (
        (position, campaign, validate_model(_Record, value, f"{name}, {unit} {position}", "Pearmut"))
        for position, campaign, value in _filter_valid_records(
            list(zip(positions, records, strict=True)), warnings
        )
    )
    sample = list(islice(valid_records, 200))
    has_post_edits = _has_post_edits([record for _, _, record in sample])
    for position, campaign, record in chain(sample, valid_records):
        if len(record.item) != len(record.annotation):
            raise InputError(
                f"{name}, {unit} {position}: 'item' and 'annotation' differ in length. Remove it."
            )
        for index, system, rows in _build_rating_rows(record, position, warnings, has_post_edits):
            answer_key = (campaign, record.user_id, record.item_i, index, system)
            if earlier := latest.pop(answer_key, None):
                warnings.add("left out, as the rater submitted it again later", earlier[0]["line"])
            latest[answer_key] = [row | {"campaign": campaign, "rating": next_rating} for row in rows]
            next_rating += 1
    rows = [row for each in latest.values() for row in each]
    return _convert_rows(build_partial_table(name, unit, rows, warnings))


def _is_record(value: Any) -> bool:
    if not isinstance(value, dict) or "user_id" not in value:
        return False
    return value.get("annotation") == _RESET or (
        isinstance(value.get("annotation"), list) and "item_i" in value
    )


def _filter_valid_records(
    records: list[tuple[int, tuple[str, Any]]], warnings: WarningCollector
) -> Iterator[tuple[int, str, Any]]:
    """Yield the annotation records, except forms, checks and those that precede a reset."""
    resets = {
        (campaign, str(record["user_id"])): number
        for number, (_, (campaign, record)) in enumerate(records)
        if _is_record(record) and record["annotation"] == _RESET
    }
    for number, (position, (campaign, record)) in enumerate(records):
        fields = record if isinstance(record, dict) else {}
        if fields.get("annotation") == _RESET:
            continue
        if number < resets.get((campaign, str(fields.get("user_id"))), -1):
            warnings.add("left out, as the rater's progress was reset afterwards", position)
        elif is_form(fields.get("item")):
            warnings.add("left out, as it answers a form", position)
        elif str(fields.get("item_i")).startswith(("welcome_", "goodbye_", "random_")):
            warnings.add("left out, as it is a welcome, goodbye or random check item", position)
        elif fields.get("annotation") is None:
            warnings.add("left out, as it has no annotation", position)
        else:
            yield position, campaign, record


def _has_post_edits(records: Sequence[_Record]) -> bool:
    """Return whether most text fields resemble their translation, and so are post-edits, not comments."""
    similarity_flags = [
        Indel.normalized_similarity(segment.tgt.get(system, ""), answer.textfield or "") > 0.6
        for record in records
        for segment, answers in zip(record.item, record.annotation, strict=False)
        for system, answer in (answers or {}).items()
        if answer and answer.textfield
    ]
    return 2 * sum(similarity_flags) > len(similarity_flags)


def _build_rating_rows(
    record: _Record, position: int, warnings: WarningCollector, has_post_edits: bool
) -> Iterator[tuple[int, str, list[dict[str, Any]]]]:
    """Yield the segment index, the system and a row per criterion for each answered translation."""
    report = partial(warnings.add, position=position)
    times = [action["time"] for action in record.actions or ()]
    active_seconds = sum(min(max(b - a, 0), _MAX_PAUSE_SECONDS) for a, b in pairwise(times))
    answer_count = max(1, sum(len(answers or ()) for answers in record.annotation))
    for index, (segment, answers) in enumerate(zip(record.item, record.annotation, strict=True)):
        if not answers:
            report("a segment that the rater skipped is left out")
        for system, answer in (answers or {}).items():
            if (segment.validation or {}).get(system):
                report("a translation with a validation rule is a check, and is left out")
                continue
            answer = answer or _Answer()
            text = segment.tgt.get(system)
            spans = (
                None
                if answer.error_spans is None
                else convert_external_spans(answer.error_spans, text, report)
            )
            scores = {"score": answer.score, **(answer.sliders or {})}
            scores = {name: score for name, score in scores.items() if score is not None}
            if is_edit := has_post_edits and answer.textfield is not None:
                scores["edit_rate"] = 0.0 - compute_edit_rate(text or "", answer.textfield or "")
            if not scores and not spans and not (spans == [] and answer.sliders == {}):
                report("a translation without a score is left out")
                continue
            if spans is not None and has_known_severities(spans):
                scores[""] = 0.0 - compute_penalty(spans)
            shared_columns = {
                "line": position,
                "rater": record.user_id,
                "system": system,
                "segment": segment.item_id,
                "document": segment.document,
                "source": segment.src,
                "reference": segment.ref,
                "translation": text,
                "spans": None if spans is None else serialize_spans(spans),
                "has_category": any(span["category"] for span in spans or ()) or None,
                "edit": answer.textfield if is_edit else None,
                "comment": "\n".join(filter(None, (None if is_edit else answer.textfield, record.comment)))
                or None,
                "seconds": round(active_seconds / answer_count, 3) if times else None,
                **segment.metadata,
            }
            yield (
                index,
                system,
                [shared_columns | {"criterion": name, "score": score} for name, score in scores.items()],
            )


def _convert_rows(partial_table: PartialTable) -> ConvertedTable:
    rows = add_line_column(partial_table.table).cast({"rating": pl.Int64, "score": pl.Float64})
    # The penalty is a criterion of its own if the errors have categories, or if nothing else was asked.
    is_penalty = pl.col("criterion") == ""
    if not rows["has_category"].count() and not rows.select(is_penalty.all()).item():
        rows = rows.filter(~is_penalty)
    rows = rows.with_columns(pl.col("criterion").replace("", "mqm"))
    if len(campaigns := rows["campaign"].unique(maintain_order=True)) > 1:
        partial_table = add_warning(
            partial_table,
            f"each campaign ({format_truncated_list(campaigns)}) is analysed as a language pair of its own.",
        )
        rows = rows.with_columns(target_language="campaign")
    partial_table, rows = number_repeated_ids(
        partial_table, fill_segment_ids(rows.with_columns(screen="line")), "campaign"
    )
    scales = {
        "edit_rate": Scale(-1.0, 0.0),
        "mqm": build_penalty_scale(rows.filter(criterion="mqm")["score"]),
    }
    if len(score := rows.filter(criterion="score")["score"]):  # a slider's scale is not in this file
        scales["score"] = build_percent_scale(score)
    return build_converted_table(partial_table, rows.drop("campaign", "has_category"), scales)
