"""Computes the results of a rating study, and exports its ratings."""

from dataclasses import dataclass
from typing import final

import polars as pl
from typing_extensions import override

from adequa.formats.external.writers import ExportedFile, serialize_in_layout
from adequa.formats.tables.writer import serialize_ratings
from adequa.progress import report_progress
from adequa.reports.participants import count_survey_answers, describe_study
from adequa.reports.rating.recommendation import recommend_for_study
from adequa.reports.rating.report import render_report
from adequa.reports.reporter import Reporter, ReportOptions
from adequa.reports.tables import STUDY_EXPORT_HINT
from adequa.stats.analysis import Analysis, analyze
from adequa.stats.ratings import Ratings
from adequa.studies.kinds.rating.protocols import PROTOCOLS
from adequa.studies.kinds.rating.results import read_ratings
from adequa.studies.kinds.rating.spec import get_rating_spec
from adequa.studies.queries import load_participant_table
from adequa.studies.store import Store
from adequa.studies.study import Study, reload_study


@dataclass(frozen=True)
class RatingResults:
    study: Study
    analysis: Analysis
    participants: pl.DataFrame

    def to_json(self) -> str:
        return self.analysis.to_json()

    def to_json_document(self) -> dict[str, object]:
        return self.analysis.to_json_document()

    def to_html(self) -> str:
        spec, advice = get_rating_spec(self.study), recommend_for_study(self.study, self.analysis)
        return render_report(
            self.analysis,
            title=self.study.name,
            facts={"Protocol": PROTOCOLS[spec.protocol].title}
            | describe_study(self.study, self.participants),
            advice=[advice.verdict, *advice.reasons] if advice else [],
            reward_per_rating=spec.reward and spec.reward / spec.task_size,
            currency=spec.currency,
            get_export_hint=lambda _: STUDY_EXPORT_HINT,
            tables=count_survey_answers(self.participants),
        )


def compute_rating_results(
    store: Store,
    study: Study,
    *,
    method: str | None = None,
    gold: pl.DataFrame | None = None,
    drop_failed: bool = False,
    by: str | None = None,
    compare: tuple[str, str] | None = None,
    cluster_by: str | None = None,
) -> RatingResults:
    # A scorecard's workbook lists the reviewers' comments.
    ratings, participants = _load_ratings(
        store, study, personal=get_rating_spec(study).pass_threshold is not None
    )
    analysis = analyze(
        ratings,
        method=method,
        gold=gold,
        drop_failed=drop_failed,
        by=by,
        cluster_by=cluster_by,
        compare=compare,
    )
    return RatingResults(study, analysis, participants)


def export_ratings(store: Store, study: Study, suffix: str) -> bytes:
    ratings, participants = _load_ratings(store, study, personal=True)
    report_progress("Writing the file")
    return serialize_ratings(ratings, suffix, extra={"participants": participants})


def _load_ratings(store: Store, study: Study, *, personal: bool = False) -> tuple[Ratings, pl.DataFrame]:
    with store.read() as connection:
        study = reload_study(connection, study)
        return read_ratings(connection, study, personal=personal), load_participant_table(connection, study)


@final
class RatingReporter(Reporter):
    @override
    def compute_results(
        self, store: Store, study: Study, *, method: str | None = None, gold: pl.DataFrame | None = None
    ) -> RatingResults:
        return compute_rating_results(store, study, method=method, gold=gold)

    @override
    def export_answers(self, store: Store, study: Study, suffix: str) -> bytes:
        return export_ratings(store, study, suffix)

    @override
    def compute_report(self, store: Store, study: Study, options: ReportOptions) -> RatingResults:
        return compute_rating_results(
            store,
            study,
            method=options.method,
            gold=options.gold,
            drop_failed=options.drop_failed,
            by=options.by,
            compare=options.compare,
            cluster_by=options.cluster_by,
        )

    @override
    def export_in_layout(
        self, store: Store, study: Study, layout: str, criterion: str | None
    ) -> ExportedFile:
        """Return the ratings in another tool's `layout`, which omits the participant table."""
        pair = f"{study.spec.source_language}:{study.spec.target_language}"
        return serialize_in_layout(_load_ratings(store, study, personal=True)[0], layout, criterion, pair)
