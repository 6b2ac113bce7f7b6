"""Finds the columns of a wide table of scores that are computed from the others, such as each row's mean."""

from collections.abc import Sequence
from itertools import permutations

import numpy as np

from adequa.formats.tables.columns import format_truncated_list, split_header_words
from adequa.stats.arrays import Floats

# The header words that name each statistic. They count only if the cells agree: a rater may be called Max.
_HEADER_WORDS = {
    "count": {"n", "count", "num", "raters"},
    "mean": {"mean", "average", "avg"},
    "sum": {"sum", "total"},
    "minimum": {"min", "minimum"},
    "maximum": {"max", "maximum"},
    "median": {"median", "consensus"},
    "standard deviation": {"sd", "std", "stdev"},
    "variance": {"var", "variance"},
    "standard error": {"se", "sem", "stderr", "error"},
    "range": {"range", "spread"},
    "mode": {"mode", "majority"},
}
# Without such a header, a match counts if the column differs from every other one in this many rows.
_MIN_DISTINCT_ROWS = 15
_SAMPLE_ROWS = 40
_MAX_PAIRED_COLUMNS = 12


def find_summaries(headers: Sequence[str], scores: Floats) -> dict[int, str]:
    """Return the index of each column that equals a statistic of other columns in every row, with its name.

    `scores` has one column for each of `headers`, and NaN where there is no score.
    """
    named_statistics = [
        {name for name, each in _HEADER_WORDS.items() if each & {*split_header_words(header)}}
        for header in headers
    ]
    summaries: dict[int, str] = {}
    # Of a total and its parts, each follows from the others, so named and last columns are tried first.
    order = sorted(range(len(headers)), key=lambda index: (not named_statistics[index], -index))
    while True:
        known_count = len(summaries)
        for index in order:
            others = [each for each in range(len(headers)) if each != index and each not in summaries]
            bases = [others, [each for each in others if not named_statistics[each]]]
            bases += [[each for each in others if (each < index) == side] for side in (True, False)]
            if len(others) < _MAX_PAIRED_COLUMNS:  # beside another summary that is not yet found
                bases += [[each for each in others if each != omitted] for omitted in others]
            if index not in summaries and (
                name := _find_statistic(scores, index, bases, named_statistics[index])
            ):
                summaries[index] = name
        if len(summaries) == known_count:
            return summaries


def describe_summaries(headers: Sequence[str], summaries: dict[int, str]) -> list[str]:
    return [
        f"The column {headers[index]!r} is the {name} of other columns, and was left out."
        for index, name in summaries.items()
    ]


def format_headers(headers: Sequence[object]) -> str:
    """Return `headers` as a comma-separated list. A long one is cut in the middle, as added columns are
    usually last.
    """
    if len(headers) <= 16:
        return format_truncated_list(headers, 16)
    return (
        f"{format_truncated_list(headers[:8])}, {len(headers) - 14:,} more, "
        f"{format_truncated_list(headers[-6:])}"
    )


def _find_statistic(scores: Floats, index: int, bases: list[list[int]], named: set[str]) -> str | None:
    rows = np.flatnonzero(~np.isnan(scores[:, index]))
    column, sample = scores[rows, index], scores[rows[:: max(len(rows) // _SAMPLE_ROWS, 1)]]
    decimals = next((n for n in range(5) if np.allclose(column, column.round(n), 0)), 5)
    # On a short scale, a good rater is always within half a point of the mean.
    is_rounded = decimals > 0 or np.ptp(column if len(rows) else 0) > 10 or "mean" in named
    tolerance = 1e-9 + is_rounded * 0.5 / 10**decimals
    # A difference column is detected by its negative values when the other columns have none.
    is_signed = (column < 0).any() and not (scores[:, bases[0]] < 0).any()
    for first, second in (
        permutations(bases[0], 2) if is_signed and len(bases[0]) < _MAX_PAIRED_COLUMNS else ()
    ):
        if len(rows) > 4 and np.allclose(column, scores[rows, first] - scores[rows, second]):
            return "difference"
    for base in dict.fromkeys(tuple(base) for base in bases if len(base) > 1 and len(rows)):
        if not _match_statistics(sample[:, index], sample[:, base], tolerance, named):
            continue
        cells = scores[rows][:, base]
        gaps = cells - column[:, None]
        is_shifted_copy = (gaps == gaps[0]).all(0).any()
        is_unlike_ratings = (
            (decimals > 0 and not (cells % 1 > 0).any())
            or (len(rows) > 4 and (column > np.fmax.reduce(cells, None)).all())
            or (not is_shifted_copy and (gaps != 0).sum(0).min() >= _MIN_DISTINCT_ROWS)
        )
        for name in _match_statistics(column, cells, tolerance, named):
            if name in named or is_unlike_ratings:
                return name
    return None


def _match_statistics(column: Floats, cells: Floats, tolerance: float, named: set[str]) -> list[str]:
    """Return the names of the row statistics of `cells` that equal `column`, the closest first."""
    ordered, count, total = np.sort(cells, axis=1), (~np.isnan(cells)).sum(1), np.nansum(cells, 1)
    rows = np.arange(len(cells))
    with np.errstate(all="ignore"):
        squares = np.nansum((cells - (total / count)[:, None]) ** 2, 1)
        statistics = [
            ("count", count),
            ("mean", total / count),
            ("sum", total),
            ("minimum", ordered[:, 0]),
            ("maximum", ordered[rows, count - 1]),
            ("median", (ordered[rows, (count - 1) // 2] + ordered[rows, count // 2]) / 2),
            *(("standard deviation", np.sqrt(squares / divisor)) for divisor in (count - 1, count)),
            *(("variance", squares / divisor) for divisor in (count - 1, count)),
            ("standard error", np.sqrt(squares / (count - 1) / count)),
            ("range", ordered[rows, count - 1] - ordered[:, 0]),
        ]
    if "mode" in named:  # only by name, since a good rater often gives a mode
        frequencies = np.stack([(cells == each[:, None]).sum(1) for each in (column, *cells.T)])
        statistics.append(("mode", np.where(frequencies[0] == frequencies.max(0), column, np.nan)))
    errors = [(np.abs(column - values).max(), name) for name, values in statistics]
    return [name for _, name in sorted(each for each in errors if each[0] <= tolerance)]
