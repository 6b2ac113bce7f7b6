"""Renders the self-contained HTML report of a rating study or a ratings file."""

from collections.abc import Callable, Mapping, Sequence

import polars as pl

from adequa.progress import report_progress
from adequa.reports import tables as text
from adequa.reports.charts import MAX_SYSTEMS, MIN_CHART_POINTS
from adequa.reports.formatting import format_heading
from adequa.reports.page import render_page
from adequa.reports.rating import breakdowns, charts, gaps, metric_value
from adequa.reports.rating.charts import draw_systems_chart
from adequa.reports.rating.differences import select_report_differences
from adequa.reports.rating.method_paragraph import build_method_paragraph
from adequa.reports.rating.provisional import build_metric_tables
from adequa.reports.rating.scorecard import build_scorecard_tables
from adequa.reports.rating.summary import describe_agreement, summarize_criterion
from adequa.reports.rating.timing_charts import draw_timing_figures
from adequa.reports.rating.versions import VersionScores, build_version_scores
from adequa.reports.size_limits import take_within_size
from adequa.stats.analysis import SIMULATED_WARNING, Analysis, CriterionResult
from adequa.stats.curve import CriterionCurve, Curves, compute_error_curve
from adequa.stats.gate import list_active_systems
from adequa.stats.methods import RELATIVE_METHODS, WMT_METHODS
from adequa.stats.rankings import is_ranking
from adequa.stats.sampling import has_late_systems

MAX_ROWS = 200
MAX_GROUP_ROWS = 600
# The criteria and language pairs that fit in this many bytes are shown in full. The rest share BRIEF_ROWS.
DETAIL_BYTES = 700_000
BRIEF_ROWS, MAX_BRIEF_SECTIONS = 800, 200
# The computation budget of the report's error curve, which is a fraction of that of `adequa curve`.
CURVE_COMPUTATION_BUDGET = 10_000_000
_RENDER_STAGE = "Drawing the report"

METHODS = {
    "model": "A rater model corrects for each rater's bias, use of the scale and noise. "
    "A score estimates what the pool of raters would say on average.",
    "mean": "An item's score is the mean of its raters' scores.",
    "median": "An item's score is the median of its raters' scores.",
    "mode": "An item's score is the one that its raters gave most often.",
    "hybrid": "An item's score is its raters' mean in the middle half of the scale, else their median.",
    "wmt": "WMT's recipe: each rater's scores become z-scores, and an item's score is their mean.",
    "wmt24": "WMT24's recipe: an item's score is the mean of each rater's latest score.",
    "mqm": "The standard MQM recipe: an item's score is minus the mean of its raters' penalties.",
    "pairwise": "An item's score is the share of its comparisons that it won, a tie being half.",
}
SYSTEM_METHODS = {
    "wmt": "By WMT's recipe, a score is the mean z-score over segments, and Raw the plain mean. A cluster "
    "ends at a system that has as many significant wins as there are systems below it.",
    "wmt24": "By WMT24's recipe, a score is the mean of the domains' means. Ranks and clusters follow "
    "signed-rank tests in each domain, whose combination ignores the direction of each domain's gap.",
    "mqm": "By the standard MQM recipe, a score is minus the mean penalty per segment. ",
    "pairwise": "By a pairwise model with ties, a score is the share of comparisons that a system would win "
    "against all the others, a tie being half. ",
}
CLUSTER_EXPLANATION = (
    "Every system in a cluster is significantly ahead of all the clusters below it, even where intervals "
    "overlap. Within a cluster, the order may be chance. "
    "A range of ranks shows the positions that a system could still have."
)
_P_VALUE_CAPTIONS = {
    "wmt": "One-sided p-values of the rank-sum test on segment scores. Below 0.05, the row's system beats "
    "the column's.",
    "wmt24": "Combined p-values of the signed-rank tests. Below 0.05, the system with the higher score wins.",
}


def render_report(
    analysis: Analysis,
    *,
    title: str,
    facts: Mapping[str, str] = {},
    tables: Mapping[str, pl.DataFrame] = {},
    reward_per_rating: float | None = None,
    currency: str | None = None,
    advice: Sequence[str] = (),
    get_export_hint: Callable[[str], str] = text.format_export_hint,
) -> str:
    """Render `analysis` as a self-contained HTML page.

    `advice`, if given, replaces the default summary. `facts` is study metadata to list after the summary, and
    each of `tables` is added as a section.
    """
    report_progress(_RENDER_STAGE)
    rows, results = analysis.ratings.rows, analysis.criteria
    no_signal_count = sum(result.no_signal is not None for result in results.values())
    rated = {key: result for key, result in results.items() if result.items["score"].count()}
    summaries = {format_heading(key): summarize_criterion(result) for key, result in results.items() if rated}
    totals = {
        "Ratings": rows["row"].filter(~rows["excluded"]).n_unique(),
        "Raters": rows["rater"].filter(~rows["excluded"]).n_unique(),
        "Excluded ratings": rows["row"].filter(rows["excluded"]).n_unique(),
        "Items": analysis.ratings.items.height,
        "Systems": len(list_active_systems(analysis.ratings)),
        "Withdrawn systems": len(analysis.ratings.design.withdrawn),
    }
    rendered_sections = (
        render_page(
            "rating_section.html",
            # Fewer rows per criterion let more sections fit within DETAIL_BYTES.
            section=_build_section_context(key, result, analysis, min(1, 3 / len(rated))),
            several=len(results) > 1,
            by=analysis.by,
            get_export_hint=get_export_hint,
        )
        for key, result in rated.items()
    )
    sections = take_within_size(rendered_sections, DETAIL_BYTES)
    brief_results = list(rated.items())[len(sections) :][:MAX_BRIEF_SECTIONS]
    brief_rows = min(BRIEF_ROWS // max(len(brief_results), 1), MAX_SYSTEMS)
    return render_page(
        "rating.html",
        title=title,
        signature=analysis.signature,
        simulated=SIMULATED_WARNING if analysis.simulated else "",
        critical_warnings=analysis.warnings[:no_signal_count],
        warnings=[warning for warning in analysis.warnings[no_signal_count:] if warning != SIMULATED_WARNING],
        answers={"": advice} if advice else summaries,
        totals={
            name: f"{count:,}" for name, count in totals.items() if count or name in ("Ratings", "Raters")
        },
        facts=facts,
        method=build_method_paragraph(analysis),
        sections=sections,
        versions=_build_versions(analysis) if rated else None,
        brief={
            format_heading(key): text.build_main_table(brief_result, brief_rows, brief_rows)
            for key, brief_result in brief_results
        },
        truncation_notice=text.describe_truncation(len(sections) + len(brief_results), len(rated)),
        collection=draw_timing_figures(analysis.ratings, reward_per_rating, currency),
        tables={name: text.format_table(frame, MAX_ROWS) for name, frame in tables.items() if frame.height},
    )


def render_curves(curves: Curves, *, title: str) -> str:
    report_progress(_RENDER_STAGE)
    rendered_sections = (
        render_page(
            "curve_section.html",
            name=format_heading(key),
            figures=charts.draw_curve_figures(curve),
            table=text.build_curve_table(curve),
        )
        for key, curve in curves.criteria.items()
    )
    sections = take_within_size(rendered_sections, DETAIL_BYTES)
    return render_page(
        "curve.html",
        title=title,
        signature=curves.signature,
        simulated=SIMULATED_WARNING if curves.ratings.simulated else "",
        warnings=[warning for warning in curves.warnings if warning != SIMULATED_WARNING],
        sections=sections,
        truncation_notice=text.describe_truncation(len(sections), len(curves.criteria)),
    )


def _build_versions(analysis: Analysis) -> VersionScores | None:
    """Return the quality by version of a standing study: one with a margin or a system that came late."""
    ratings = analysis.ratings
    if analysis.pairs or ratings.items["system"].drop_nulls().n_unique() < 2:
        return None
    if ratings.design.margin is None and not has_late_systems(ratings):
        return None
    return build_version_scores(ratings, next(iter(analysis.criteria.values())).method)


def _compute_curve(result: CriterionResult, *, replayed: bool) -> CriterionCurve | None:
    # A replay's rows keep the file's order, so its first raters, whom a curve draws from, are not known.
    if replayed or result.method in RELATIVE_METHODS or is_ranking(result.criterion):
        return None
    curve = compute_error_curve(
        result.unselected, result.scale, result.gold, work=CURVE_COMPUTATION_BUDGET, least=3
    )
    return curve if curve and curve.items >= MIN_CHART_POINTS else None


def _build_section_context(
    key: str, result: CriterionResult, analysis: Analysis, row_fraction: float
) -> dict[str, object]:
    """Return the template context of one criterion. `row_fraction` scales its tables' row limits."""
    by, curve = analysis.by, _compute_curve(result, replayed=analysis.used is not None)
    report_progress(_RENDER_STAGE)
    max_rows, max_group_rows = (
        max(int(row_fraction * limit), MAX_SYSTEMS) for limit in (MAX_ROWS, MAX_GROUP_ROWS)
    )
    return {
        "name": format_heading(key),
        "method": METHODS[result.method],
        "systems_method": SYSTEM_METHODS.get(result.method, "")
        + ("" if result.method in WMT_METHODS else CLUSTER_EXPLANATION),
        "long_names": result.systems["system"].head(MAX_SYSTEMS).str.len_chars().gt(30).any(),
        "gaps_chart": gaps.draw_gaps_chart(result),
        "gap_test": gaps.describe_test(result),
        "charted_pairs": gaps.format_pairs(result, gaps.select_charted_pairs(result)),
        "all_pairs": gaps.build_pairs_table(result, max_rows),
        "metric_value": metric_value.describe_metric_value(result),
        "metrics": metric_value.build_metrics_table(result, max_rows),
        "disputed_systems": metric_value.build_system_disagreement_table(result, MAX_SYSTEMS),
        "disputed_items": metric_value.build_item_disagreement_table(result, MAX_SYSTEMS),
        "scorecards": build_scorecard_tables(result, max_rows),
        "p_value_caption": _P_VALUE_CAPTIONS.get(result.method),
        "metric_tables": build_metric_tables(result, MAX_SYSTEMS),
        "p_values": breakdowns.build_p_value_table(result),
        "errors": breakdowns.build_error_tables(result, MAX_SYSTEMS),
        "error_kinds": breakdowns.build_error_category_table(result, max_rows),
        "effort": breakdowns.build_effort_table(result, MAX_SYSTEMS),
        "grid": breakdowns.build_groups_grid(result, by, max_rows) if by else None,
        "groups": breakdowns.build_groups_table(result, by, max_group_rows) if by else None,
        "differences": select_report_differences(result),
        "modelled": result.method == "model",
        "compared": result.comparison is not None,
        "metric": breakdowns.build_metric_correlation_table(result),
        "rater_test": breakdowns.build_rater_test_table(result, max_rows),
        "rater_test_description": breakdowns.describe_rater_test(result),
        "failed": result.rater_test.filter(passed=False).height,
        "systems_chart": draw_systems_chart(result),
        "systems": text.build_systems_table(result, MAX_SYSTEMS),
        "item_figures": charts.draw_item_figures(result),
        "item_table": text.build_items_table(result, max_rows),
        "gold": text.format_gold_statistics(result),
        "gold_figures": charts.draw_gold_figures(result),
        "agreement": text.format_agreement_statistics(result),
        "agreement_description": " ".join(filter(None, [describe_agreement(result), result.agreement.note])),
        "rater_figures": charts.draw_rater_figures(result),
        "raters": text.build_raters_table(result, max_rows),
        "flagged": result.raters["flag"].count(),
        "curve": curve,
        "curve_figures": charts.draw_curve_figures(curve) if curve else [],
        "resampling_figures": charts.draw_resampling_figures(result, result.unselected) if curve else [],
    }
