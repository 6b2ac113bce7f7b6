"""The public functions for ratings, which take a path or a Polars or pandas frame."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import cast, get_args

import polars as pl

from adequa.errors import InputError
from adequa.formats.metrics.reader import attach_metrics
from adequa.formats.ratings.checks import has_unknown_raters
from adequa.formats.ratings.documents import attach_documents
from adequa.formats.ratings.reader import read_gold, read_ratings, select_pair_ratings, split_pairs
from adequa.formats.ratings.scales import infer_scale
from adequa.formats.tables.columns import normalize_header
from adequa.formats.tables.reader import TableSource, read_table
from adequa.formats.tables.source import Source, apply_encoding_argument
from adequa.library.pandas_frames import convert_series_to_frame, normalize_pandas_ratings
from adequa.library.rating_results import CurveResult, Result, wrap_analysis
from adequa.stats import replay as scheduler
from adequa.stats.agreement import Agreement
from adequa.stats.analysis import analyze as analyze_ratings
from adequa.stats.curve import compute_curves
from adequa.stats.methods import select_method
from adequa.stats.ratings import Aim, Ratings, Scale
from adequa.stats.scorecard import apply_pass_threshold

REPLAY_AGREEMENT_NOTE = (
    "Agreement is not given: a replay prefers raters who agree and items that are disputed, which would "
    "bias it. Analyse the whole file for it."
)
GOLD_COLUMNS = ("item", "system", "segment", "document", "criterion", "score")


@apply_encoding_argument
def analyze(
    ratings: TableSource | Sequence[TableSource],
    *,
    gold: TableSource | None = None,
    metrics: TableSource | Sequence[TableSource] | None = None,
    documents: Source | None = None,
    method: str | None = None,
    pass_threshold: float | None = None,
    drop_failed: bool = False,
    by: str | None = None,
    compare: tuple[str, str] | None = None,
    cluster_by: str | None = None,
    columns: Mapping[str, str] | None = None,
    scale: tuple[float, float] | None = None,
    criteria: Sequence[str] | None = None,
    lower_is_better: bool | None = None,
    pair: str | None = None,
    encoding: str | None = None,
) -> Result:
    """Score items and systems with 95% intervals, and describe the raters and their agreement.

    >>> result = adequa.analyze(frame, columns={"rater": "who", "system": "engine"})
    >>> result.systems.to_pandas()  # needs pyarrow, from the extra `pandas`

    ratings: A path, or a pandas or Polars frame, with `rater`, `score`, and `item` or `system` and `segment`.
        Usual synonyms, an index, a score column for each criterion, and a pandas pivot work too.
        A list of paths or frames is read as one table.
    gold: Expert scores (`item`, `score`), used only to evaluate the result.
    metrics: Automatic scores for the whole test set, which narrow the intervals: a path or a frame with
        `system`, `segment` and a numeric column for each metric; a .seg.score file; the output of
        comet-score; or a list of those.
    documents: WMT's .docs file, with the domain and the document of each segment.
    method: "model", "mean", "median", "mode", "hybrid", "wmt", "wmt24", "mqm" or "pairwise". By default MQM
        and ranks use their own, and others the model, which corrects for each rater's bias, scale and noise.
    pass_threshold: The lowest passing MQM score, out of 100. The verdicts are in `scorecards`.
    drop_failed: Exclude raters who fail the test on degraded translations.
    by: A column to group by. The results per group are in `groups`.
    compare: Two systems to compare segment by segment in the report.
    cluster_by: "segment" tests the gaps over segments alone, as papers do. The result then holds only for
        these raters and documents, and with "document" only for these raters. By default both are samples.
    columns: A mapping from adequa's column names to the table's.
    scale: The lowest and the highest score allowed. By default it is inferred from the scores.
    criteria: The score columns, or values of `criterion`, to analyse.
    lower_is_better: Whether the lowest score is the best, as for error counts. Such scores are negated. By
        default it is inferred from the header.
    pair: The one language pair to analyse, such as "en-de".
    encoding: The encoding of text files, such as "cp1251". By default it is detected.

    Returns a Result. Raises InputError for invalid input.
    """
    table = _add_metrics(
        select_pair_ratings(_load_ratings(ratings, columns, scale, criteria, lower_is_better), pair),
        metrics,
        columns,
    )
    table = apply_pass_threshold(attach_documents(table, documents) if documents else table, pass_threshold)
    is_modelled = all(select_method(name, None) == "model" for name in table.scales)
    if method is None and is_modelled and has_unknown_raters(table.rows["rater"]):
        method = "mean"
    analysis = analyze_ratings(
        table,
        split_pairs(table),
        method=method,
        gold=_load_gold(gold, columns, table),
        drop_failed=drop_failed,
        by=by,
        cluster_by=cluster_by,
        compare=compare,
    )
    signature = f"{analysis.signature}|pair:{table.items['pair'][0]}" if pair else analysis.signature
    return wrap_analysis(replace(analysis, signature=signature))


@apply_encoding_argument
def curve(
    ratings: TableSource | Sequence[TableSource],
    *,
    gold: TableSource | None = None,
    seed: int = 0,
    columns: Mapping[str, str] | None = None,
    scale: tuple[float, float] | None = None,
    criteria: Sequence[str] | None = None,
    lower_is_better: bool | None = None,
    pair: str | None = None,
    encoding: str | None = None,
) -> CurveResult:
    """Estimate each simple aggregation method's error by number of raters, against gold or held-out raters.

    The same `seed` gives the same samples. The other arguments are those of `analyze`. Returns a CurveResult.
    """
    _require_at_least("seed", seed, 0)
    table = select_pair_ratings(_load_ratings(ratings, columns, scale, criteria, lower_is_better), pair)
    return CurveResult(
        **vars(compute_curves(table, split_pairs(table), gold=_load_gold(gold, columns, table), seed=seed))
    )


@apply_encoding_argument
def replay(
    ratings: TableSource | Sequence[TableSource],
    *,
    budget: int,
    seed: int = 0,
    aim: Aim = "items",
    gold: TableSource | None = None,
    metrics: TableSource | Sequence[TableSource] | None = None,
    columns: Mapping[str, str] | None = None,
    scale: tuple[float, float] | None = None,
    criteria: Sequence[str] | None = None,
    lower_is_better: bool | None = None,
    pair: str | None = None,
    encoding: str | None = None,
) -> Result:
    """Replay adaptive collection: let the scheduler select at most `budget` rows, and return their analysis.

    The result's `used` lists the zero-based indices of the selected rows. Language pairs share the budget in
    proportion to their row counts. `aim` is "items", "ranking" or "best". The other arguments are those of
    `analyze`.
    """
    _require_at_least("budget", budget, 1)
    _require_at_least("seed", seed, 0)
    if aim not in get_args(Aim):
        raise InputError(f"There is no aim {aim!r}. Choose one of: {', '.join(get_args(Aim))}.")
    table = _add_metrics(
        select_pair_ratings(_load_ratings(ratings, columns, scale, criteria, lower_is_better), pair),
        metrics,
        columns,
    )
    gold_scores = _load_gold(gold, columns, table)
    selected, remaining_budget, remaining_rows = {}, budget, table.rows.height
    for pair, pair_ratings in split_pairs(table).items():
        pair_budget = remaining_budget * pair_ratings.rows.height // max(remaining_rows, 1)
        selected[pair] = scheduler.replay_ratings(pair_ratings, pair_budget, seed, aim)
        remaining_budget, remaining_rows = (
            remaining_budget - pair_budget,
            remaining_rows - pair_ratings.rows.height,
        )
    rows = pl.concat(pair_ratings.rows for pair_ratings in selected.values())
    scales = (
        table.scales if scale else {name: _infer_replay_scale(rows, table, name) for name in table.scales}
    )
    selected = {pair: replace(pair_ratings, scales=scales) for pair, pair_ratings in selected.items()}
    combined = replace(table, rows=rows, scales=scales, design=next(iter(selected.values())).design)
    analysis = analyze_ratings(combined, selected, method="model", gold=gold_scores)
    analysis = replace(
        analysis,
        criteria={
            name: replace(result, agreement=Agreement(result.agreement.level, note=REPLAY_AGREEMENT_NOTE))
            for name, result in analysis.criteria.items()
        },
        used=tuple(rows["row"].unique().sort()),
        signature=f"{analysis.signature}|budget:{budget}|seed:{seed}",
    )
    return wrap_analysis(analysis)


def _infer_replay_scale(selected_rows: pl.DataFrame, table: Ratings, criterion: str) -> Scale:
    """Return the scale of `criterion` for a replay.

    A scale that was inferred from all scores in `table` is inferred again from `selected_rows` only.
    """
    all_scores, selected_scores = (
        rows.filter(criterion=criterion)["score"] for rows in (table.rows, selected_rows)
    )
    if selected_scores.is_empty() or table.scales[criterion] != infer_scale(all_scores):
        return table.scales[criterion]
    inferred, scores = infer_scale(selected_scores), selected_scores.to_numpy()
    return replace(
        inferred, low=float(scores.min(initial=inferred.low)), high=float(scores.max(initial=inferred.high))
    )


def _load_ratings(
    source: TableSource | Sequence[TableSource],
    columns: Mapping[str, str] | None,
    scale: tuple[float, float] | None,
    criteria: Sequence[str] | None,
    lower_is_better: bool | None,
) -> Ratings:
    if scale and not scale[0] < scale[1]:
        low, high = scale
        raise InputError(f"A scale runs from its lowest score to its highest, not from {low:g} to {high:g}.")
    criteria = [criteria] if isinstance(criteria, str) else criteria
    sources = source if isinstance(source, list | tuple) else [source]
    normalized = [normalize_pandas_ratings(item, columns or {}, criteria or ()) for item in sources]
    ratings = read_ratings(
        [table for table, _ in normalized],
        columns=columns,
        scale=Scale(*scale) if scale else None,
        criteria=criteria,
        lower_is_better=lower_is_better,
    )
    warnings = (
        *(warning for _, table_warnings in normalized for warning in table_warnings),
        *ratings.warnings,
    )
    return replace(ratings, scales=_infer_steps(ratings) if scale else ratings.scales, warnings=warnings)


def _infer_steps(ratings: Ratings) -> dict[str, Scale]:
    """Return the scales of `ratings`, with step 1 where every score is an integer offset from the minimum.

    The step must be inferred because the `scale` argument gives only the minimum and the maximum.
    """
    return {
        name: replace(scale, step=None if ((scores - scale.low) % 1 != 0).any() else 1.0)
        for name, scale in ratings.scales.items()
        for scores in [ratings.rows.filter(criterion=name)["score"]]
    }


def _add_metrics(
    ratings: Ratings, metrics: TableSource | Sequence[TableSource] | None, columns: Mapping[str, str] | None
) -> Ratings:
    if metrics is None:
        return ratings
    sources = list(metrics) if isinstance(metrics, list | tuple) else [cast(TableSource, metrics)]
    return attach_metrics(ratings, sources, columns) if sources else ratings


def _load_gold(
    source: TableSource | None, columns: Mapping[str, str] | None, ratings: Ratings
) -> pl.DataFrame | None:
    """Return the gold scores in `source`, or None if `source` is None.

    Entries of `columns` whose header is not in the gold table are ignored.
    """
    if source is None:
        return None
    source = convert_series_to_frame(source, {})
    gold_columns = {
        role: column_name
        for role, column_name in (columns or {}).items()
        if role in GOLD_COLUMNS and column_name
    }
    if gold_columns:
        headers = {
            normalize_header(header)
            for header in read_table(source, {*GOLD_COLUMNS, *gold_columns.values()}).frame.columns
        }
        gold_columns = {
            role: column_name
            for role, column_name in gold_columns.items()
            if normalize_header(column_name) in headers
        }
    return read_gold(source, columns=gold_columns, ratings=ratings)


def _require_at_least(name: str, value: int, minimum: int) -> None:
    if value < minimum:
        raise InputError(f"The {name} must be at least {minimum}, not {value}.")
