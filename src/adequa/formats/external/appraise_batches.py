"""Reader for Appraise's batch JSON: a list of tasks, each with its items."""

import json
import re
from collections import Counter
from dataclasses import replace
from functools import partial
from pathlib import PurePath
from typing import Annotated, Any

import polars as pl
from pydantic import AliasChoices, BaseModel, ConfigDict, Field, StringConstraints, field_validator
from pydantic.alias_generators import to_camel

from adequa.errors import Message, Setting
from adequa.formats.external.appraise_scores import FILLER_PATTERN, TUTORIAL_PATTERN
from adequa.formats.external.converted_table import (
    ConvertedTable,
    WarningCollector,
    add_line_column,
    add_warning,
    build_converted_table,
    build_fixed_tasks,
    build_partial_table,
    split_joined_systems,
)
from adequa.formats.external.input_file import InputFile
from adequa.formats.external.json_validation import validate_model
from adequa.formats.external.spans import ExternalSpan, convert_external_spans, serialize_spans
from adequa.formats.ratings.item_ids import has_multiple_values


class _CamelCaseModel(BaseModel):
    model_config = ConfigDict(alias_generator=lambda name: to_camel(name).replace("Id", "ID"))


class _Target(_CamelCaseModel):
    target_id: str | None = None
    target_text: str | None = None


class _Item(_Target):
    item_id: str
    item_type: Annotated[str, StringConstraints(pattern=r"(?i)^\s*(TGT|BAD|REF|CHK|SRC)\s*$")]
    source_text: str = Field(validation_alias=AliasChoices("sourceText", "segmentText"))
    document_id: str | None = None
    is_complete_document: bool = False
    targets: list[_Target] = []
    mqm: list[ExternalSpan] | dict[str, Any] | None = None

    @field_validator("mqm", mode="before")
    @classmethod
    def _parse_json_string(cls, value: object) -> object:
        return json.loads(value or "[]") if isinstance(value, str) else value


class _TaskHeader(_CamelCaseModel):
    source_language: str | None = None
    target_language: str | None = None
    required_annotations: Annotated[int, Field(le=100)] = 1


class _Task(_CamelCaseModel):
    task: _TaskHeader
    items: list[_Item]


def read_items(file: InputFile) -> ConvertedTable | None:
    name, values = file.decoded.name, file.json[1]
    raw_tasks = [task for value in values for task in (value if isinstance(value, list) else [value])]
    if not any(isinstance(task, dict) and {"task", "items"} <= task.keys() for task in raw_tasks):
        return None
    tasks = [
        validate_model(_Task, task, f"{name}, task {n}", "Appraise") for n, task in enumerate(raw_tasks, 1)
    ]
    warnings = WarningCollector(name, "task")
    rows = [row for position, task in enumerate(tasks, 1) for row in _build_rows(task, position, warnings)]
    partial_table = build_partial_table(name, "task", rows, warnings)
    frame = add_line_column(partial_table.table).unique(
        ["document", "system", "source", "occurrence"], keep="first", maintain_order=True
    )
    frame = frame.with_columns(
        source_key=pl.struct("document", "source", "occurrence"), id=pl.struct("document", "segment")
    )
    # An item id may be no more than a position in its task.
    if has_multiple_values(frame, "source_key", within="id") or has_multiple_values(
        frame, "id", within="source_key"
    ):
        frame = frame.drop("segment")
    partial_table, frame = split_joined_systems(partial_table, frame, "source_key")
    frame = frame.drop("source_key", "id", "occurrence", "joined")
    if "segment" in frame.columns and has_multiple_values(frame, "document", within="segment"):
        frame = frame.with_columns(
            segment=pl.concat_str("document", "segment", separator=":", ignore_nulls=True)
        )
    all_items = [item for task in tasks for item in task.items]
    protocol = "esa" if any(item.mqm is not None for item in all_items) else "da"
    partial_table = add_warning(
        partial_table,
        Message(
            f"a batch does not name its protocol, so it is {protocol} unless you give ",
            Setting("protocol"),
            ".",
        ),
    )
    first_header = tasks[0].task
    settings: dict[str, Any] = {"protocol": protocol}
    settings["fixed_tasks"] = build_fixed_tasks(
        add_line_column(partial_table.table), _name_annotators(PurePath(name).stem, tasks)
    )
    if first_header.source_language and first_header.target_language:
        settings["pair"] = f"{first_header.source_language}:{first_header.target_language}"
    return replace(build_converted_table(partial_table, frame), settings=settings)


def _name_annotators(file_stem: str, tasks: list[_Task]) -> dict[int, list[str]]:
    """Return a name for each annotator that a task requires, by the task's position. A batch has no names."""
    return {
        position: [
            f"{file_stem}, task {position}" + f", annotator {number}" * (number > 1)
            for number in range(1, max(task.task.required_annotations, 1) + 1)
        ]
        for position, task in enumerate(tasks, 1)
    }


def _build_rows(task: _Task, position: int, warnings: WarningCollector) -> list[dict[str, Any]]:
    report = partial(warnings.add, position=position)
    rows: list[dict[str, Any]] = []
    seen: Counter[tuple[str | None, ...]] = Counter()
    for item in task.items:
        raw_document_id = item.document_id or ""
        if item.item_type.strip().upper() != "TGT":
            report("its BAD, REF and CHK items are left out, as adequa makes its own checks")
        elif re.search(TUTORIAL_PATTERN, raw_document_id) or (
            isinstance(item.mqm, dict) and "tutorial" in item.mqm
        ):
            report("its tutorial is left out")
        elif re.search(FILLER_PATTERN, raw_document_id):
            report("its #duplicate and #incomplete documents are left out")
        elif item.is_complete_document:
            report("the score for a whole document is not asked")
        else:
            for target in item.targets or [item]:
                system, text = target.target_id or "", target.target_text or ""
                name, _, suffix = raw_document_id.rpartition("#")
                document = name if name and system.endswith(suffix) else raw_document_id
                external_spans = item.mqm if isinstance(item.mqm, list) else []
                # A document may hold one sentence twice.
                seen[key := (raw_document_id, system, item.source_text)] += bool(raw_document_id)
                rows.append(
                    {
                        "line": position,
                        "system": system,
                        "segment": item.item_id,
                        "document": document or None,
                        "source": item.source_text,
                        "translation": text,
                        "spans": serialize_spans(convert_external_spans(external_spans, text, report))
                        if external_spans
                        else None,
                        "occurrence": seen[key],
                        "source_language": task.task.source_language,
                        "target_language": task.task.target_language,
                    }
                )
    return rows
