"""Creation form parsing, dashboard results and routes for rating studies."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any, final

import polars as pl
from fastapi import APIRouter, Depends, Request, Response
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import FormData
from typing_extensions import override

from adequa.application.annotator_table import describe_rater_quality
from adequa.errors import InputError, Message, NotFoundError
from adequa.reports.charts import MAX_SYSTEMS
from adequa.reports.formatting import format_heading, make_score_formatter
from adequa.reports.rating import gaps
from adequa.reports.rating.charts import draw_systems_chart
from adequa.reports.rating.differences import build_differences
from adequa.reports.rating.metric_value import describe_metric_value
from adequa.reports.rating.provisional import CaptionedTable, build_dashboard_tables
from adequa.reports.rating.recommendation import CRITERION_PHRASES, Recommendation, recommend_for_study
from adequa.reports.rating.reporter import compute_rating_results
from adequa.reports.rating.scorecard import build_scorecard_tables
from adequa.reports.rating.summary import summarize_criterion
from adequa.reports.rating.workbook import build_results_workbook
from adequa.reports.tables import Table, build_systems_table, has_item_targets
from adequa.services.scorers.registry import ScorerInfo
from adequa.stats.analysis import SIMULATED_WARNING, Analysis, CriterionResult, analyze
from adequa.stats.pay import format_money
from adequa.stats.ratings import Scale
from adequa.studies import management
from adequa.studies.kinds.rating import protocols
from adequa.studies.kinds.rating.results import read_ratings
from adequa.studies.kinds.rating.spec import RatingSpec
from adequa.studies.queries import load_progress
from adequa.studies.recruiting.ledger import Ledger
from adequa.studies.scoring import list_scorers
from adequa.studies.store import Store
from adequa.studies.study import Study, load_study
from adequa.web.dependencies import EditableStudy, PostedForm, ViewableStudy, get_store
from adequa.web.pages import (
    build_download_response,
    build_form_response,
    get_study_path,
    render_html_response,
    render_template,
)
from adequa.web.requester.kinds.base import KindPages
from adequa.web.requester.paging import filter_by_search, get_requested_page
from adequa.web.result_cache import get_result_cache

router = APIRouter()

_RESULTS_FILE = "results.xlsx"
ITEMS_PER_PAGE = 10
MAX_PAIRS = 200
_SORT_KEYS = {
    "lowest": pl.col("score"),
    "highest": -pl.col("score"),
    "widest": pl.col("low") - pl.col("high"),
}
_STATES = ("settled", "unsettled", "rated", "unrated")


@dataclass(frozen=True)
class CriterionView:
    """The displayed results of one criterion, without the underlying ratings."""

    title: str
    description: str | None
    scale: Scale
    findings: list[str]
    gaps_chart: str
    gaps: Table
    all_pairs: Table | None
    gap_test: str
    metric_value: list[str]
    scorecards: dict[str, Table]
    vendors: list[str]
    metric_tables: dict[str, CaptionedTable]
    has_item_targets: bool
    chart: str
    systems: Table
    # The items that are not withdrawn, row-aligned with `RatingDashboardData.texts`.
    items: pl.DataFrame
    counts: dict[str, int]


@dataclass(frozen=True)
class RatingDashboardData:
    rated: bool
    advice: Recommendation | None
    alerts: list[str]
    warnings: list[str]
    criteria: dict[str, CriterionView]
    texts: pl.DataFrame
    flags: dict[str, str]
    quality: dict[str, list[str]]


def _merge_criterion_warnings(warnings: list[str], criteria: list[str]) -> list[str]:
    """Return `warnings`, merging those that differ only in their criterion into one that names all."""
    criteria_by_warning: dict[str, list[str]] = {}
    for warning in warnings:
        key = next((key for key in criteria if warning.startswith(f"{key}: ")), None)
        criteria_by_warning.setdefault(warning.removeprefix(f"{key}: ") if key else warning, []).extend(
            [key] if key else []
        )
    return [
        Message(", ".join(map(format_heading, keys)), ": ", text) if keys else text
        for text, keys in criteria_by_warning.items()
    ]


def _build_limit_suggestions(store: Store, study: Study, advice: Recommendation) -> dict[str, Any]:
    """Return the template context that suggests higher limits for an inconclusive system comparison.

    While the study still collects ratings, the context is `{"collecting": True}`. Otherwise `limits` holds
    the `budget` and `max_total` that `advice` requires.
    """
    spec, limits, descriptions = study.spec, {}, []
    with store.read() as connection:
        progress, ledger = load_progress(connection, study), Ledger.load_for_budget(connection, study)
    # Unfilled Prolific slots keep a study open even if the budget cannot pay for them.
    is_budget_exhausted = ledger.unfilled_slot_count and not ledger.can_pay_submission
    if progress.state in ("open", "paused") and not is_budget_exhausted:
        return {"collecting": True}
    spent = ledger.committed / 100
    if advice.more_ratings and advice.has_unrated_segments:
        if spec.budget and advice.cost and (budget := math.ceil(spent + advice.cost)) > spec.budget:
            limits["budget"] = budget
            descriptions.append(f"the budget to {format_money(budget, spec.currency)}")
        if spec.max_total and (total := progress.answers + advice.more_ratings) > spec.max_total:
            limits["max_total"] = total
            descriptions.append(f"the limit to {total:,} ratings")
    return {"limits": limits, "extension_label": f"Raise {' and '.join(descriptions)}"}


def _require_rating_study(study: ViewableStudy) -> Study:
    study.require_spec(RatingSpec, "rating")
    return study


RatingStudy = Annotated[Study, Depends(_require_rating_study)]


@router.get(f"/studies/{{name}}/{_RESULTS_FILE}")
async def download_results(request: Request, study: RatingStudy, vendor: str | None = None) -> Response:
    workbook = await get_result_cache(request).run_uncached(study, partial(_build_workbook, vendor=vendor))
    return build_download_response(workbook, "-".join(filter(None, [study.name, vendor, _RESULTS_FILE])))


@router.post("/studies/{name}/full-review")
def start_full_review(request: Request, study: EditableStudy, _: PostedForm) -> Response:
    study.require_spec(RatingSpec, "rating")
    management.extend_study(get_store(request), study, {"full_review": True})
    return build_form_response(request, get_study_path(study))


@router.get("/studies/{name}/compare")
async def compare_systems(
    request: Request, study: RatingStudy, first: str = "", second: str = "", criterion: str = ""
) -> Response:
    """Render the segments on which systems `first` and `second` differ most. They default to the best two.

    Raises NotFoundError if the study has fewer than two systems.
    """
    criteria = await get_result_cache(request).fetch_result(study, "compare", _analyze_criteria)

    def render_comparison() -> Response:
        key = criterion if criterion in criteria else next(iter(criteria))
        systems = criteria[key].systems["system"].to_list()
        if len(systems) < 2:
            raise NotFoundError("A comparison needs at least two systems, but this study has fewer.")
        first_system = first or systems[0]
        second_system = (
            second
            if second not in ("", first_system)
            else next(each for each in systems if each != first_system)
        )
        return render_html_response(
            request,
            "kinds/rating_compare.html",
            study=study,
            pair=build_differences(criteria[key], first_system, second_system),
            modelled=criteria[key].method == "model",
            systems=systems,
            titles={each: format_heading(each) for each in criteria},
            values={"first": first_system, "second": second_system, "criterion": key},
        )

    return await run_in_threadpool(render_comparison)


def _analyze_criteria(store: Store, study: Study) -> Mapping[str, CriterionResult]:
    return _analyze_study(store, study).criteria


def _build_workbook(store: Store, study: Study, vendor: str | None) -> bytes:
    return build_results_workbook(study, compute_rating_results(store, study).analysis, vendor)


def _analyze_study(store: Store, study: Study) -> Analysis:
    with store.read() as connection:
        ratings = read_ratings(connection, load_study(connection, study.id))
    return analyze(ratings)


def _build_criterion_view(key: str, result: CriterionResult, is_listed: pl.Series) -> CriterionView:
    state = (
        pl.when("settled").then(pl.lit("settled")).when(pl.col("n") > 0).then(pl.lit("unsettled"))
        if has_item_targets(result)
        else pl.when(pl.col("n") > 0).then(pl.lit("rated"))
    )
    items = result.items.filter(is_listed).select(
        "score", "low", "high", "n", state=state.otherwise(pl.lit("unrated"))
    )
    return CriterionView(
        title=format_heading(key),
        description=CRITERION_PHRASES.get(key),
        scale=result.scale,
        findings=summarize_criterion(result),
        gaps_chart="" if result.scorecards else gaps.draw_gaps_chart(result),
        gaps=gaps.format_pairs(result, gaps.select_charted_pairs(result)),
        all_pairs=gaps.build_pairs_table(result, MAX_PAIRS),
        gap_test=gaps.describe_test(result),
        metric_value=describe_metric_value(result),
        scorecards=build_scorecard_tables(result, MAX_PAIRS),
        vendors=result.scorecards.systems["system"].drop_nulls().to_list() if result.scorecards else [],
        metric_tables=build_dashboard_tables(result, MAX_SYSTEMS),
        has_item_targets=has_item_targets(result),
        chart="" if result.scorecards else draw_systems_chart(result),
        systems=build_systems_table(result, MAX_SYSTEMS),
        items=items,
        counts={name: int((items["state"] == name).sum()) for name in _STATES},
    )


@final
class RatingPages(KindPages[RatingDashboardData]):
    TITLE = "Rating"
    SUMMARY = (
        "People score translations, and you learn which engine or system is best, or how good each item is."
    )
    ANSWERS_LABEL, PARTICIPANTS_LABEL = "ratings", "raters"
    ITEMS_LABEL = ADDABLE_ITEMS_LABEL = "translations"
    EXPORT_DESCRIPTION = "The exports hold every rating, with the raters' codes and survey answers."
    SHARED_REPORT_DESCRIPTION = "It shows texts and system names, and no personal data."
    RESULTS_FILE = _RESULTS_FILE
    # Used by the creation form's template.
    PROTOCOLS, DEFAULT_PROTOCOL = protocols.PROTOCOLS, protocols.DEFAULT_PROTOCOL
    router = router

    @property
    def scorers(self) -> list[ScorerInfo]:
        """The scorers that the form offers."""
        return [info for info in list_scorers() if not info.problem]

    @override
    def parse_settings(self, form: FormData) -> dict[str, Any]:
        """Return the settings, leaving default values unset so that an uploaded campaign's settings apply."""
        # Each checkbox group also submits an empty value, so that a group with nothing checked is detected.
        criteria = [name for name in form.getlist("criteria") if name]
        if "criteria" in form and not criteria:
            raise InputError("Tick at least one of the criteria.")
        default_criteria = [criterion.name for criterion in self.PROTOCOLS[self.DEFAULT_PROTOCOL].criteria]
        return {
            "checks": "checks" in form or None,
            "in_order": "in_order" in form or None,
            "comments": "comments" in form or None,
            "criteria": criteria if criteria and criteria != default_criteria else None,
            "scorers": form.getlist("scorer") or None,
            "engines": form.getlist("engine") or None,
        }

    @override
    def prepare_results(self, store: Store, study: Study) -> RatingDashboardData:
        analysis = _analyze_study(store, study)
        ratings, results = analysis.ratings, analysis.criteria.values()
        alert_count = sum(result.no_signal is not None for result in results)
        text_columns = [
            name for name in ("item", "system", "source", "translation") if name in ratings.items.columns
        ]
        is_listed = ~ratings.items["system"].is_in(ratings.design.withdrawn).fill_null(False)
        return RatingDashboardData(
            rated=any(result.items["score"].count() for result in results),
            advice=recommend_for_study(study, analysis),
            alerts=list(analysis.warnings[:alert_count]),
            warnings=_merge_criterion_warnings(
                [each for each in analysis.warnings[alert_count:] if each != SIMULATED_WARNING],
                [*analysis.criteria],
            ),
            criteria={
                key: _build_criterion_view(key, result, is_listed)
                for key, result in analysis.criteria.items()
            },
            texts=ratings.items.filter(is_listed).select(text_columns),
            quality=describe_rater_quality(ratings),
            flags={
                rater: flag
                for result in reversed(results)
                for rater, flag in result.raters.select("rater", "flag").drop_nulls().iter_rows()
            },
        )

    @override
    def get_participant_quality(self, prepared: RatingDashboardData) -> dict[str, list[str]]:
        return prepared.quality

    @override
    def summarize_results(self, prepared: RatingDashboardData) -> str:
        return (
            prepared.advice.verdict if prepared.advice else next(iter(prepared.criteria.values())).findings[0]
        )

    @override
    def get_participant_flags(self, prepared: RatingDashboardData) -> dict[str, str]:
        return prepared.flags

    @override
    def render_results(self, request: Request, study: Study, prepared: RatingDashboardData) -> str:
        query = request.query_params
        scores = prepared.criteria.get(query.get("criterion", "")) or next(iter(prepared.criteria.values()))
        items = prepared.texts.hstack(scores.items).with_row_index("row_index")
        if query.get("state") in _STATES:
            items = items.filter(pl.col("state") == query["state"])
        items = filter_by_search(request, items, prepared.texts.columns)
        paging = get_requested_page(request, "items", items.height, ITEMS_PER_PAGE)
        if (order := _SORT_KEYS.get(query.get("order", ""))) is not None:
            items = items.bottom_k(paging.stop, by=[order, "row_index"]).sort(
                order, "row_index", nulls_last=True
            )
        return render_template(
            request,
            "kinds/rating.html",
            study=study,
            prepared=prepared,
            scores=scores,
            titles={key: each.title for key, each in prepared.criteria.items()},
            number=make_score_formatter(scores.scale),
            items=items[paging.start : paging.stop].to_dicts(),
            paging=paging,
            values=query,
            **(
                _build_limit_suggestions(get_store(request), study, prepared.advice)
                if prepared.advice
                else {}
            ),
        )
