"""Parses one file of automatic metric scores: a table, a .seg.score file or the output of comet-score."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import PurePath

import polars as pl

from adequa.errors import InputError
from adequa.formats.external import segment_scores
from adequa.formats.external.comet import read_comet_scores
from adequa.formats.ratings.item_ids import read_language_pairs, require_values
from adequa.formats.ratings.reader import RATING_COLUMNS
from adequa.formats.tables.columns import (
    ITEM_COLUMNS,
    Synonyms,
    format_truncated_list,
    get_known_headers,
    normalize_header,
)
from adequa.formats.tables.reader import UNNAMED, Table, TableSource, load_source, read_table
from adequa.formats.tables.source import DecodedFile, Upload
from adequa.stats.ratings import METRIC_KEYS

_TEXT_COLUMNS = ("source", "translation")
_ROLES: Synonyms = {
    **{name: groups for name, groups in ITEM_COLUMNS.items() if name != "metric"},
    # "judge" is a synonym of the rater in a ratings file, but a usual name for an LLM's score in this one.
    "rater": (" ".join(name for name in RATING_COLUMNS["rater"][0].split() if name != "judge"),),
}
_GENERIC_HEADERS = ("score", "value", "metricscore")
# The row numbers that pandas and R write before the first column.
_INDEX_HEADER = rf"{UNNAMED}1|Unnamed: 0|index|id"


@dataclass(frozen=True)
class MetricFile:
    """The content of one file, before it is aligned with any items.

    `keys` has `system` and `segment`, and may have `pair`, `document`, `source` and `translation`. `scores`
    has the same rows, and one Float64 column for each metric. With `is_positional`, `segment` is a line
    number counted from 1. With `is_comet`, `system` is the path of a translation file.
    """

    name: str
    keys: pl.DataFrame
    scores: pl.DataFrame
    is_positional: bool = False
    is_comet: bool = False
    warnings: tuple[str, ...] = ()

    def filter_rows(self, mask: pl.Series) -> "MetricFile":
        return replace(self, keys=self.keys.filter(mask), scores=self.scores.filter(mask))

    def add_warning(self, message: str) -> "MetricFile":
        return replace(self, warnings=(*self.warnings, f"{self.name}: {message}"))


def read_metric_file(source: TableSource, columns: Mapping[str, str] | None = None) -> MetricFile:
    """Parse `source` into a MetricFile. Raises InputError if it has no segment-level metric scores.

    `columns` is the column mapping of the ratings; entries whose header is absent from `source` are ignored.
    """
    content = load_source(source)
    if isinstance(content, DecodedFile):
        if level := re.search(r"\.(sys|doc|domain)\.score$", content.name):
            raise InputError(
                f"{content.name} has {level[1]}-level scores, but a score for each segment is required. "
                "Give the .seg.score file."
            )
        if (table := read_comet_scores(content)) is not None:
            return replace(_parse_table(table, {}), is_positional=True, is_comet=True)
        if (converted := segment_scores.read_segment_scores(content)) is not None:
            file = replace(_parse_table(converted.table, {}), is_positional=True)
            pair = _get_directory_pair(source)
            return replace(file, keys=file.keys.with_columns(pair=pl.lit(pair))) if pair else file
    shared = {role: header for role, header in (columns or {}).items() if role in _ROLES and header}
    table = read_table(content, get_known_headers(_ROLES, shared))
    present = set(map(normalize_header, table.frame.columns))
    return _parse_table(
        table, {role: header for role, header in shared.items() if normalize_header(header) in present}
    )


def _get_directory_pair(source: TableSource) -> str | None:
    """Return the language pair from an mt-metrics-eval path: metric-scores/SOURCE-TARGET/NAME.seg.score."""
    if isinstance(source, Upload):
        return None
    directory = PurePath(str(source)).parent
    return directory.name if directory.parent.name == "metric-scores" else None


def _parse_table(table: Table, columns: Mapping[str, str]) -> MetricFile:
    roles = table.match_headers(_ROLES, columns)
    if "rater" in roles:
        raise InputError(
            f"{table.name} has the column '{roles['rater']}', so it holds human ratings. A metrics file has "
            "only system, segment and one column for each automatic metric."
        )
    for role in METRIC_KEYS:
        if role not in roles:
            raise InputError(
                f"{table.name} has no '{role}' column. Its columns are: "
                f"{format_truncated_list(header[:40] for header in table.frame.columns)}. A metrics file has "
                "system, segment and one numeric column for each metric."
            )
    keys = pl.DataFrame(
        {"system": table.get_ids(roles["system"]), "segment": table.get_numeric_ids(roles["segment"])}
    )
    for role in METRIC_KEYS:
        require_values(table, keys[role], roles[role])
    optional = {
        "pair": read_language_pairs(table, roles),
        "document": table.get_ids(roles.get("document")),
        **{role: table.get_texts(roles.get(role)) for role in _TEXT_COLUMNS},
    }
    keys = keys.with_columns(
        column.alias(role) for role, column in optional.items() if column is not None and column.count()
    )
    headers = [
        header
        for header in table.visible_headers
        if header not in roles.values() and not re.fullmatch(_INDEX_HEADER, header)
    ]
    scores, skipped = _parse_scores(table, headers)
    file = MetricFile(table.name, keys, scores, warnings=table.warnings)
    return file.add_warning(f"these columns have no numbers and are ignored: {skipped}.") if skipped else file


def _parse_scores(table: Table, headers: list[str]) -> tuple[pl.DataFrame, str]:
    """Return a column for each metric, and the formatted list of the `headers` that hold no number."""
    numeric = [header for header in headers if _is_numeric(table, header)]
    if not numeric:
        raise InputError(
            f"{table.name} has no numeric column besides system and segment. Add one for each metric."
        )
    others = [header for header in headers if header not in numeric]
    scores = pl.DataFrame([table.parse_numbers(header).alias(header) for header in numeric])
    name_header = next(
        (header for header in others if normalize_header(header) in ("metric", "metricname")), None
    )
    if name_header and scores.width == 1:  # the long layout: one row for each item and metric
        names = table.get_ids(name_header)
        require_values(table, names, name_header)
        others.remove(name_header)
        scores = pl.DataFrame(
            scores.to_series().set(names != name, None).alias(name.lstrip("*^"))
            for name in names.unique(maintain_order=True)
        )
    elif scores.width == 1 and normalize_header(numeric[0]) in _GENERIC_HEADERS and "." in table.name:
        name = PurePath(table.name).stem.removesuffix(".seg").lstrip("*^").strip()
        scores.columns = [name or numeric[0]]
    if reserved := {*scores.columns} & {*METRIC_KEYS, "pair"}:
        raise InputError(f"{table.name}: a metric cannot be named {min(reserved)!r}. Rename it.")
    return scores, format_truncated_list(others)


def _is_numeric(table: Table, header: str) -> bool:
    """Return whether a column is mostly numeric, in which case its other cells are reported as errors."""
    numbers, is_invalid = table.try_parse_numbers(header)
    return numbers.count() > 0 and 4 * numbers.count() >= is_invalid.sum()
