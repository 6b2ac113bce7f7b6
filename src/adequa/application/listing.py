"""The list of studies with their progress."""

from dataclasses import dataclass

from adequa.application.links import build_open_link
from adequa.application.results import StudyResult
from adequa.studies.queries import Progress, load_progress
from adequa.studies.store import Store
from adequa.studies.study import Study, list_studies_by_owner, reload_study


@dataclass(frozen=True)
class StudySummary(StudyResult):
    """A study's name, kind, progress counts and link. See `Progress` for the counts and `state`."""

    kind: str
    simulated: bool
    size: int
    answers: int
    raters: int
    excluded_answers: int
    excluded_raters: int
    at_work: int
    closed: int | None
    state: str
    # None if the study is by invitation only.
    link: str | None


@dataclass(frozen=True)
class ListResult:
    studies: list[StudySummary]


def list_studies(store: Store, owner: str | None, base_url: str) -> ListResult:
    """Return the studies of the requester `owner`, or of all requesters if it is None, newest first."""
    return ListResult(summarize_studies(store, list_studies_by_owner(store, owner), base_url))


def summarize_studies(store: Store, studies: list[Study], base_url: str) -> list[StudySummary]:
    """Return the current summary of each of `studies`, which are loaded again."""
    with store.read() as connection:
        current_studies = [reload_study(connection, study) for study in studies]
        return [
            _summarize_study(study, load_progress(connection, study), base_url) for study in current_studies
        ]


def _summarize_study(study: Study, progress: Progress, base_url: str) -> StudySummary:
    return StudySummary(
        study=study.name,
        kind=study.kind_name,
        simulated=study.simulated,
        size=study.size,
        answers=progress.answers,
        raters=progress.raters,
        excluded_answers=progress.excluded_answers,
        excluded_raters=progress.excluded_raters,
        at_work=progress.at_work,
        closed=progress.closed,
        state=progress.state,
        link=build_open_link(base_url, study),
    )
