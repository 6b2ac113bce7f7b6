"""Reader for Label Studio's full JSON export, which it flattens to the layout of the CSV export."""

import json
from typing import Any

from pydantic import BaseModel

from adequa.formats.external.converted_table import ConvertedTable, WarningCollector, build_partial_table
from adequa.formats.external.input_file import InputFile
from adequa.formats.external.json_validation import validate_model
from adequa.formats.external.label_studio import convert_ratings


class _Result(BaseModel):
    from_name: str | None = None  # a relation between regions has none
    value: dict[str, Any] = {}


class _Annotation(BaseModel):
    completed_by: str | dict[str, Any] | None = None
    result: list[_Result] | None = None
    was_cancelled: bool | None = None
    lead_time: float | None = None


class _Task(BaseModel):
    id: str | None = None
    data: dict[str, Any]
    annotations: list[_Annotation] = []


def read_ratings(file: InputFile) -> ConvertedTable | None:
    name = file.decoded.name
    rows: list[dict[str, Any]] = []
    warnings = WarningCollector(name, "task")
    for number, task in enumerate(_parse_tasks(file), 1):
        for annotation in task.annotations:
            if annotation.was_cancelled or not annotation.result:
                warnings.add("a skipped or empty annotation is left out", number)
                continue
            user, results = annotation.completed_by, _flatten_results(annotation.result)
            fields = {
                f"{field}_in_task" if field in results else field: cell
                for field, cell in _get_fields(task).items()
            }
            rows.append(
                {"id": task.id or number, **fields, **results}
                | {
                    "line": number,
                    "annotation_id": len(rows),
                    "annotator": user.get("email") or user.get("id") if isinstance(user, dict) else user,
                    "lead_time": annotation.lead_time,
                }
            )
    return convert_ratings(build_partial_table(name, "task", rows, warnings)) if rows else None


def read_items(file: InputFile) -> ConvertedTable | None:
    rows = [_get_fields(task) | {"line": number} for number, task in enumerate(_parse_tasks(file), 1)]
    return ConvertedTable(build_partial_table(file.decoded.name, "task", rows).table) if rows else None


def _parse_tasks(file: InputFile) -> list[_Task]:
    values = [task for value in file.json[1] for task in (value if isinstance(value, list) else [value])]
    if not any(
        isinstance(each, dict) and isinstance(each.get("data"), dict) and "annotations" in each
        for each in values
    ):
        return []
    name = file.decoded.name
    return [
        validate_model(_Task, each, f"{name}, task {number}", "Label Studio")
        for number, each in enumerate(values, 1)
    ]


def _get_fields(task: _Task) -> dict[str, str | None]:
    """Return the task's data as cells. A field `line` is renamed, since that key holds the row's position."""
    return {
        "line_no" if field == "line" else field: (
            value or None
            if value is None or isinstance(value, str)
            else json.dumps(value, ensure_ascii=False)
        )
        for field, value in task.data.items()
    }


def _flatten_results(results: list[_Result]) -> dict[str, str]:
    """Return one cell per labeling control in `results`: a single choice or text verbatim, and anything else
    as JSON.
    """
    values: dict[str, list[dict[str, Any]]] = {}
    for result in results:
        if result.from_name:
            values.setdefault(result.from_name, []).append(result.value)
    cells = {}
    for control, control_values in values.items():
        texts: Any = control_values[0].get("choices", control_values[0].get("text"))
        is_plain = len(control_values) == 1 and isinstance(texts, list) and len(texts) == 1
        cells[control] = str(texts[0]) if is_plain else json.dumps(control_values, ensure_ascii=False)
    return cells
