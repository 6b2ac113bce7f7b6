"""Joins several files of ratings into one table, so that one mapping and its checks cover them all."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from itertools import accumulate, combinations
from pathlib import PurePath

import polars as pl

from adequa.errors import InputError, Message, Setting
from adequa.formats.external import read_ratings_table
from adequa.formats.external.converted_table import ConvertedTable
from adequa.formats.ratings.criteria import Scores
from adequa.formats.ratings.export_layout import is_export
from adequa.formats.ratings.rows import TEXT_ROLES
from adequa.formats.ratings.scales import have_common_scale
from adequa.formats.tables.columns import Synonyms, format_truncated_list, normalize_header
from adequa.formats.tables.grid import check_size
from adequa.formats.tables.reader import Table, TableSource
from adequa.stats.ratings import METRIC_KEYS, Scale

_ID_ROLES = ("rater", "item", "system", "segment", "document")


def read_rating_tables(
    source: TableSource | Sequence[TableSource],
    expected: Collection[str],
    synonyms: Synonyms,
    columns: Mapping[str, str],
) -> tuple[ConvertedTable, str | None]:
    """Read one `source` or concatenate a list of them. Return the table and the header of its file name
    column.

    That header is None for a single file. Columns are aligned by their role in `synonyms` and `columns`, and
    otherwise by their header. Raises InputError for an empty list, a repeated file, or an adequa export among
    several files.
    """
    sources: Sequence[TableSource] = source if isinstance(source, list | tuple) else [source]  # type: ignore[list-item]
    if not sources:
        raise InputError("The list of ratings is empty. Give at least one file or frame.")
    parts = [read_ratings_table(each, expected) for each in sources]
    all_warnings, metrics = (
        tuple(warning for part in parts for warning in part.warnings),
        _merge_metrics(parts),
    )
    if human := [(each, part) for each, part in zip(sources, parts, strict=True) if not part.is_automatic]:
        sources, parts = [each for each, _ in human], [part for _, part in human]
    parts[0] = replace(parts[0], warnings=all_warnings, metrics=metrics if human else None)
    if len(parts) == 1:
        return parts[0], None
    tables, names = [part.table for part in parts], _name_sources(sources)
    for table in filter(is_export, tables):
        raise InputError(
            f"{table.name} is an export, with its own ids and sample. Analyse each export by itself."
        )
    for first, second in combinations(tables, 2):
        if first.name == second.name and first.frame.equals(second.frame):
            raise InputError(f"{first.name} is given twice, so its ratings would count twice. Give it once.")
    frame = pl.concat(_align_headers(tables, synonyms, columns), how="diagonal")
    name = format_truncated_list((table.name for table in tables), 3)
    check_size(name, frame.height, frame.width)
    lines = pl.concat(
        table.lines.cast(pl.String) + f" of {each}" for table, each in zip(tables, names, strict=True)
    )
    hidden = frozenset(header for table in tables for header in table.hidden_columns)
    has_comma = any(table.decimal_comma for table in tables)
    joined = Table(name, frame, lines, tables[0].unit, has_comma, hidden_columns=hidden)
    header = joined.get_unique_column_name("file", frame.columns)
    files = pl.concat(
        pl.repeat(each, t.frame.height, eager=True) for t, each in zip(tables, names, strict=True)
    )
    rating = None
    if any(part.rating is not None for part in parts):
        offsets = accumulate((table.frame.height for table in tables), initial=0)
        rating = pl.concat(
            (pl.int_range(part.table.frame.height, eager=True) if part.rating is None else part.rating)
            + offset
            for part, offset in zip(parts, offsets, strict=False)
        )
    table = replace(joined, frame=frame.with_columns(files.alias(header)))
    return replace(parts[0], table=table, scales=_merge_scales(parts), rating=rating), header


def check_files(table: Table, file_header: str, scores: Scores, *, has_scale: bool) -> None:
    """Raise InputError if a file gives no score, or if, without `has_scale`, the files' scales differ."""
    by_file = pl.DataFrame(scores.by_criterion).with_columns(table.frame[file_header].alias("#file"))
    parts = by_file.partition_by("#file", as_dict=True, include_key=False)
    for (name,), part in parts.items():
        if not any(column.count() for column in part):
            raise InputError(
                f"{name} has no scores under the headers that were read from the other files. Give its "
                "score columns the same headers, or analyse it by itself."
            )
    for criterion in () if has_scale else scores.by_criterion:
        if not have_common_scale(part[criterion] for part in parts.values()):
            maxima = by_file.group_by("#file", maintain_order=True).agg(pl.max(criterion)).drop_nulls()
            ranges = (f"up to {highest:g} in {name}" for name, highest in maxima.rows())
            raise InputError(
                Message(
                    f"The files seem to use different scales for {criterion!r}: "
                    f"{format_truncated_list(ranges)}. Analyse each by itself, or state their one scale ",
                    Setting("scale", preposition="with"),
                    ".",
                )
            )


def _name_sources(sources: Sequence[TableSource]) -> list[str]:
    """Return the shortest distinct names: file names without their suffix, or with their directories."""
    paths = [
        PurePath(
            f"table {number}"
            if hasattr(each, "columns")
            else each
            if isinstance(each, str | PurePath)
            else getattr(each, "name", str(each))
        )
        for number, each in enumerate(sources, 1)
    ]
    for names in (
        [p.stem for p in paths],
        [p.name for p in paths],
        [f"{p.parent.name}/{p.stem}" for p in paths],
    ):
        if len({*names}) == len(names):
            return names
    return [f"{path.stem} ({number})" for number, path in enumerate(paths, 1)]


def _align_headers(
    tables: Sequence[Table], synonyms: Synonyms, columns: Mapping[str, str]
) -> list[pl.DataFrame]:
    """Rename each table's columns to the caller's header for their role, or else to the first table's."""
    spellings: dict[str, str] = {}
    by_role = {role: header for role, header in columns.items() if role in synonyms and header}
    frames = []
    for table in tables:
        keys = {*map(normalize_header, table.frame.columns)}
        present = {
            role: h
            for role, h in columns.items()
            if role in synonyms and (not h or normalize_header(h) in keys)
        }
        # The score column is selected later, from the columns of all files.
        roles = table.match_headers(synonyms, {"score": "", **present})
        scores = [
            h
            for h in table.frame.columns
            if normalize_header(h) in map(normalize_header, synonyms["score"][0].split())
        ]
        roles |= {"score": scores[0]} if len(scores) == 1 and "score" not in roles else {}
        headers = {header: spellings.setdefault(header.casefold(), header) for header in table.frame.columns}
        headers |= {header: by_role.setdefault(role, header) for role, header in roles.items()}
        # A workbook's displayed texts are found by line, so they are rendered before the join.
        if table.displays:
            texts = [table.get_texts(h, strict=False) for role, h in roles.items() if role in TEXT_ROLES]
            ids = [table.get_ids(header) for role, header in roles.items() if role in _ID_ROLES]
            table = replace(table, frame=table.frame.with_columns(*texts, *ids))
        frames.append(
            table.frame.rename(headers) if len({*headers.values()}) == len(headers) else table.frame
        )
    return frames


def _merge_metrics(parts: Sequence[ConvertedTable]) -> pl.DataFrame | None:
    if not (frames := [part.metrics for part in parts if part.metrics is not None]):
        return None
    metrics = pl.concat(frames, how="diagonal")
    keys = [name for name in ("pair", *METRIC_KEYS) if name in metrics.columns]
    return metrics.group_by(keys, maintain_order=True).agg(pl.exclude(keys).drop_nulls().last())


def _merge_scales(parts: Sequence[ConvertedTable]) -> dict[str, Scale]:
    """Return, for each criterion, a scale that covers those of all `parts`, or {} if any part declares no
    scales.
    """
    merged: dict[str, Scale] = {}
    for part in parts if all(part.scales for part in parts) else ():
        for name, scale in part.scales.items():
            other = merged.get(name, scale)
            step = scale.step if scale.step == other.step else None
            merged[name] = Scale(min(scale.low, other.low), max(scale.high, other.high), step)
    return merged
