"""Computes the results of a questionnaire study, and exports its responses."""

from dataclasses import dataclass
from typing import final

import polars as pl
from typing_extensions import override

from adequa.errors import InputError, Message, Setting
from adequa.formats.tables.writer import serialize_table
from adequa.reports.participants import count_survey_answers, describe_study
from adequa.reports.questionnaire import report
from adequa.reports.reporter import Reporter
from adequa.reports.tables import STUDY_EXPORT_HINT
from adequa.stats.questionnaire import Profile, compute_profile
from adequa.studies.kinds.questionnaire.results import build_grades, read_responses
from adequa.studies.queries import load_participant_table
from adequa.studies.store import Store
from adequa.studies.study import Study, reload_study


@dataclass(frozen=True)
class QuestionnaireResults:
    study: Study
    profile: Profile
    participants: pl.DataFrame

    def to_json(self) -> str:
        return report.to_json(self.profile)

    def to_html(self) -> str:
        return report.render_questionnaire(
            self.profile,
            export_hint=STUDY_EXPORT_HINT,
            title=self.study.name,
            facts=describe_study(self.study, self.participants),
            tables=count_survey_answers(self.participants),
        )


def compute_questionnaire_results(
    store: Store, study: Study, *, method: str | None = None, gold: pl.DataFrame | None = None
) -> QuestionnaireResults:
    if method or gold is not None:
        raise InputError(
            Message(
                "A questionnaire has one method and no gold. Leave out ",
                Setting("method"),
                " and ",
                Setting("gold"),
                ".",
            )
        )
    study, responses, participants = _load_responses(store, study)
    return QuestionnaireResults(study, compute_profile(build_grades(study, responses)), participants)


def export_responses(store: Store, study: Study, suffix: str) -> bytes:
    _, responses, participants = _load_responses(store, study)
    participant_columns = participants.select("rater", pl.exclude("rater").name.prefix("participants."))
    return serialize_table(
        responses.join(
            participant_columns, on="rater", how="full", coalesce=True, maintain_order="left_right"
        ),
        suffix,
    )


def _load_responses(store: Store, study: Study) -> tuple[Study, pl.DataFrame, pl.DataFrame]:
    with store.read() as connection:
        study = reload_study(connection, study)
        return study, read_responses(connection, study), load_participant_table(connection, study)


@final
class QuestionnaireReporter(Reporter):
    @override
    def compute_results(
        self, store: Store, study: Study, *, method: str | None = None, gold: pl.DataFrame | None = None
    ) -> QuestionnaireResults:
        return compute_questionnaire_results(store, study, method=method, gold=gold)

    @override
    def export_answers(self, store: Store, study: Study, suffix: str) -> bytes:
        return export_responses(store, study, suffix)
