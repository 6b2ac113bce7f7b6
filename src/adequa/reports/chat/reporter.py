"""Computes the results of a chat study, and exports its messages."""

from dataclasses import dataclass
from typing import final

import polars as pl
from typing_extensions import override

from adequa.errors import InputError, Message, Setting
from adequa.formats.tables.writer import serialize_table
from adequa.reports.chat.report import build_sections
from adequa.reports.chat.summary import format_totals, summarize_chat
from adequa.reports.chat.transcripts import load_message_table
from adequa.reports.page import render_page
from adequa.reports.participants import count_survey_answers, describe_study
from adequa.reports.reporter import Reporter
from adequa.reports.tables import format_table
from adequa.stats.chat import ChatAnalysis
from adequa.studies.kinds.chat.results import SIMULATION_WARNING, analyze_study, read_log
from adequa.studies.queries import load_participant_table
from adequa.studies.roles import require_owner
from adequa.studies.store import Store
from adequa.studies.study import Study, reload_study


@dataclass(frozen=True)
class ChatResults:
    """A chat study's results. They contain no message text, since reports are shared."""

    study: Study
    analysis: ChatAnalysis
    participants: pl.DataFrame

    def to_json(self) -> str:
        return self.analysis.to_json()

    def to_html(self) -> str:
        metadata = describe_study(self.study, self.participants)
        return render_page(
            "chat.html",
            title=self.study.name,
            simulated=SIMULATION_WARNING * self.study.simulated,
            signature=self.analysis.signature,
            findings=summarize_chat(self.analysis),
            totals=format_totals(self.analysis),
            facts=metadata | {"Languages": metadata["Languages"].replace(" to ", " and ")},
            warnings=[warning for warning in self.analysis.warnings if warning != SIMULATION_WARNING],
            sections=build_sections(self.analysis),
            surveys={
                title: format_table(counts, 20)
                for title, counts in count_survey_answers(self.participants).items()
            },
        )


def compute_chat_results(
    store: Store, study: Study, *, method: str | None = None, gold: pl.DataFrame | None = None
) -> ChatResults:
    if method or gold is not None:
        raise InputError(
            Message(
                Setting("method"),
                " and ",
                Setting("gold"),
                f" are for rating studies, and {study.name} is a chat study.",
            )
        )
    with store.read() as connection:
        study = reload_study(connection, study)
        analysis = analyze_study(connection, study, read_log(connection, study))
        return ChatResults(study, analysis, load_participant_table(connection, study))


def export_messages(store: Store, study: Study, suffix: str) -> bytes:
    require_owner(study.role, "export chat messages")
    return serialize_table(load_message_table(store, study), suffix)


@final
class ChatReporter(Reporter):
    @override
    def compute_results(
        self, store: Store, study: Study, *, method: str | None = None, gold: pl.DataFrame | None = None
    ) -> ChatResults:
        return compute_chat_results(store, study, method=method, gold=gold)

    @override
    def export_answers(self, store: Store, study: Study, suffix: str) -> bytes:
        return export_messages(store, study, suffix)
