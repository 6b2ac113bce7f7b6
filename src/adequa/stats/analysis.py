"""The full analysis of ratings: item and system scores, raters, agreement and the comparison with gold."""

import json
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, field, fields, replace
from functools import cached_property
from typing import Any

import polars as pl

from adequa.errors import InputError, Message
from adequa.progress import report_progress
from adequa.stats import model, wmt
from adequa.stats.aggregate import average_rater_scores
from adequa.stats.agreement import Agreement, measure_agreement
from adequa.stats.allocation import is_settled
from adequa.stats.annotations import count_errors, summarize_editing_effort
from adequa.stats.cells import get_cells, get_layout
from adequa.stats.contrast import Contrast, contrast_systems
from adequa.stats.covariates import drop_covariates
from adequa.stats.estimate import METRIC_USE_SCHEMA, MetricUse
from adequa.stats.gold import GoldComparison, check_gold, compare_with_gold, match_gold
from adequa.stats.groups import GROUP_SCHEMA, find_column, score_groups
from adequa.stats.methods import RELATIVE_METHODS, Fit, fit_criteria, select_first_raters
from adequa.stats.metric_agreement import measure_metric_agreement
from adequa.stats.metric_correlation import MetricComparison, compare_with_metric
from adequa.stats.premarks import collect_premark_warnings
from adequa.stats.quality_control import collect_rater_test_warnings, exclude_failed_raters, run_rater_test
from adequa.stats.rankings import compute_win_shares, is_ranking, measure_rank_agreement, negate_ranks
from adequa.stats.ratings import Ratings, Scale
from adequa.stats.reliability import find_no_signal_warning
from adequa.stats.scorecard import Scorecards, compute_scorecards, is_mqm
from adequa.stats.strict_json import to_strict_json
from adequa.stats.withdrawal import hide_withdrawn_systems
from adequa.version import __version__

SIMULATED_WARNING = "These ratings are simulated. They say nothing about real translations."
MAX_LISTED_PAIRS = 1000


@dataclass(frozen=True)
class CriterionResult:
    """The result for one criterion of one language pair.

    `scale` is that of the scores, which under "wmt" and "pairwise" is not the raters'. `items` has item,
    system, segment, score, low, high, n and settled, with a null score while unrated. An item is settled
    once the half-width of its interval is at most `target`. `gold` has item, output and gold for the
    items that the result was judged on.
    """

    criterion: str
    method: str
    scale: Scale
    target: float
    items: pl.DataFrame
    systems: pl.DataFrame
    raters: pl.DataFrame
    agreement: Agreement
    versus_gold: GoldComparison | None
    no_signal: str | None
    rater_test: pl.DataFrame = field(repr=False)
    gold: pl.DataFrame = field(repr=False)
    ratings: Ratings = field(repr=False)
    fit: Fit = field(repr=False)
    groups: pl.DataFrame = field(default_factory=GROUP_SCHEMA.to_frame, repr=False)
    comparison: Contrast | None = field(default=None, repr=False)
    scorecards: Scorecards | None = field(default=None, repr=False)

    @property
    def p_values(self) -> pl.DataFrame:
        return self.fit.p_values

    @property
    def system_pairs(self) -> pl.DataFrame:
        return self.fit.estimate.pairs

    @property
    def metric_use(self) -> MetricUse | None:
        diagnostics = self.fit.estimate.diagnostics
        return diagnostics.metrics if diagnostics else None

    @property
    def metrics(self) -> pl.DataFrame:
        return self.metric_use.table if self.metric_use else METRIC_USE_SCHEMA.to_frame()

    @cached_property
    def unselected(self) -> pl.DataFrame:
        """The per-rater scores, without those that were requested because of earlier scores."""
        return average_rater_scores(self._first_raters, self.criterion)

    @cached_property
    def errors(self) -> pl.DataFrame:
        return count_errors(self._first_raters, self.criterion)

    @cached_property
    def effort(self) -> pl.DataFrame:
        return summarize_editing_effort(self._first_raters, self.criterion)

    @cached_property
    def _first_raters(self) -> Ratings:
        return select_first_raters(self.ratings, self.criterion)

    @cached_property
    def metric_agreement(self) -> pl.DataFrame:
        return measure_metric_agreement(self._first_raters, self.criterion)

    @cached_property
    def versus_metric(self) -> MetricComparison | None:
        items, estimate = self.ratings.items, self.fit.estimate
        if not items["metric"].count():
            return None
        if self.method == "model":  # it uses the metric, which would inflate the correlation
            without_metrics = replace(drop_covariates(self.ratings), scales={self.criterion: self.scale})
            estimate = model.fit_rater_model(without_metrics)[self.criterion]
        return compare_with_metric(items, estimate.outputs, estimate.systems)


@dataclass(frozen=True)
class Analysis:
    """Results by criterion. With several language pairs a key reads "en-de/score", and `pairs` lists them.

    `by` is the column behind each criterion's `groups`. `used` is set by a replay: the data rows it selected.
    """

    criteria: dict[str, CriterionResult]
    method: str
    warnings: tuple[str, ...]
    signature: str
    ratings: Ratings = field(repr=False)
    pairs: dict[str, list[str]] = field(default_factory=dict)
    by: str | None = None
    used: tuple[int, ...] | None = field(default=None, repr=False)

    @property
    def simulated(self) -> bool:
        return self.ratings.simulated

    def to_json(self) -> str:
        """Return the result as strict JSON, in which a missing number is null."""
        return to_strict_json(self.to_json_document())

    def to_json_document(self) -> dict[str, object]:
        document: dict[str, object] = {
            "criteria": {name: _serialize_result(result) for name, result in self.criteria.items()},
            "pairs": self.pairs,
            "method": self.method,
            "by": self.by,
            "simulated": self.simulated,
            "warnings": self.warnings,
            "signature": self.signature,
        }
        return document if self.used is None else document | {"used": self.used}

    def to_dict(self) -> dict[str, Any]:
        return dict(json.loads(self.to_json()))


def analyze(
    ratings: Ratings,
    parts: Mapping[str, Ratings] | None = None,
    *,
    method: str | None = None,
    gold: pl.DataFrame | None = None,
    drop_failed: bool = False,
    by: str | None = None,
    compare: tuple[str, str] | None = None,
    cluster_by: str | None = None,
) -> Analysis:
    """Return the analysis of each criterion in each of `parts`, the language pairs of `ratings`.

    If `method` is None, each criterion uses its default. `gold` (GOLD_SCHEMA) only evaluates the result and
    is never fitted. `by` names a column to group by, and `compare` two systems to contrast. With `cluster_by`
    "segment", gaps are tested over segments alone, for these raters and documents. With "document", they
    generalize to other documents. Raises InputError for an invalid argument.
    """
    if cluster_by not in (None, "segment", "document"):
        raise InputError(f"`cluster_by` must be 'segment', 'document' or unset, not {cluster_by!r}.")
    parts = {
        pair: replace(hide_withdrawn_systems(negate_ranks(part)), cluster_by=cluster_by)
        for pair, part in (parts or {"": ratings}).items()
    }
    source_warnings = collect_input_warnings(parts, gold)
    by = None if by is None else find_column(ratings, by)
    criteria: dict[str, CriterionResult] = {}
    pairs: dict[str, list[str]] = {}
    for pair, part in parts.items():
        for result in _analyze_part(part, method, gold, drop_failed):
            key = format_result_key(parts, pair, result.criterion)
            criteria[key] = (
                replace(result, groups=score_groups(result.fit, result.criterion, by)) if by else result
            )
            if len(parts) > 1:
                pairs.setdefault(pair, []).append(key)
    if compare:
        criteria |= _add_contrasts(criteria, *compare)

    def prefix_warning(key: str, warning: str) -> str:
        return Message(f"{key}: ", warning) if len(criteria) > 1 else warning

    warnings = [prefix_warning(key, result.no_signal) for key, result in criteria.items() if result.no_signal]
    if ratings.simulated:
        warnings.append(SIMULATED_WARNING)
    warnings += collect_premark_warnings(ratings)
    for key, result in criteria.items():
        test_warnings = collect_rater_test_warnings(result.rater_test, dropped=drop_failed)
        warnings += [
            prefix_warning(key, entry)
            for entry in (*result.fit.estimate.warnings, *test_warnings, *_collect_gold_warnings(result))
        ]
    methods = {result.criterion: result.method for result in criteria.values()}
    method_label = ",".join(f"{name}={entry}" for name, entry in methods.items())
    method_label = method_label if len(set(methods.values())) != 1 else next(iter(methods.values()))
    settings = {"method": method_label, "failed-raters": drop_failed and "dropped", "cluster-by": cluster_by}
    result_signature = format_signature(ratings, **{name: value for name, value in settings.items() if value})
    return Analysis(
        criteria,
        method_label,
        tuple(dict.fromkeys([*warnings, *source_warnings])),
        result_signature,
        ratings,
        pairs,
        by,
    )


def collect_input_warnings(parts: Mapping[str, Ratings], gold: pl.DataFrame | None) -> list[str]:
    """Return the warnings of `parts` and of `check_gold`, which raises InputError for unusable `gold`."""
    warnings = [warning for part in parts.values() for warning in part.warnings]
    return warnings if gold is None else warnings + check_gold(parts.values(), gold)


def format_result_key(parts: Mapping[str, Ratings], pair: str, criterion: str) -> str:
    return f"{pair}/{criterion}" if len(parts) > 1 else criterion


def format_signature(ratings: Ratings, **settings: object) -> str:
    """Return the version and every setting that a result depends on, as "name:value|name:value"."""
    design = ratings.design
    scales = ",".join(f"{name}={scale.low:g}..{scale.high:g}" for name, scale in ratings.scales.items())
    entries = {
        "adequa": __version__,
        **settings,
        "scale": scales,
        "sample": f"adaptive-{design.aim}"
        if design.adaptive
        else "fixed" + "-unfinished" * design.unfinished,
        "precision": design.precision,
    }
    if design.horizon:
        entries["stages"] = len(design.stages)
    if design.pass_rule:
        entries["pass-threshold"] = design.pass_rule.threshold
    if design.withdrawn:
        entries["withdrawn"] = len(design.withdrawn)
    if "imported" in ratings.rows.columns and ratings.rows["imported"].count():
        entries["imported"] = ratings.rows.drop_nulls("imported")["row"].n_unique()
    if ratings.simulated:
        entries["raters"] = "simulated"
    return "|".join(f"{name}:{value}" for name, value in entries.items())


def _analyze_part(
    ratings: Ratings, method: str | None, gold: pl.DataFrame | None, drop_failed: bool
) -> list[CriterionResult]:
    report_progress("Scoring the items")
    rater_tests = {name: run_rater_test(ratings, name) for name in ratings.scales}
    ratings = exclude_failed_raters(ratings, rater_tests) if drop_failed else ratings
    for name in ratings.scales:  # fill the cell cache before both threads below read it
        get_cells(compute_win_shares(ratings, name) if is_ranking(name) else ratings, name)

    def check_agreement(name: str) -> tuple[Agreement, str | None]:
        if is_ranking(name):
            return measure_rank_agreement(ratings, name), find_no_signal_warning(
                compute_win_shares(ratings, name), name
            )
        return measure_agreement(ratings, name), find_no_signal_warning(ratings, name)

    # A fit uses one core, so the checks that do not depend on it run in a second thread.
    with ThreadPoolExecutor(1) as executor:
        checks = executor.map(check_agreement, ratings.scales)
        fits = fit_criteria(ratings, method)
    results, rule = [], ratings.design.pass_rule
    for (name, fit), (agreement, no_signal) in zip(fits.items(), checks, strict=True):
        matched_gold = match_gold(ratings, name, gold)
        gold_comparison = compare_with_gold(fit.estimate.outputs, matched_gold, fit.scale)
        typical_range = wmt.TYPICAL_Z_RANGE if fit.method == "wmt" else fit.scale
        result = CriterionResult(
            criterion=name,
            method=fit.method,
            scale=fit.scale,
            target=ratings.design.precision * typical_range.span,
            items=_build_item_table(
                ratings, fit.estimate.outputs, typical_range, has_signal=no_signal is None
            ),
            systems=fit.estimate.systems,
            raters=fit.estimate.raters,
            agreement=agreement,
            versus_gold=replace(gold_comparison, same_scale=False)
            if gold_comparison and fit.method in RELATIVE_METHODS
            else gold_comparison,
            no_signal=no_signal,
            rater_test=rater_tests[name],
            gold=matched_gold,
            ratings=ratings,
            fit=fit,
            scorecards=compute_scorecards(ratings, name, rule) if rule and is_mqm(name) else None,
        )
        results.append(result)
    return results


def _add_contrasts(
    criteria: Mapping[str, CriterionResult], first: str, second: str
) -> dict[str, CriterionResult]:
    """Return the results with both systems, each with its `comparison`. Raises InputError if none has."""
    matching_results = {
        key: candidate
        for key, candidate in criteria.items()
        if {first, second} <= set(candidate.systems["system"])
    }
    if not matching_results and {first, second} <= {
        name for candidate in criteria.values() for name in candidate.systems["system"]
    }:
        raise InputError(f"No language pair has both {first!r} and {second!r}, so they cannot be compared.")
    return {
        key: replace(result, comparison=contrast_systems(result, first, second))
        for key, result in (matching_results or criteria).items()
    }


def _build_item_table(
    ratings: Ratings, outputs: pl.DataFrame, scale: Scale, *, has_signal: bool
) -> pl.DataFrame:
    # Without signal, intervals are narrow only because every item is shrunk to the mean.
    settled = is_settled(pl.col("low"), pl.col("high"), scale, ratings.design) & has_signal
    return (
        ratings.items.select("item", "system", "segment")
        .hstack(outputs.drop("output")[get_layout(ratings.items).output])
        .with_columns(settled=settled)
    )


def _collect_gold_warnings(result: CriterionResult) -> list[str]:
    comparison = result.versus_gold
    if comparison is None:
        return [] if result.gold.is_empty() else ["No item that has gold has been rated yet."]
    warnings = []
    if result.method in RELATIVE_METHODS:
        warnings.append("These scores are not on the raters' scale, so only r compares them with the gold.")
    elif not comparison.same_scale:
        low, high = result.gold.select(low=pl.min("gold"), high=pl.max("gold")).row(0)
        warnings.append(
            f"The gold runs from {low:zg} to {high:zg} and the ratings' scale from {result.scale.low:g} to "
            f"{result.scale.high:g}, so only the correlation r is meaningful, not MAE or VAE."
        )
    if comparison.n < (rated := result.items["score"].count()):
        warnings.append(f"The comparison with gold covers {comparison.n:,} of the {rated:,} rated items.")
    return warnings


def _serialize_result(result: CriterionResult) -> dict[str, object]:
    agreement = {part.name: getattr(result.agreement, part.name) for part in fields(Agreement)}
    diagnostics = result.fit.estimate.diagnostics
    return {
        "method": result.method,
        "scale": asdict(result.scale),
        "items": result.items,
        "systems": result.systems,
        "system_pairs": result.fit.estimate.pairs.head(MAX_LISTED_PAIRS),
        "variance_components": diagnostics and diagnostics.components,
        "limited_by": diagnostics and diagnostics.limited_by,
        "metrics": diagnostics and diagnostics.metrics and vars(diagnostics.metrics),
        "metric_agreement": result.metric_agreement,
        "raters": result.raters,
        "agreement": agreement | {"rater_pairs": result.agreement.rater_pairs.head(MAX_LISTED_PAIRS)},
        "versus_gold": asdict(result.versus_gold) if result.versus_gold else None,
        "versus_metric": asdict(result.versus_metric) if result.versus_metric else None,
        "rater_test": result.rater_test,
        "p_values": result.p_values,
        "errors": result.errors,
        "effort": result.effort,
        "groups": result.groups,
        "comparison": vars(result.comparison) if result.comparison else None,
        **(
            {"scorecards": cards.systems, "file_scorecards": cards.files}
            if (cards := result.scorecards)
            else {}
        ),
    }
