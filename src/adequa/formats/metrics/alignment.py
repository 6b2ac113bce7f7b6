"""Aligns a metric file with the rated items by language pair, system and segment.

A file whose ids contradict the items is rejected. Every renaming, and every item without a score, is reported
in `MetricFile.warnings`.
"""

import re
from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import PurePosixPath

import polars as pl

from adequa.errors import InputError
from adequa.formats.metrics.parser import MetricFile
from adequa.formats.tables.columns import format_truncated_list
from adequa.stats.ratings import METRIC_KEYS

_KEYS = list(METRIC_KEYS)
# The share of a system's translations that a file must repeat to be identified by them.
_MIN_TEXT_OVERLAP = 0.9


def select_pair(file: MetricFile, pair: str | None) -> MetricFile | None:
    """Return the rows of `file` for `pair`, or None if it has only other pairs. `pair` is None if unknown."""
    if "pair" not in file.keys.columns:
        return file
    names = file.keys["pair"].unique(maintain_order=True).to_list()
    matches = [name for name in names if name == pair] or [
        name for name in names if pair is None or _is_same_pair(name, pair)
    ]
    if len(matches) > 1:
        raise InputError(
            f"{file.name} has scores for the language pairs {format_truncated_list(matches)}, and the rated "
            "items have no language pair. Keep one pair in the file."
        )
    return file.filter_rows(file.keys["pair"] == matches[0]) if matches else None


def _is_same_pair(first: str, second: str) -> bool:
    """Return whether two pairs match, ignoring script and region subtags that only one has (zh-Hans, zh)."""
    shorter, longer = sorted((re.split("[-_]", pair.lower()) for pair in (first, second)), key=len)
    remaining = iter(longer)
    return all(subtag in remaining for subtag in shorter)


def align_file(
    file: MetricFile, items: pl.DataFrame, *, is_complete: bool, system_files: Mapping[str, str]
) -> MetricFile:
    """Return the rows of `file` for the systems of `items`, under the ids that `items` uses.

    `items` has `system` and `segment`, and may have `source` and `translation`. With `is_complete` they are
    the whole test set, and rows for other segments are dropped. `system_files` maps a system to the path of
    its translation file, where known.
    """
    file = _align_systems(file, items, system_files)
    items = items.filter(pl.col("system").is_in(file.keys["system"].unique().implode()))
    file = _align_segments(file, items, is_complete)
    for column in ("source", "translation"):
        file = _verify_texts(file, items, column)
    if is_complete:
        is_known = file.keys["segment"].is_in(items["segment"].unique().implode())
        if not is_known.all():
            unknown = file.keys["segment"].filter(~is_known).unique(maintain_order=True)
            file = file.filter_rows(is_known).add_warning(
                "the study lacks these segments, so their scores are ignored: "
                f"{format_truncated_list(unknown, 5)}."
            )
    return file


def _align_systems(file: MetricFile, items: pl.DataFrame, system_files: Mapping[str, str]) -> MetricFile:
    expected = items["system"].unique(maintain_order=True).to_list()
    actual = file.keys["system"].unique(maintain_order=True).to_list()
    mapping = {name: name for name in actual if name in expected}
    candidates = {
        name: _find_systems(file, name, items, [s for s in expected if s not in mapping], system_files)
        for name in actual
        if name not in mapping
    }
    unique = [systems[0] for systems in candidates.values() if len(systems) == 1]
    renamed = {name: s[0] for name, s in candidates.items() if len(s) == 1 and unique.count(s[0]) == 1}
    mapping |= renamed
    if not mapping:
        remedy = "Name each translation file after its system" if file.is_comet else "Use the same names"
        raise InputError(
            f"{file.name} has scores for the systems {format_truncated_list(actual)}, but the rated systems "
            f"are {format_truncated_list(expected)}. {remedy}, and check that the file is for this test set."
        )
    if notable := [f"{name!r} as {s!r}" for name, s in renamed.items() if _get_path(name).stem != s]:
        file = file.add_warning(f"systems were read under other names: {format_truncated_list(notable)}.")
    # A metric file usually covers more systems than were rated. Warn only if a rated one is missing.
    if (unknown := [name for name in actual if name not in mapping]) and len(mapping) < len(expected):
        file = file.add_warning(
            f"these systems are not rated, and are ignored: {format_truncated_list(unknown)}."
        )
    system = file.keys["system"].replace_strict(mapping, default=None, return_dtype=pl.String)
    return replace(file, keys=file.keys.with_columns(system=system)).filter_rows(system.is_not_null())


def _get_path(name: str) -> PurePosixPath:
    return PurePosixPath(name.replace("\\", "/"))


def _find_systems(
    file: MetricFile,
    name: str,
    items: pl.DataFrame,
    systems: Collection[str],
    system_files: Mapping[str, str],
) -> list[str]:
    """Return those of `systems` that match the system `name` in `file`.

    The first test that finds a match is used: translation texts and file paths (for comet-score output only),
    then case-insensitive names.
    """
    path = _get_path(name)
    spellings = [[name]]
    if file.is_comet:
        if matches := _find_systems_by_text(file, name, items, systems):
            return matches
        paths = {system: _get_path(system_files[system]) for system in systems if system in system_files}
        for part_count in (len(path.parts), 1):
            suffix = path.parts[-part_count:]
            if matches := [
                system for system, system_path in paths.items() if system_path.parts[-part_count:] == suffix
            ]:
                return matches
        spellings += [[path.stem], [*path.name.split("."), path.parent.name]]
    for group in spellings:
        if matches := [system for system in systems if system.casefold() in map(str.casefold, group)]:
            return matches
    return []


def _find_systems_by_text(
    file: MetricFile, name: str, items: pl.DataFrame, systems: Collection[str]
) -> list[str]:
    """Return a list with the one system whose translations best match those of `name` in `file`, or []."""
    if "translation" not in file.keys.columns or "translation" not in items.columns:
        return []
    texts = file.keys.filter(system=name).select(_normalize_text("translation")).to_series()
    overlaps = (
        items.filter(pl.col("system").is_in(list(systems)))
        .group_by("system")
        .agg(overlap=_normalize_text("translation").is_in(texts.implode()).mean())
        .filter(pl.col("overlap") >= _MIN_TEXT_OVERLAP)
        .filter(pl.col("overlap") == pl.col("overlap").max())
    )
    return overlaps["system"].to_list() if overlaps.height == 1 else []


def _normalize_text(column: str) -> pl.Expr:
    """Keep only letters and digits, so that tokenization and casing make no difference."""
    return pl.col(column).str.normalize("NFKC").str.to_lowercase().str.replace_all(r"[^\p{L}\p{N}]", "")


def _align_segments(file: MetricFile, items: pl.DataFrame, is_complete: bool) -> MetricFile:
    expected = items["segment"].unique(maintain_order=True)
    actual = file.keys["segment"]
    if "document" in file.keys.columns:
        # Segments that are numbered within each document have the document's name as a prefix.
        prefixed = file.keys.select(pl.concat_str("document", "segment", separator=":")).to_series()
        if prefixed.is_in(expected.implode()).any():
            actual = prefixed
    expected_numbers, actual_numbers = _parse_numbers(expected), _parse_numbers(actual)
    if file.is_positional and actual_numbers is not None:
        file, actual = _align_lines(file, actual_numbers, expected, is_complete)
    elif expected_numbers is not None and actual_numbers is not None and expected_numbers.is_unique().all():
        _check_first_number(file.name, actual_numbers, expected_numbers, is_complete)
        actual = actual_numbers.replace_strict(expected_numbers, expected, default=actual)
    file = replace(file, keys=file.keys.with_columns(segment=actual))
    if file.keys.join(items, on=_KEYS, how="semi").is_empty():
        raise InputError(
            f"{file.name} has scores for the segments "
            f"{format_truncated_list(actual.unique(maintain_order=True), 3)}, but the rated segments are "
            f"{format_truncated_list(expected, 3)}. Use the same segment ids."
        )
    return file


def _parse_numbers(ids: pl.Series) -> pl.Series | None:
    """Return `ids` as integers, or None unless all of them are unsigned integers."""
    return ids.cast(pl.Int64) if ids.str.contains("^[0-9]{1,18}$").all() else None


def _check_first_number(name: str, actual: pl.Series, expected: pl.Series, is_complete: bool) -> None:
    """Raise InputError if one of the segment numberings `actual` and `expected` is 0-based and the other
    1-based.
    """
    actual_numbers, expected_numbers = set(actual.unique()), set(expected)
    if 0 in expected_numbers and min(actual_numbers) == 1:
        raise InputError(
            f"{name} counts segments from 1, but the rated segments are counted from 0. "
            "Subtract 1 from its segment ids, or add its rows for segment 0."
        )
    is_short = max(expected_numbers) == max(actual_numbers) + 1
    if 0 in actual_numbers - expected_numbers and (is_short or (is_complete and 1 in expected_numbers)):
        raise InputError(
            f"{name} counts segments from 0, but the rated segments are counted from 1. "
            "Add 1 to its segment ids."
        )


def _align_lines(
    file: MetricFile, lines: pl.Series, expected: pl.Series, is_complete: bool
) -> tuple[MetricFile, pl.Series]:
    """Map the line numbers `lines` to the `expected` segment ids. Return `file`, with any warning, and the
    ids.

    Raises InputError if the ids cannot be matched to lines.
    """
    line_count, numbers = max(lines.unique()), _parse_numbers(expected)
    if numbers is not None and numbers.is_unique().all():
        offset = int(0 in numbers)
        if max(numbers) + offset <= line_count:
            if offset:
                file = file.add_warning(
                    "its first line was read as segment 0, since the rated ids start at 0."
                )
            segments = lines - offset
            return file, segments.replace_strict(numbers, expected, default=segments.cast(pl.String))
    if is_complete and len(expected) == line_count:
        file = file.add_warning("its lines were matched with the study's segments in the order of the study.")
        return file, expected.gather(lines - 1)
    example = expected[0] if numbers is None else max(numbers)
    raise InputError(
        f"{file.name} has {line_count:,} scores for each system, one for each line of the test set, but the "
        f"rated segment {example!r} is not the number of such a line. Check that the file is for this "
        "test set, or give a table with system, segment and a column for each metric."
    )


def _verify_texts(file: MetricFile, items: pl.DataFrame, column: str) -> MetricFile:
    """Return `file` without the rows whose text in `column` differs from that in `items`.

    Raises InputError if more than half of one system's texts differ.
    """
    if column not in file.keys.columns or column not in items.columns:
        return file
    expected = items.select(*_KEYS, expected=_normalize_text(column)).unique(_KEYS)
    compared = file.keys.join(expected, on=_KEYS, how="left", maintain_order="left").select(
        *_KEYS, differs=_normalize_text(column) != pl.col("expected")
    )
    mismatches = compared.filter("differs")
    if mismatches.is_empty():
        return file
    if (worst := compared.filter("differs", pl.col("differs").mean().over("system") > 0.5)).height:
        system, segment, _ = worst.row(0)
        raise InputError(
            f"{file.name}: most {column} texts of the system {system!r} differ from the rated ones, as in "
            f"segment {segment!r}. Check the test set, the system names and the segment numbering."
        )
    system, segment, _ = mismatches.row(0)
    return file.filter_rows(~compared["differs"].fill_null(False)).add_warning(
        f"rows whose {column} text differs from the rated one are ignored: {mismatches.height:,}, such as "
        f"segment {segment!r} of {system!r}."
    )
