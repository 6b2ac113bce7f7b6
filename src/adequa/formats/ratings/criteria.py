"""Reads scores by criterion, from one column per criterion or from a score and a criterion column."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import polars as pl

from adequa.errors import InputError, LimitError
from adequa.formats.ratings.item_ids import require_values
from adequa.formats.tables.columns import (
    Synonyms,
    format_truncated_list,
    normalize_header,
    split_header_words,
)
from adequa.formats.tables.reader import Table
from adequa.limits import MAX_CRITERIA

SCORE_COLUMNS: Synonyms = {
    "score": (
        "score rating raw_score human_score human_rating da da_score esa esa_score sqm scores ratings",
        "grade judgment judgement mark",
        "label value",
    ),
    "criterion": ("criteria dimension aspect",),
}
COMMON_CRITERIA = frozenset(
    "adequacy fluency accuracy fidelity faithfulness meaning grammar grammaticality style terminology "  # noqa: SIM905
    "naturalness readability coherence consistency clarity comprehensibility intelligibility quality "
    "overall".split()
)
SCORE_WORDS = frozenset({"score", "scores", "rating", "ratings"})
# The words of the known headers of scores, for all of which higher is better.
KNOWN_SCORE_WORDS = COMMON_CRITERIA | {*" ".join(SCORE_COLUMNS["score"]).replace("_", " ").split()}


@dataclass(frozen=True)
class Scores:
    """Each criterion's scores, with one entry per row of the table and null where the row gives none."""

    by_criterion: dict[str, pl.Series]
    # Boolean mask of the rows with a missing score.
    missing_score_mask: pl.Series


def read_scores(
    table: Table, headers: Mapping[str, str], criterion_header: str | None, criteria: Sequence[str] | None
) -> Scores:
    """Read the scores under `headers`, which maps criteria to headers.

    With a `criterion_header`, that column names each row's criterion, and `criteria` selects among them.
    """
    _check_criterion_count(table, len(headers))
    scores = {name: table.parse_numbers(header) for name, header in headers.items()}
    scores = {name: each for name, each in scores.items() if each.count()}
    if not scores:
        raise InputError(
            f"{table.name} has no scores under {format_truncated_list(headers.values())}. Fill them in first."
        )
    gaps = pl.select(pl.any_horizontal(each.is_null() for each in scores.values())).to_series()
    if criterion_header is None:
        return Scores(scores, gaps)
    [score], criterion = scores.values(), read_criterion_names(table, criterion_header)
    require_values(table.filter(~gaps), criterion.filter(~gaps), criterion_header)
    names = select_criteria(table, criterion.filter(~gaps).unique(maintain_order=True).to_list(), criteria)
    _check_criterion_count(table, len(names))
    return Scores(
        {name: pl.select(pl.when(criterion == name).then(score)).to_series() for name in names}, gaps
    )


def get_criterion_name(header: str) -> str:
    """Return the criterion that a header names: "fluency" for "Fluency score (1-5)"."""
    return " ".join(word for word in split_header_words(header) if word not in SCORE_WORDS) or "score"


def read_criterion_names(table: Table, header: str) -> pl.Series:
    raw_names = table.get_ids(header)
    names = raw_names.drop_nulls().unique()
    return raw_names.replace(names, names.str.normalize("NFKC").str.to_lowercase().str.strip_suffix("."))


def has_criterion_names(column: pl.Series) -> bool:
    """Return whether most distinct values of `column` are in `COMMON_CRITERIA`, regardless of its header."""
    if not any(normalize_header(cell) in COMMON_CRITERIA for cell in column.head(20).drop_nulls()):
        return False
    names = {normalize_header(name) for name in column.drop_nulls().unique().head(MAX_CRITERIA)}
    return len(names & COMMON_CRITERIA) > max(1, len(names) / 2)


def _check_criterion_count(table: Table, count: int) -> None:
    if count > MAX_CRITERIA:
        raise LimitError(
            f"{table.name} has {count:,} criteria; the limit is {MAX_CRITERIA}. Check its columns."
        )


def select_criteria(table: Table, available: Sequence[str], criteria: Sequence[str] | None) -> list[str]:
    by_key = {name.casefold(): name for name in available}
    for name in criteria or ():
        if name.casefold() not in by_key:
            raise InputError(
                f"{table.name} has no criterion '{name}'. It has: {format_truncated_list(available)}."
            )
    return [by_key[name.casefold()] for name in criteria] if criteria else list(available)
