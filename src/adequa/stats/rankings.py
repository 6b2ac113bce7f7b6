"""Conversion of ranks to pairwise comparisons.

Rows are comparable only within a *screen*, the outputs that one rater ranked together. Without a `screen`
column, a screen is one rater's scores for one segment.
"""

from dataclasses import replace

import numpy as np
import polars as pl

from adequa.errors import LimitError
from adequa.stats.aggregate import drop_adaptive_scores, find_common_rater_count
from adequa.stats.agreement import Agreement
from adequa.stats.arrays import (
    average_by_group,
    compute_midranks,
    encode_values,
    find_group_minima,
    find_indices,
    join_codes,
    list_pairs_within_groups,
    renumber_codes,
    sort_codes,
    sum_by_group,
)
from adequa.stats.cells import cache_by_frames, get_layout
from adequa.stats.ratings import Ratings, Scale

SHARE_SCALE = Scale(0, 1)
MAX_COMPARISONS = 20_000_000


def is_ranking(criterion: str) -> bool:
    return criterion.lower() == "rank"


def negate_ranks(ratings: Ratings) -> Ratings:
    """Return `ratings` with ranks 1, 2, 3 negated to -1, -2, -3, so that higher is better."""
    for name in filter(is_ranking, ratings.scales):
        is_criterion, scale = pl.col("criterion") == name, ratings.scales[name]
        if (ratings.rows.filter(is_criterion)["score"] > 0).any():
            ratings = replace(
                ratings,
                rows=ratings.rows.with_columns(
                    score=pl.when(is_criterion).then(-pl.col("score")).otherwise("score")
                ),
                scales={**ratings.scales, name: Scale(-scale.high, -scale.low, scale.step)},
                warnings=(*ratings.warnings, "The lowest rank is read as the best."),
            )
    return ratings


def get_screen_rows(ratings: Ratings, criterion: str) -> pl.DataFrame:
    """Return the scored rows, one for each output of each screen, sorted by screen. The result is cached.

    `screen_index`, `segment_index`, `text` and `rater_index` are the codes of the screen, segment, output and
    rater. `line` is the row's index among the scored rows.
    """
    return cache_by_frames(
        lambda: _build_screen_rows(ratings, criterion),
        ratings.rows,
        ratings.items,
        detail=(get_screen_rows, criterion),
    )


def _build_screen_rows(ratings: Ratings, criterion: str) -> pl.DataFrame:
    layout, rows = get_layout(ratings.items), ratings.select_scored_rows(criterion)
    segments = layout.segment if ratings.items["segment"].count() else layout.subset
    width, size = segments.max(initial=0) + 1, len(layout.outputs)
    texts, segments = np.divmod(renumber_codes(layout.output * width + segments)[0], width)
    # One text can be the output of several segments. It is compared on whichever the screen is about.
    line, match = join_codes(find_indices(rows["output"], layout.outputs) + 1, texts + 1, size + 1)
    session = rater = encode_values(rows["rater"])[1]
    for name in [name for name in rows.columns if name.lower() == "screen"][:1]:
        session = renumber_codes((encode_values(rows[name])[1] + 1) * rows.height + rater)[1]
    screen = renumber_codes(session[line] * width + segments[match])[1]
    cell = renumber_codes(screen * size + texts[match])[1]
    first = find_group_minima(cell, np.arange(len(cell)))
    return pl.DataFrame(
        {
            "line": line[first],
            "row": rows["row"].gather(line[first]),
            "score": average_by_group(cell, rows["score"].to_numpy()[line]),
            "rater_index": rater[line[first]],
            "segment_index": segments[match[first]],
            "text": texts[match[first]],
            "screen_index": screen[first],
        }
    )


def compute_win_shares(ratings: Ratings, criterion: str) -> Ratings:
    """Replace each score by the share of its screen's other outputs that it beats, a tie counting half."""

    def compute_shares() -> pl.DataFrame:
        rows = get_screen_rows(ratings, criterion)
        screen = rows["screen_index"].to_numpy()
        tie, _, _, midrank = compute_midranks(screen, rows["score"].to_numpy())
        opponent_count = sum_by_group(screen)[screen] - 1
        share = (midrank[tie] - 0.5)[opponent_count > 0] / opponent_count[opponent_count > 0]
        return ratings.select_scored_rows(criterion)[rows["line"].filter(opponent_count > 0)].with_columns(
            score=share
        )

    rows = cache_by_frames(
        compute_shares, ratings.rows, ratings.items, detail=(compute_win_shares, criterion)
    )
    return replace(ratings, rows=rows, scales={criterion: SHARE_SCALE})


def list_comparisons(rows: pl.DataFrame, by: str) -> pl.DataFrame:
    """Return every pair of rows within a screen, with their `by` values as `first` and `second`.

    `outcome` is 1, 0 or -1 as the first wins, ties or loses. Raises LimitError beyond MAX_COMPARISONS.
    """
    screen, side = rows["screen_index"].to_numpy(), rows[by].to_numpy()
    size = np.bincount(screen)
    if (count := int((size * (size - 1) // 2).sum())) > MAX_COMPARISONS:
        raise LimitError(
            f"The screens hold {count:,} comparisons, and at most {MAX_COMPARISONS:,} can be analysed. "
            "Check that the column 'screen' or 'segment' tells apart what was ranked together."
        )
    order = sort_codes(screen * (side.max(initial=0) + 1) + side)[1]
    left, right = (order[each] for each in list_pairs_within_groups(screen[order]))
    is_distinct, score = side[left] < side[right], rows["score"].to_numpy()
    left, right = left[is_distinct], right[is_distinct]
    return rows.select("screen_index", "rater_index", "segment_index", "row")[left].with_columns(
        first=side[left], second=side[right], outcome=np.sign(score[left] - score[right]).astype(np.int64)
    )


def measure_rank_agreement(ratings: Ratings, criterion: str) -> Agreement:
    """Return WMT's kappa for pairwise orders (Bojar et al. 2015): (P(A) - P(E)) / (1 - P(E)).

    P(A) is how often two raters give two outputs the same order or a tie. P(E) = t² + (1 - t)² / 2, where t
    is the observed share of ties.
    """
    comparisons = list_comparisons(get_screen_rows(ratings, criterion), "text")
    first, second, rater, row, outcome = (
        comparisons[name].cast(pl.Int64).to_numpy()
        for name in ("first", "second", "rater_index", "row", "outcome")
    )
    unit = renumber_codes(first * ratings.items.height + second)[1]
    # Only a rater's first comparison of a pair counts.
    width = rater.max(initial=0) + 1
    keys, judgment_index = renumber_codes(unit * width + rater)
    row, outcome = np.divmod(find_group_minima(judgment_index, 3 * row + outcome + 1), 3)
    judgments = pl.DataFrame({"unit": keys // width, "row": row, "outcome": outcome - 1})
    if ratings.design.adaptive and find_common_rater_count(judgments) < 2:
        note = "Agreement is not given: the scheduler chose which pairs a second rater saw, which biases it."
        return Agreement("nominal", note=note)
    judgments = drop_adaptive_scores(judgments, ratings.design)
    unit, outcome = judgments["unit"].to_numpy(), judgments["outcome"].to_numpy()
    outcome_counts, judgment_counts = sum_by_group(3 * unit + outcome + 1), sum_by_group(unit)
    agreeing, comparable = (float((count * (count - 1)).sum()) for count in (outcome_counts, judgment_counts))
    if not comparable:
        return Agreement("nominal", note="No two raters compared the same pair, so agreement is unknown.")
    tie_share = float((outcome == 0).mean())
    expected, observed = tie_share**2 + (1 - tie_share) ** 2 / 2, agreeing / comparable
    return Agreement(
        "nominal",
        items=int((judgment_counts > 1).sum()),
        kappa=(observed - expected) / (1 - expected) if expected < 1 else None,
        note=f"Two raters order a pair of translations alike {observed:.0%} of the time, "
        f"and would by chance {expected:.0%}.",
    )
