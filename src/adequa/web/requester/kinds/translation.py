"""Dashboard results, review page and routes for translation studies."""

from typing import Annotated, Any, final
from urllib.parse import urlencode

import polars as pl
from fastapi import APIRouter, Depends, Request, Response
from typing_extensions import override

from adequa.errors import NotFoundError
from adequa.reports.translation import audit_summary, reporter
from adequa.reports.translation.consensus_diagrams import draw_diagrams
from adequa.reports.translation.report import SIMULATED, TranslationResults, compute_translation_results
from adequa.studies.kinds.translation import actions
from adequa.studies.kinds.translation.spec import get_translation_spec
from adequa.studies.store import Store
from adequa.studies.study import Study
from adequa.text.audit import FLAG_INSUFFICIENT_DATA
from adequa.text.languages import get_text_direction
from adequa.web.dependencies import (
    EditableStudy,
    PostedForm,
    ViewableStudy,
    get_form_text,
    get_store,
)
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

SENTENCES_PER_PAGE = 10
FLAGGED_PER_PAGE = 10
MAX_TRANSLATORS = 100
STATE_LABELS = {
    "unsettled": "To review",
    "settled": "Confident",
    "reviewed": "Reviewed",
    "unrated": "Not translated",
}

router = APIRouter(prefix="/studies/{name}")


def _select_audit_flags(results: TranslationResults) -> pl.DataFrame:
    if results.audit is None:
        return pl.DataFrame(schema=dict.fromkeys(("translator", "flag"), pl.String))
    return results.audit.flags.filter(pl.col("flag") != FLAG_INSUFFICIENT_DATA)


def _add_state_column(corpus: pl.DataFrame) -> pl.DataFrame:
    state = (
        pl.when("reviewed").then(pl.lit("reviewed")).when(pl.col("translators") == 0).then(pl.lit("unrated"))
    )
    return corpus.with_columns(
        state=state.when("review").then(pl.lit("unsettled")).otherwise(pl.lit("settled"))
    )


def _require_translation_study(study: ViewableStudy) -> Study:
    get_translation_spec(study)
    return study


def _require_editable_translation_study(study: EditableStudy) -> Study:
    return _require_translation_study(study)


TranslationStudy = Annotated[Study, Depends(_require_translation_study)]
EditableTranslationStudy = Annotated[Study, Depends(_require_editable_translation_study)]


async def _fetch_results(request: Request, study: TranslationStudy) -> TranslationResults:
    return await get_result_cache(request).fetch_result(study, "dashboard", compute_translation_results)


CachedResults = Annotated[TranslationResults, Depends(_fetch_results)]


@router.get("/review")
def show_review(
    request: Request, study: TranslationStudy, results: CachedResults, segment: str | None = None
) -> Response:
    review_segments = results.review_segments["segment"].to_list()
    if segment is None and not review_segments:
        return render_html_response(
            request, "kinds/translation_review.html", study=study, row=None, review_count=0
        )
    segment = review_segments[0] if segment is None else segment
    rows = _add_state_column(results.corpus.filter(segment=segment)).to_dicts()
    if not rows:
        raise NotFoundError(f"{study.name} has no sentence {segment!r}.")
    index = review_segments.index(segment) if segment in review_segments else -1
    language = study.spec.target_language
    candidates = results.consensus.candidates.filter(segment=segment) if results.consensus else None
    return render_html_response(
        request,
        "kinds/translation_review.html",
        study=study,
        row=rows[0] | results.collected.sentences.filter(segment=segment).row(0, named=True),
        states=STATE_LABELS,
        review_count=len(review_segments),
        review_index=index,
        previous=review_segments[index - 1] if index > 0 else None,
        following=review_segments[index + 1] if index + 1 < len(review_segments) else None,
        direction=get_text_direction(language),
        candidate_groups=[]
        if candidates is None
        else _group_candidates_by_text(candidates, results.collected.votes.filter(segment=segment)),
        pictures=None
        if candidates is None
        else draw_diagrams(candidates["translator", "text", "share"].rows(), rows[0]["text"], language),
    )


def _group_candidates_by_text(candidates: pl.DataFrame, votes: pl.DataFrame) -> list[dict[str, Any]]:
    won, lost = (
        pl.col("translator")
        .replace_strict(dict(votes[side].value_counts().rows()), default=0, return_dtype=pl.Int64)
        .sum()
        for side in ("winner", "loser")
    )
    grouped = candidates.group_by(
        normalized_text=pl.col("text").str.normalize("NFC"), maintain_order=True
    ).agg(pl.col("share").sum(), pl.col("text", "fault").first(), authors="translator", won=won, lost=lost)
    return grouped.sort("share", descending=True, maintain_order=True).to_dicts()


@router.post("/decide")
def save_review_decision(request: Request, study: EditableTranslationStudy, form: PostedForm) -> Response:
    segment, is_undone = get_form_text(form, "segment"), bool(get_form_text(form, "undo"))
    actions.store_decision(
        get_store(request), study, segment, None if is_undone else get_form_text(form, "text")
    )
    next_segment = segment if is_undone else get_form_text(form, "following")
    return build_form_response(
        request,
        f"{get_study_path(study)}/review"
        + (f"?{urlencode({'segment': next_segment})}" if next_segment else ""),
    )


@router.post("/rate")
def create_rating_study(
    request: Request, study: EditableTranslationStudy, form: PostedForm, results: CachedResults
) -> Response:
    store = get_store(request)
    include_translators = bool(get_form_text(form, "translators"))
    rating_study, added = actions.create_rating_study(
        store,
        study,
        get_form_text(form, "name"),
        results.corpus,
        results.collected,
        translators=include_translators,
    )
    return build_form_response(
        request, get_study_path(rating_study), f"Created with {added} {SIMULATED * study.simulated}"
    )


@router.get("/table.csv")
async def export_table(request: Request, study: TranslationStudy, table: str = "translations") -> Response:
    content = await get_result_cache(request).run_uncached(
        study, lambda store, study: reporter.export_table(store, study, table, ".csv")
    )
    return build_download_response(content, f"{study.name}-{table}.csv")


@final
class TranslationPages(KindPages[TranslationResults]):
    TITLE = "Translation"
    SUMMARY = (
        "People translate sentences and vote on them, and you get a corpus and an audit of the translators."
    )
    ANSWERS_LABEL, PARTICIPANTS_LABEL = "answers", "translators"
    ITEMS_LABEL = ADDABLE_ITEMS_LABEL = "sentences"
    SHARED_REPORT_DESCRIPTION = (
        "It shows sentences and their translations, with pseudonyms for the translators."
    )
    EXPORT_DESCRIPTION = (
        "The other files hold the corpus. TXT and SOURCE.TXT are its two sides, line for line."
    )
    router = router

    @override
    def prepare_results(self, store: Store, study: Study) -> TranslationResults:
        return compute_translation_results(store, study)

    @override
    def summarize_results(self, prepared: TranslationResults) -> str:
        return prepared.findings[0]

    @override
    def get_participant_flags(self, prepared: TranslationResults) -> dict[str, str]:
        flags = (
            _select_audit_flags(prepared)
            .group_by("translator")
            .agg(pl.col("flag").first(), more=pl.len() - 1)
        )
        return {
            translator: flag + (f" +{extra_count}" if extra_count else "")
            for translator, flag, extra_count in flags.iter_rows()
        }

    @override
    def render_results(self, request: Request, study: Study, prepared: TranslationResults) -> str:
        query, audit = request.query_params, prepared.audit
        all_sentences = sentences = _add_state_column(prepared.corpus)
        if query.get("state") in STATE_LABELS:
            sentences = sentences.filter(state=query["state"])
        sentences = filter_by_search(request, sentences, ["segment", "source", "text"])
        paging = get_requested_page(request, "items", sentences.height, SENTENCES_PER_PAGE)
        flags = _select_audit_flags(prepared)
        flagged = flags["translator"].unique(maintain_order=True)
        flag_paging = get_requested_page(request, "audit", len(flagged), FLAGGED_PER_PAGE)
        return render_template(
            request,
            "kinds/translation.html",
            study=study,
            results=prepared,
            states=STATE_LABELS,
            counts={state: int((all_sentences["state"] == state).sum()) for state in STATE_LABELS},
            sentences=sentences[paging.start : paging.stop].to_dicts(),
            paging=paging,
            audit_findings=audit and audit_summary.summarize_audit(audit),
            translators=audit and audit_summary.build_translators_table(audit, MAX_TRANSLATORS),
            flagged={
                translator: flags.filter(translator=translator).to_dicts()
                for translator in flagged[flag_paging.start : flag_paging.stop]
            },
            flag_paging=flag_paging,
            tables=[
                table_name
                for table_name in reporter.TABLES
                if table_name == "participants" or getattr(prepared.collected, table_name).height
            ],
            values=query,
        )
