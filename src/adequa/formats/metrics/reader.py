"""Builds `Ratings.metrics` from any number of metric files."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from types import MappingProxyType

import polars as pl

from adequa.errors import InputError, Message, Setting
from adequa.formats.metrics.alignment import align_file, select_pair
from adequa.formats.metrics.parser import MetricFile, read_metric_file
from adequa.formats.ratings.reader import split_pairs
from adequa.formats.tables.columns import format_truncated_list
from adequa.formats.tables.reader import TableSource
from adequa.stats.metric_offset import find_segment_offset
from adequa.stats.ratings import METRIC_KEYS, Ratings

_KEYS = list(METRIC_KEYS)
_NO_SYSTEM_FILES: Mapping[str, str] = MappingProxyType({})


def read_metric_files(
    sources: Sequence[TableSource], columns: Mapping[str, str] | None = None
) -> list[MetricFile]:
    """Return a MetricFile for each of `sources`.

    If several are comet-score outputs with disjoint systems, their scores are all named "comet", so that they
    merge into one metric.
    """
    files = [read_metric_file(source, columns) for source in sources]
    systems = [name for file in files if file.is_comet for name in file.keys["system"].unique()]
    if sum(file.is_comet for file in files) < 2 or len(set(systems)) < len(systems):
        return files
    return [
        replace(file, scores=file.scores.to_series().to_frame("comet")) if file.is_comet else file
        for file in files
    ]


def attach_metrics(
    ratings: Ratings, sources: Sequence[TableSource], columns: Mapping[str, str] | None = None
) -> Ratings:
    """Return `ratings` with the scores in `sources` added to `metrics`, and with warnings about them."""
    files, parts = read_metric_files(sources, columns), split_pairs(ratings)
    check_pairs(files, list(parts))
    frames, warnings = [], list(ratings.warnings)
    for pair, part in parts.items():
        pair_files = align_files(files, part.items, pair or None)
        metrics = merge_files(pair_files, part.metrics)
        pair_warnings = [warning for file in pair_files for warning in _check_against_ratings(file, part)]
        pair_warnings += get_coverage_warnings(metrics, part.items)
        warnings += [f"{pair}: {warning}" if len(parts) > 1 else warning for warning in pair_warnings]
        frames.append(metrics.with_columns(pair=pl.lit(pair)) if len(parts) > 1 else metrics)
    return replace(ratings, metrics=pl.concat(frames, how="diagonal"), warnings=tuple(warnings))


def check_pairs(files: Sequence[MetricFile], pairs: Sequence[str]) -> None:
    """Raise InputError unless each of `files` matches one of the rated language `pairs` ("" if unknown)."""
    for file in files:
        if "pair" not in file.keys.columns and len(pairs) > 1:
            raise InputError(
                Message(
                    f"The ratings have the language pairs {format_truncated_list(pairs)}, but {file.name} "
                    "has no 'pair' column. Add one, or analyse one pair ",
                    Setting("pair", pairs[0], "with"),
                    ".",
                )
            )
        if all(select_pair(file, pair or None) is None for pair in pairs):
            raise InputError(
                f"{file.name} has scores for "
                f"{format_truncated_list(file.keys['pair'].unique(maintain_order=True))}, but the rated "
                f"language pair is {format_truncated_list(pairs)}. Give the file for that pair."
            )


def align_files(
    files: Sequence[MetricFile],
    items: pl.DataFrame,
    pair: str | None,
    *,
    is_complete: bool = False,
    system_files: Mapping[str, str] = _NO_SYSTEM_FILES,
) -> list[MetricFile]:
    """Align the `files` that have scores for `pair` with `items`. See `align_file` for the options."""
    if any(items[name].has_nulls() for name in _KEYS):
        raise InputError(
            "Metric scores are matched by system and segment, and some rated items lack one of these ids. "
            "Add both columns, or put the scores in a column 'metric' of the same table."
        )
    if items["metric"].count() and (clashes := [f.name for f in files if "metric" in f.scores.columns]):
        raise InputError(f"The items already have a column 'metric'. Rename the metric in {clashes[0]}.")
    return [
        align_file(pair_file, items, is_complete=is_complete, system_files=system_files)
        for file in files
        if (pair_file := select_pair(file, pair)) is not None
    ]


def merge_files(files: Sequence[MetricFile], existing: pl.DataFrame | None = None) -> pl.DataFrame:
    """Combine aligned `files` and `existing` scores into the layout of `Ratings.metrics`.

    A metric may be spread over several rows and files. Two different scores for one item are an error.
    """
    metrics = pl.DataFrame(schema=METRIC_KEYS) if existing is None else existing
    for file in files:
        metrics = pl.concat([metrics, _get_score_frame(file)], how="diagonal")
        if not metrics.select(pl.struct(_KEYS).is_duplicated().any()).item():
            continue
        groups, scores = metrics.group_by(_KEYS, maintain_order=True), pl.exclude(_KEYS)
        conflicts = groups.agg(scores.min() != scores.max())
        for name in file.scores.columns:
            if conflicts[name].any():
                system, segment = conflicts.filter(name).select(_KEYS).row(0)
                raise InputError(
                    f"{file.name}: the metric {name!r} has two different scores for segment {segment!r} of "
                    f"the system {system!r}. Give one score for each item, and each metric its own name."
                )
        metrics = groups.agg(scores.max())
    return metrics


def _get_score_frame(file: MetricFile) -> pl.DataFrame:
    return file.keys.select(_KEYS).hstack(file.scores)


def get_coverage_warnings(metrics: pl.DataFrame, items: pl.DataFrame) -> list[str]:
    """Return warnings about the `items` that have no score in `metrics`, grouping metrics with equal
    coverage.
    """
    matched = items.select(_KEYS).join(metrics, on=_KEYS, how="left", maintain_order="left")
    names_by_gap: dict[str, list[str]] = {}
    for name in matched.drop(_KEYS).columns:
        if missing_count := matched[name].null_count():
            systems = matched.filter(pl.col(name).is_null().all().over("system"))["system"]
            gap = f"{missing_count:,} of {matched.height:,} items"
            if len(systems):
                gap += f", including all of {format_truncated_list(systems.unique(maintain_order=True))}"
            names_by_gap.setdefault(gap, []).append(name)
    return [
        f"There is no score of {format_truncated_list(names)} for {gap}."
        for gap, names in names_by_gap.items()
    ]


def _check_against_ratings(file: MetricFile, ratings: Ratings) -> list[str]:
    """Return the warnings of `file`, plus one if its scores are uncorrelated with `ratings` or off by one
    segment.
    """
    means = (
        ratings.select_scored_rows(next(iter(ratings.scales))).group_by("output").agg(pl.col("score").mean())
    )
    human = ratings.items.join(means, on="output", maintain_order="left").select(*_KEYS, "score")
    offset = find_segment_offset(human.unique(_KEYS, keep="first", maintain_order=True), merge_files([file]))
    if offset is None:
        file = file.add_warning(
            "no metric correlates with the ratings. Check that the file is for this test set and language "
            "pair, and that it numbers the segments in the same way."
        )
    elif offset:
        neighbor, low_side = ("next", "this file") if offset > 0 else ("previous", "the ratings")
        file = file.add_warning(
            f"its scores correlate better with the ratings of the {neighbor} segment, so they save few "
            f"ratings. The segments of {low_side} appear to be counted from 0: add 1 to those ids."
        )
    return list(file.warnings)
