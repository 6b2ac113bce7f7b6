"""Normalization of pandas ratings, using pandas-only metadata: pivot axis names and category order."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from adequa.errors import InputError
from adequa.formats.ratings.criteria import COMMON_CRITERIA
from adequa.formats.ratings.direction import is_measure_header
from adequa.formats.ratings.reader import RATING_COLUMNS
from adequa.formats.ratings.summary_columns import describe_summaries, find_summaries, format_headers
from adequa.formats.tables.columns import format_truncated_list, get_known_headers, normalize_header

_PIVOT_ROLES = ("rater", "system", "segment", "item")
# The roles that a numeric non-score column of a pivot table can have.
_NUMERIC_ID_ROLES = (*_PIVOT_ROLES, "document", "seconds", "excluded")
_PER_TRANSLATION_ROLES = ("gold", "metric", "output")
_SUMMARY_HEADERS = {"all", "total", "sum", "mean", "average", "avg", "median", "std"}


def convert_series_to_frame(table: Any, columns: Mapping[str, str]) -> Any:
    """Convert a pandas Series of scores to a frame with the same index. Return other input unchanged."""
    if not (hasattr(table, "iloc") and table.ndim == 1):
        return table
    # Keep a name such as "errors", which implies whether lower scores are better.
    name = table.name if isinstance(table.name, str) and is_measure_header(table.name) else "score"
    return table.to_frame(columns.get("score") or name)


def normalize_pandas_ratings(
    table: Any, columns: Mapping[str, str], criteria: Sequence[str]
) -> tuple[Any, list[str]]:
    """Return `table` in long format with numeric scores, and warnings that state the assumptions made.

    A `table` that is not a pandas object is returned unchanged.
    """
    if not hasattr(table, "iloc"):
        return table, []
    frame, warnings = _unpivot_frame(convert_series_to_frame(table, columns), columns)
    score_headers = (
        _get_role_headers(["score"], columns) | COMMON_CRITERIA | set(map(normalize_header, criteria))
    )
    for index, (header, dtype) in enumerate(frame.dtypes.items()):
        labels = [str(label) for label in dtype.categories] if getattr(dtype, "ordered", False) else []
        if (
            labels
            and normalize_header(str(header)) in score_headers
            and not re.search(r"\d", "".join(labels))
        ):
            frame, codes = frame.copy(deep=False), frame.iloc[:, index].cat.codes
            frame.isetitem(index, codes.where(codes >= 0) + 1)
            mapping = format_truncated_list(f"{label} = {number}" for number, label in enumerate(labels, 1))
            warnings.append(f"The categories of {header!r} count as {mapping}. Higher is taken to be better.")
    return frame, warnings


def _get_role_headers(roles: Sequence[str], columns: Mapping[str, str]) -> set[str]:
    overrides = {role: columns[role] for role in roles if columns.get(role)}
    return set(
        map(normalize_header, get_known_headers({role: RATING_COLUMNS[role] for role in roles}, overrides))
    )


def _unpivot_frame(frame: Any, columns: Mapping[str, str]) -> tuple[Any, list[str]]:
    """Return a pivoted `frame` in long format, and warnings about how its columns were interpreted.

    `pivot` and `unstack` name the column axis, which identifies the headers as raters or systems. Raises
    InputError if a header denotes an aggregate, such as "total".
    """
    axes = [name for name in frame.columns.names if name is not None]
    if not any(normalize_header(str(axis)) in _get_role_headers(_PIVOT_ROLES, columns) for axis in axes):
        return frame, []
    top_headers = frame.columns.get_level_values(0).unique()
    if any(
        normalize_header(str(top_header)) == normalize_header(str(axis))
        for top_header in top_headers
        for axis in axes
    ):
        return frame, []  # already in long format, with a leftover axis name
    has_index = any(name is not None for name in frame.index.names)
    if id_columns := _find_id_columns(frame, axes, columns):
        frame = frame.set_index(id_columns, append=has_index)
    elif not has_index:
        return frame, []
    for axis in axes:
        if summary_headers := [
            name for name in frame.columns.unique(axis) if normalize_header(str(name)) in _SUMMARY_HEADERS
        ]:
            raise InputError(
                f"The column {summary_headers[0]!r} would be read as one more value of {axis!r}. "
                "If it sums up the others, drop it; otherwise rename it."
            )
    frame, warnings = _drop_summary_columns(frame)
    for axis in axes:
        warnings.append(
            f"These columns were read as values of {axis!r}: {format_headers(frame.columns.unique(axis))}."
        )
    if id_columns:
        warnings.append(
            f"These columns were read as saying what a row is about: {format_truncated_list(id_columns)}."
        )
    return convert_series_to_frame(frame.stack(axes), columns).dropna(how="all"), warnings


def _find_id_columns(frame: Any, axes: list[Any], columns: Mapping[str, str]) -> list[Any]:
    """Return the identifier columns that `reset_index` left among the score columns.

    Cell values are checked too, since a header such as "ref" may name a system.
    """
    roles = {
        header: role for role in RATING_COLUMNS if role != "score" for header in _get_role_headers([role], {})
    } | {normalize_header(header): role for role, header in columns.items() if header and role != "score"}
    pivot_roles = {roles.get(normalize_header(str(axis))) for axis in axes}
    # A per-translation role cannot apply to a row that holds several systems.
    numeric_roles = {*_NUMERIC_ID_ROLES, *(() if "system" in pivot_roles else _PER_TRANSLATION_ROLES)}
    missing_roles = (
        numeric_roles
        - pivot_roles
        - {roles.get(normalize_header(str(name))) for name in frame.index.names if name is not None}
    )
    id_columns = []
    for top_header in frame.columns.get_level_values(0).unique():
        if (role := roles.get(normalize_header(str(top_header)))) is None or frame[top_header].ndim > 1:
            continue
        if role in missing_roles or top_header in columns.values() or not _is_score_column(frame[top_header]):
            id_columns.append(top_header)
            missing_roles.discard(role)
    return id_columns


def _is_score_column(column: Any) -> bool:
    if column.dtype.kind in "biuf":
        return bool(column.dtype.kind != "b")
    is_score = column.dropna().astype(str).str.match(r"\s*[-+−]?[\d.,]+\s*($|[-–:=(%])")
    return getattr(column.dtype, "ordered", False) or bool(2 * is_score.sum() >= len(is_score))


def _parse_float(cell: Any) -> float:
    try:
        return float(cell)
    except (TypeError, ValueError):
        return float("nan")


def _drop_summary_columns(frame: Any) -> tuple[Any, list[str]]:
    """Return `frame` without summary columns, with warnings.

    With two header levels, a column may summarize the whole table or only its own block.
    """
    warnings: list[str] = []
    for block in [None, *frame.columns.unique(0)] if frame.columns.nlevels > 1 else [None]:
        headers = list(frame.columns)
        indices = [index for index, header in enumerate(headers) if block is None or header[0] == block]
        block_frame = frame.iloc[:, indices]
        if any(dtype.kind not in "iuf" for dtype in block_frame.dtypes):
            block_frame = block_frame.astype(object).map(_parse_float)
        names = [
            " ".join(map(str, header)).strip() if isinstance(header, tuple) else str(header)
            for header in block_frame
        ]
        summaries = find_summaries(names, block_frame.astype(float).to_numpy())
        frame = frame.iloc[:, sorted({*range(len(headers))} - {indices[position] for position in summaries})]
        warnings += describe_summaries(names, summaries)
    return frame, warnings
