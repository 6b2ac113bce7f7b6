"""Reader for Pearmut's campaign files, which converts their items and their settings."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import polars as pl
from pydantic import BaseModel

from adequa.errors import InputError
from adequa.formats.external.converted_table import (
    ConvertedTable,
    WarningCollector,
    add_line_column,
    add_warning,
    build_converted_table,
    build_fixed_tasks,
    build_partial_table,
)
from adequa.formats.external.input_file import InputFile
from adequa.formats.external.json_validation import validate_model
from adequa.formats.external.pearmut_segments import Segment, fill_segment_ids, is_form, number_repeated_ids
from adequa.formats.external.pearmut_settings import CampaignInfo, convert_study_settings, strip_html
from adequa.formats.external.spans import convert_external_spans, serialize_spans
from adequa.formats.tables.columns import format_truncated_list

_MEDIA = re.compile(r"<(audio|video|img|iframe)\s")
_SRC_ATTRIBUTE = re.compile(r"""\ssrc\s*=\s*["']?([^"'>]+)""")
_NO_SOURCE = "—"


class _Campaign(BaseModel):
    info: CampaignInfo = CampaignInfo()
    data: list[list[Any]] | dict[str, list[Any]]
    data_welcome: list[list[Any]] = []
    data_goodbye: list[list[Any]] = []
    data_random: list[list[Any]] = []


def read_items(file: InputFile) -> ConvertedTable | None:
    name, values = file.decoded.name, file.json[1]
    raw_campaigns = [each for value in values for each in (value if isinstance(value, list) else [value])]
    if not any(
        isinstance(each, dict) and "data" in each and each.keys() & {"info", "campaign_id"}
        for each in raw_campaigns
    ):
        return None
    if len(raw_campaigns) > 1:
        names = format_truncated_list(
            each.get("campaign_id") for each in raw_campaigns if isinstance(each, dict)
        )
        raise InputError(f"{name} holds several campaigns ({names}). Save each as a file, for its own study.")
    campaign = validate_model(_Campaign, raw_campaigns[0], name, "Pearmut")
    assigned_documents = list(_iterate_documents(campaign))
    documents = [document for _, document in assigned_documents]
    extras = [*campaign.data_welcome, *campaign.data_goodbye]
    forms = [question for each in (*extras, *documents) if is_form(each) for question in each]
    lessons = [
        validate_model(Segment, each, f"{name}, data_welcome", "Pearmut")
        for document in campaign.data_welcome
        if not is_form(document)
        for each in document
    ]
    rows: list[dict[str, Any]] = []
    warnings, rated_segments, has_checks = WarningCollector(name, "document"), [], bool(campaign.data_random)
    for position, document in enumerate(documents, 1):
        for value in () if is_form(document) else document:
            segment = validate_model(Segment, value, f"{name}, document {position}", "Pearmut")
            if segment.validation and segment.skippable:
                lessons.append(segment)
            else:
                has_checks = has_checks or bool(segment.validation)
                rated_segments.append(segment)
                rows += _build_rows(name, segment, position, warnings)
    partial_table = build_partial_table(name, "document", rows, warnings)
    if not all(map(is_form, campaign.data_goodbye)):
        partial_table = add_warning(partial_table, "the translations under data_goodbye are left out.")
    partial_table, frame = number_repeated_ids(
        partial_table, fill_segment_ids(add_line_column(partial_table.table).with_columns(screen="line"))
    )
    frame = frame.with_columns(pl.coalesce("source", "reference", pl.lit(_NO_SOURCE)))
    fixed_tasks = build_fixed_tasks(
        frame, {position: [user] for position, (user, _) in enumerate(assigned_documents, 1) if user}
    )
    frame = frame.unique(["segment", "system", "source", "translation"], keep="first", maintain_order=True)
    frame = frame.with_columns(pl.col("^instructions$").drop_nulls().first().over("segment"))
    settings, settings_warnings = convert_study_settings(
        name, campaign.info, rated_segments, lessons, forms, has_checks
    )
    if fixed_tasks:
        settings["fixed_tasks"] = fixed_tasks
    elif campaign.info.users:
        settings_warnings.append("its users have no fixed tasks, and are not kept. Invite them by name.")
    for warning in settings_warnings:
        partial_table = add_warning(partial_table, warning)
    return replace(build_converted_table(partial_table, frame), settings=settings)


def _iterate_documents(campaign: _Campaign) -> Iterator[tuple[str | None, list[Any]]]:
    """Yield each document with its user. Fixed tasks nest the documents in a list or an object per user."""
    entries = campaign.data.items() if isinstance(campaign.data, dict) else _name_users(campaign)
    for user, entry in entries:
        if all(isinstance(each, list) for each in entry):
            yield from ((user, document) for document in entry)
        else:
            yield None, entry


def _name_users(campaign: _Campaign) -> Iterator[tuple[str, list[Any]]]:
    """Yield each entry of `data` with the id at its index in `info.users`, or else a numbered name."""
    users = iter(campaign.info.users if isinstance(campaign.info.users, list) else ())
    for number, entry in enumerate(campaign.data, 1):
        user = next(users, None)
        user_id = user.get("user_id") if isinstance(user, dict) else user
        yield str(user_id or f"User {number}"), list(entry)


def _build_rows(
    name: str, segment: Segment, position: int, warnings: WarningCollector
) -> Iterator[dict[str, Any]]:
    report: Callable[[str], None] = partial(warnings.add, position=position)
    source, media = segment.src or None, None
    if source and _MEDIA.match(source) and (url_match := _SRC_ATTRIBUTE.search(source)):
        media = url_match[1].strip()
        source = strip_html(re.sub(r"(?s)<(audio|video|iframe)\b.*?</\1>", "", source)) or media
    if not (source or segment.ref):
        report(f"a segment without a source or a reference shows {_NO_SOURCE} instead")
    for system, text in segment.tgt.items():
        if (segment.validation or {}).get(system):
            report("a translation with a validation rule is left out, as adequa makes its own checks")
            continue
        if _MEDIA.match(text):
            raise InputError(f"{name}, document {position}: only a source can be audio, video or a picture.")
        if re.search(r"</?(br|strong|b|i|p|em|h[123])>", f"{source}{text}"):
            report("tags such as <b> and <br> are shown as they are written")
        external_spans = (segment.error_spans or {}).get(system) or []
        if any(mark.is_reversed for mark in external_spans):
            raise InputError(
                f"{name}, document {position}: a span of {system} ends before it starts. Correct it."
            )
        # A pre-filled span without a severity leaves the choice to the rater.
        spans = convert_external_spans(external_spans, text, lambda _: None)
        spans = [
            span if mark.severity else span | {"severity": None}
            for span, mark in zip(spans, external_spans, strict=True)
        ]
        yield {
            "line": position,
            "system": system,
            "segment": segment.item_id,
            "document": segment.document,
            "source": source,
            "reference": segment.ref,
            "translation": text,
            "spans": serialize_spans(spans) if spans else None,
            "media": media,
            "instructions": strip_html(segment.instructions or "") or None,
            **segment.metadata,
        }
