"""Determines whether high or low scores are better, from the caller's option, the header or the data."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from enum import Enum

import polars as pl

from adequa.errors import InputError, Message, Setting
from adequa.formats.ratings.criteria import KNOWN_SCORE_WORDS, SCORE_WORDS
from adequa.formats.tables.columns import split_header_words
from adequa.formats.tables.mapping import check_direction_known
from adequa.formats.tables.reader import Table
from adequa.stats.rankings import is_ranking
from adequa.stats.ratings import Ratings, Scale


class Direction(Enum):
    """The score direction that a header implies: whether higher or lower values are better."""

    HIGHER = "higher"
    LOWER = "lower"
    AMBIGUOUS = "open"  # a measure that is reported both ways, such as MQM
    UNSTATED = "unstated"  # no known word


_LOWER_WORDS = frozenset(
    "rank ranks ranking error errors mistake mistakes penalty penalties edit edits distance ter hter wer "  # noqa: SIM905
    "cer faults deductions violations fehler erreurs errores errori".split()
)
_OPEN_WORDS = frozenset(
    "mqm severity effort difficulty omission omissions hallucination hallucinations mistranslations issues "  # noqa: SIM905
    "problems defects corrections loss".split()
)
# These may follow a measure without changing its direction, as in "error count".
_UNIT_WORDS = frozenset({"count", "rate", "total", "points", "value", "mean", "avg", "percent"})
_NEGATIONS = frozenset({"no", "not", "without", "minus", "neg", "negative", "inverse"})
_STATED = re.compile(
    r"(?i)\b(?:(?P<lower>lower|smaller|fewer|[01])|higher|larger|\d+)\s*(?:=|is|:)\s*be(?:tter|st)"
)
_UNUSUAL_MAXIMA = {*range(2, 31)} - {5, 6, 10}
_MIN_RANKED_GROUPS = 3


def is_measure_header(header: str) -> bool:
    """Return whether `header` names a measure that may be lower-is-better, such as "errors" or "MQM"."""
    return not (_LOWER_WORDS | _OPEN_WORDS).isdisjoint(split_header_words(header))


def parse_direction(header: str) -> Direction:
    """Return the direction that `header` states, by a remark such as "(1 = best)" or by its words."""
    if stated := _STATED.search(header):
        return Direction.LOWER if stated["lower"] else Direction.HIGHER
    parts = [word for word in split_header_words(header) if word not in _UNIT_WORDS and not word.isdigit()]
    if not is_measure_header(header):
        return Direction.HIGHER if header and KNOWN_SCORE_WORDS.issuperset(parts) else Direction.UNSTATED
    measure = [word for word in parts if word not in SCORE_WORDS]
    # An "error score" or "rank score" is as often 100 minus the errors, or points for a rank.
    is_rescored = measure != parts and measure[-1].startswith(("error", "mistake", "rank"))
    is_lower = measure[-1] in _LOWER_WORDS and _NEGATIONS.isdisjoint(parts) and not is_rescored
    return Direction.LOWER if is_lower else Direction.AMBIGUOUS


def find_lower_is_better(
    table: Table,
    scores: Mapping[str, pl.Series],
    labels: Mapping[str, str],
    screens: pl.DataFrame,
    lower_is_better: bool | None,
) -> tuple[list[str], list[str]]:
    """Return the criteria for which lower scores are better, and warnings about the directions that were
    assumed.

    `labels` maps each criterion to the header text that describes it. Rows with equal `screens` are one
    rater's scores for one segment. `lower_is_better` applies to the criteria with an ambiguous header; if
    there are none, to those with an unknown header; if there are none, to all criteria, unless their headers
    disagree. Raises MappingError if a direction remains ambiguous.
    """
    directions = {name: _check_direction(labels[name], each, screens) for name, each in scores.items()}
    present = set(directions.values())
    unresolved = [each for each in (Direction.AMBIGUOUS, Direction.UNSTATED) if each in present]
    overridden = {*unresolved[:1]} or (present if len(present) == 1 else set())
    lower_criteria = []
    warnings: list[str] = []
    for name, direction in directions.items():
        label = labels[name]
        if direction is Direction.AMBIGUOUS or (lower_is_better is not None and direction in overridden):
            is_lower = check_direction_known(table, label, lower_is_better)
        else:
            is_lower = direction is Direction.LOWER
            if direction is Direction.UNSTATED and label:
                warnings.append(
                    Message(
                        f"{table.name}: higher is taken as better for {label!r}. If not, use ",
                        Setting("lower_is_better", True),
                        ".",
                    )
                )
        if is_lower:
            lower_criteria.append(name)
            warnings.append(
                f"{table.name}: lower is better for {label or name!r}, so its scores are negated. "
                "The highest result is the best."
            )
    return lower_criteria, warnings


def orient_scores(ratings: Ratings, lower: Sequence[str]) -> Ratings:
    """Negate the scores, scales and gold of the criteria in `lower`, so that higher is better throughout."""
    rows, gold, scales = ratings.rows, ratings.known, dict(ratings.scales)
    score = pl.col("score")
    negated = pl.when(score != 0).then(-score).otherwise(score)  # -0.0 would be printed with its sign
    for name, scale in ratings.scales.items():
        is_criterion = pl.col("criterion") == name
        if name in lower:
            if len(scales) > 1:  # gold for every criterion no longer has one value
                shared_gold = gold.filter(pl.col("criterion").is_null()).with_columns(criterion=pl.lit(name))
                gold = pl.concat([gold, shared_gold])
            rows = rows.with_columns(score=pl.when(is_criterion).then(negated).otherwise(score))
            gold = gold.with_columns(
                score=pl.when(is_criterion | (len(scales) == 1)).then(negated).otherwise(score)
            )
            scales[name] = Scale(0 - scale.high, 0 - scale.low, scale.step)
        elif is_ranking(name) and scale.high > 0:  # the analysis reads positive ranks from 1 as the best
            rows = rows.with_columns(
                score=pl.when(is_criterion).then(score - scale.high - 1).otherwise(score)
            )
            scales[name] = Scale(scale.low - scale.high - 1, -1.0, scale.step)
    return replace(ratings, rows=rows, known=gold, scales=scales, negated=tuple(lower))


def is_gold_lower_better(
    table: Table, label: str, gold: pl.Series, criterion: str | None, ratings: Ratings | None
) -> bool:
    """Return whether lower `gold` scores are better, by the header `label` or by a negated scale of
    `ratings`.

    Raises InputError if `label` names a measure that is reported in both directions.
    """
    if not (gold > 0).any():
        return False
    direction = parse_direction(label)
    scales = {name: ratings.scales[name] for name in ratings.negated} if ratings else {}
    scales = {name: scale for name, scale in scales.items() if criterion in (None, name) or name == "score"}
    if direction is Direction.LOWER or any(
        gold.is_between(-each.high, -each.low).all() for each in scales.values()
    ):
        return True
    if direction is Direction.AMBIGUOUS:
        raise InputError(
            f"{table.name}: the header {label!r} does not say whether high or low gold scores are better. "
            "Rename it 'score' if higher is better, or 'penalty' if lower is."
        )
    return False


def _check_direction(label: str, scores: pl.Series, screens: pl.DataFrame) -> Direction:
    direction = parse_direction(label)
    if direction is Direction.HIGHER or ((scores < 0).any() and not (scores > 0).any()):
        return Direction.HIGHER  # scores that are never positive have been negated already
    if direction is Direction.UNSTATED and (_resembles_counts(scores) or _resembles_ranks(scores, screens)):
        return Direction.AMBIGUOUS
    return direction


def _resembles_counts(scores: pl.Series) -> bool:
    """Return whether `scores` look like counts: the minimum is 0, and 0 is the mode or the maximum fits no
    common scale.
    """
    values = scores.drop_nulls()
    if values.min() != 0 or values.n_unique() < 3:
        return False
    return 0.0 in values.mode() or values.max() in _UNUSUAL_MAXIMA


def _resembles_ranks(scores: pl.Series, screens: pl.DataFrame) -> bool:
    """Return whether `scores` look like ranks: in each group of `screens` they range from 1 to at most its
    size.
    """
    if scores.min() != 1:
        return False
    score = pl.col("#score")
    groups = (
        screens.with_columns(scores.alias("#score"))
        .drop_nulls()
        .group_by(screens.columns)
        .agg(size=pl.len(), is_ranked=(score.min() == 1) & (score.max() <= pl.len()))
        .filter(pl.col("size") > 1)
    )
    return groups.height >= _MIN_RANKED_GROUPS and groups["is_ranked"].all()
