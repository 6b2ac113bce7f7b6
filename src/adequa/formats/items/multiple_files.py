"""Merges several tables of items: parts of one test set, or one file per system."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import combinations
from pathlib import PurePath
from typing import Any

import polars as pl

from adequa.errors import InputError
from adequa.formats.external import read_study_settings
from adequa.formats.external.language_choice import match_language
from adequa.formats.items.mapping import SYSTEMS, propose_item_mapping
from adequa.formats.items.reader import build_converted_items, build_items, load_item_table, read_items
from adequa.formats.ratings.item_ids import read_language_pairs
from adequa.formats.tables.columns import normalize_header
from adequa.formats.tables.mapping import (
    IGNORE,
    Interpretation,
    MappingError,
    check_columns_assigned,
    join_headers,
    split_names,
)
from adequa.formats.tables.reader import Table
from adequa.formats.tables.source import Source, get_source_name

# The name of a file, and its items.
NamedFrame = tuple[str, pl.DataFrame]


def read_item_files(sources: Sequence[Source], columns: Mapping[str, str]) -> pl.DataFrame:
    """Read each of `sources` as `read_items` does, and return the merged items.

    Each entry of `columns` applies to the files that have its header. Raises InputError if the files'
    language pairs differ.
    """
    if len(sources) == 1:
        return read_items(sources[0], columns=columns)
    frames = read_item_frames(sources, columns)
    return merge_frames(frames if columns.get("system") == "" else _name_systems_by_file(frames))


def read_item_frames(
    sources: Sequence[Source], columns: Mapping[str, str], is_localisation: bool = False
) -> list[NamedFrame]:
    """Return the name and items of each of `sources`. Raises InputError if their language pairs differ."""
    converted_tables = [load_item_table(source, columns, is_localisation) for source in sources]
    tables = [converted.table for converted in converted_tables if converted.settings is None]
    frames, pairs = [], {}
    for converted in converted_tables:
        table = converted.table
        if converted.settings is None:
            table_columns = select_columns(table, tables, columns)
            try:
                frames.append((table.name, build_items(table, table_columns)))
                _check_unlisted_systems(table, tables, table_columns)
            except MappingError as error:
                raise _add_other_files_headers(error, table, columns) from None
            row_pairs = read_language_pairs(table, propose_item_mapping(table, table_columns).proposal.roles)
            pair = None if row_pairs is None else row_pairs[0]
        else:
            frames.append((table.name, build_converted_items(table)))
            pair = converted.settings.get("pair")
        if pair:
            pairs[str(pair).lower()] = table.name
    for (first, first_name), (second, second_name) in combinations(pairs.items(), 2):
        if not _is_same_pair(first, second):
            raise InputError(
                f"{first_name} has the language pair {first.replace(':', '-')}, and {second_name} has "
                f"{second.replace(':', '-')}. Make one study for each pair."
            )
    return frames


def _is_same_pair(first: str, second: str) -> bool:
    """Return whether two language pairs are equal, or differ only in that one omits a region or script."""
    if ":" not in first or ":" not in second:
        return first.replace(":", "-") == second.replace(":", "-")
    return all(
        match_language(one, [other]) for one, other in zip(first.split(":"), second.split(":"), strict=False)
    )


def read_file_settings(
    sources: Sequence[Source], columns: Mapping[str, str], is_localisation: bool = False
) -> dict[str, Any]:
    """Return the study settings stored in other tools' files among `sources`, with all warnings under
    "notes".

    If two files disagree on a setting, the first file's value is used and a warning is added.
    """
    settings: dict[str, Any] = {}
    warnings = []
    for source in sources:
        file_settings = read_study_settings(source, columns, is_localisation)
        warnings += file_settings.pop("notes", [])
        if fixed_tasks := file_settings.pop("fixed_tasks", None):
            settings.setdefault("fixed_tasks", []).extend(fixed_tasks)
        if get_source_name(source).lower().endswith((".xlsx", ".xlsm", ".xls", ".ods")):
            warnings += load_item_table(source, columns).warnings  # warnings about hidden rows
        if differing := [
            name for name, value in file_settings.items() if settings.setdefault(name, value) != value
        ]:
            warnings.append(
                f"{get_source_name(source)}: an earlier file's {', '.join(differing)} will be used."
            )
    return settings | {"notes": warnings}


def find_translation_header(sources: Sequence[Source], columns: Mapping[str, str]) -> str | None:
    """Return the header of the translations if all `sources` are plain tables that have the same one."""
    try:
        converted_tables = [load_item_table(source, columns) for source in sources]
    except InputError:  # A pipe can be read only once.
        return None
    tables = [converted.table for converted in converted_tables if converted.settings is None]
    mappings = [propose_item_mapping(table, select_columns(table, tables, columns)) for table in tables]
    headers = {mapping.proposal.roles.get("translation") for mapping in mappings}
    return headers.pop() if len(headers) == 1 and len(tables) == len(sources) else None


def select_columns(table: Table, tables: Sequence[Table], columns: Mapping[str, str]) -> dict[str, str]:
    """Return the entries of `columns` that apply to `table`. A value may list headers from several of
    `tables`.

    A header that none of `tables` has is kept, so that the column mapping reports it as missing.
    """
    selected = {}
    for role, value in columns.items():
        names = [value] if any(_has_header(each, value) for each in tables) else split_names(value)
        table_headers = [
            n for n in names if _has_header(table, n) or not any(_has_header(each, n) for each in tables)
        ]
        if table_headers or not names:
            selected[role] = (
                join_headers(table_headers)
                if role.lower() in (SYSTEMS, IGNORE)
                else next(iter(table_headers), "")
            )
    return selected


def _has_header(table: Table, name: str) -> bool:
    return normalize_header(name) in map(normalize_header, table.frame.columns)


def _check_unlisted_systems(table: Table, tables: Sequence[Table], columns: Mapping[str, str]) -> None:
    """Raise MappingError for a column of translations that only some files have and `systems` omits."""
    if SYSTEMS in columns:
        proposed = propose_item_mapping(table, {role: columns[role] for role in columns if role != SYSTEMS})
        proposal = propose_item_mapping(table, columns).proposal
        listed = proposal.lists[SYSTEMS]
        headers = [
            header
            for header in (*proposed.systems, *proposed.ambiguities)
            if header not in listed and not all(_has_header(each, header) for each in tables)
        ]
        interpretation = Interpretation(
            "that is a further system", {SYSTEMS: join_headers([*listed, *headers[:1]])}
        )
        check_columns_assigned(proposal, headers[:1], "translations", [interpretation])


def _add_other_files_headers(error: MappingError, table: Table, columns: Mapping[str, str]) -> MappingError:
    """Return a copy of `error` whose interpretations keep the headers in `columns` that belong to other
    files.
    """

    def extend_header_list(role: str, value: str) -> str:
        others = [name for name in split_names(columns.get(role, "")) if not _has_header(table, name)]
        file_headers = [value] if value in table.frame.columns else split_names(value)
        return join_headers([*others, *file_headers]) if others and value else value

    interpretations = [
        replace(
            interpretation,
            columns={role: extend_header_list(role, value) for role, value in interpretation.columns.items()},
        )
        for interpretation in error.interpretations
    ]
    return MappingError(error.problem, error.column, interpretations)


def _name_systems_by_file(frames: Sequence[NamedFrame]) -> list[NamedFrame]:
    """Return `frames` with the file's stem as `system` in each frame that has no system names.

    Nothing is changed if no frame has system names and no two frames translate the same sources differently.
    Raises MappingError if two stems are equal or a segment has several rows.
    """
    unnamed = [(name, frame) for name, frame in frames if not frame["system"].count()]
    is_comparison = any(
        _has_competing_translations(one, other) for (_, one), (_, other) in combinations(unnamed, 2)
    )
    if len(unnamed) == len(frames) and not is_comparison:
        return list(frames)
    stems = [PurePath(name).stem for name, _ in unnamed]
    for (name, frame), stem in zip(unnamed, stems, strict=True):
        if stems.count(stem) > 1 or frame["segment"].is_duplicated().any():
            raise MappingError(
                f"{name} has no 'system' column, and cannot be named after its file: another file has that "
                "name, or a segment has several rows. Add the column, or rename the file.",
                None,
                [Interpretation("the translations are to be rated without systems", {"system": ""})],
            )
    return [
        (name, frame if frame["system"].count() else frame.with_columns(system=pl.lit(PurePath(name).stem)))
        for name, frame in frames
    ]


def _has_competing_translations(one: pl.DataFrame, other: pl.DataFrame) -> bool:
    """Return whether two files share most of the smaller one's sources, and translate some differently."""
    one, other = (
        frame.select(pl.col("source").str.strip_chars(), "translation").unique("source", keep="first")
        for frame in (one, other)
    )
    shared = one.join(other, "source")
    is_different = shared["translation"] != shared["translation_right"]
    return 2 * shared.height > min(one.height, other.height) and is_different.any()


def merge_frames(frames: Sequence[NamedFrame]) -> pl.DataFrame:
    """Concatenate the item `frames` with consistent segment ids, keeping one copy of an item that is in two
    files.

    Raises InputError if one item has different translations in two files.
    """
    aligned = align_segments(frames)
    items = pl.concat(
        (frame.with_columns(pl.lit(index).alias("#file")) for index, frame in enumerate(aligned)),
        how="diagonal_relaxed",
    )
    is_first_file = pl.col("#file") == pl.col("#file").min().over("system", "segment", "translation")
    shared = pl.col("reference", "document")
    is_numbered = bool(items["numbered"].all())
    items = items.with_columns(shared.fill_null(shared.drop_nulls().first().over("segment")))
    items = items.filter(is_first_file)
    stem = pl.col("#file").replace_strict(dict(enumerate(PurePath(name).stem for name, _ in frames)))
    # An id from the file is kept unless it is in use for another segment or system.
    has_id_collision = (pl.struct("system", "segment").n_unique().over("item") > 1).any()
    unnamed_id = (
        pl.int_range(1, pl.len() + 1).cast(pl.String)
        if is_numbered
        else pl.concat_str(stem, "item", separator=":")
    )
    new_id = pl.coalesce(pl.concat_str("system", "segment", separator=":"), unnamed_id)
    items = items.with_columns(
        item=pl.when(has_id_collision | is_numbered | pl.col("numbered")).then(new_id).otherwise("item"),
        numbered=is_numbered,
    )
    identity = pl.coalesce(pl.concat_str("system", "segment", separator=":"), "item")
    if (duplicates := items.with_columns(item=identity).filter(pl.col("item").is_duplicated())).height:
        first, second, *_ = duplicates.filter(item=duplicates["item"][0])["#file"]
        raise InputError(
            f"The item {duplicates['item'][0]!r} has one translation in {frames[first][0]} and another in "
            f"{frames[second][0]}. Rename the system in one file, or delete one of the rows."
        )
    return items.drop("#file")


def align_segments(frames: Sequence[NamedFrame]) -> list[pl.DataFrame]:
    """Return `frames` with consistent segment ids. Generated ids, and ids that restart per file, are matched
    by source.

    Raises InputError if only a minority of the shared ids have different sources.
    """
    has_documents = all("document" in frame and frame["document"].count() for _, frame in frames)
    content = ["source", "document"] if has_documents else ["source"]
    content += ["media"] * all("media" in frame.columns for _, frame in frames)
    sources: dict[str, tuple[str, str]] = {}
    ids_by_content: dict[tuple[object, ...], str] = {}
    aligned, last_number = {}, 0
    for index, (name, frame) in sorted(enumerate(frames), key=lambda entry: entry[1][1]["numbered"][0]):
        segments = frame.unique("segment", keep="first", maintain_order=True)
        segments = segments.with_columns(pl.col("source").str.normalize("NFC").str.strip_chars())
        rows = segments.select("segment", *content, occurrence=pl.int_range(pl.len()).over(content)).rows()
        is_numbered = frame["numbered"][0]
        shared = [] if is_numbered else [row for row in rows if row[0] in sources]
        conflicts = [row[0] for row in shared if sources[row[0]][0] != row[1]]
        if 0 < 2 * len(conflicts) <= len(shared):
            raise InputError(
                f"The segment {conflicts[0]!r} has one source in {sources[conflicts[0]][1]} and another in "
                f"{name}. Make them the same, or give each its own id."
            )
        new_ids = {}
        for segment, *values in rows:
            new_id = ids_by_content.get(tuple(values)) if is_numbered or conflicts else segment
            if new_id is None and conflicts:
                new_id = f"{PurePath(name).stem}:{segment}"
                new_id = None if new_id in sources else new_id
            while new_id is None:
                last_number += 1
                new_id = None if str(last_number) in sources else str(last_number)
            new_ids[segment] = new_id
            sources.setdefault(new_id, (values[0], name))
            ids_by_content.setdefault(tuple(values), new_id)
        aligned[index] = frame.with_columns(pl.col("segment").replace_strict(new_ids))
    return [aligned[index] for index in range(len(frames))]
