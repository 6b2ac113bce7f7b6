"""Requesting, confirming, cancelling and running the scorers of a study."""

import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass

from adequa.application.results import StudyResult
from adequa.errors import ConflictError, InputError, Message, NotFoundError, Setting
from adequa.progress import report_progress
from adequa.studies import management
from adequa.studies.jobs import durable
from adequa.studies.jobs.maintenance import JOB_HANDLERS
from adequa.studies.kinds.rating.spec import get_rating_spec
from adequa.studies.roles import require_owner
from adequa.studies.scoring import Estimate, study_jobs, validate_scorer_names
from adequa.studies.store import Store, Transaction
from adequa.studies.study import Study

# The default cap, as a multiple of the estimated calls, which leaves room for retries.
DEFAULT_CAP_FACTOR = 2
_POLL_SECONDS = 0.2


@dataclass(frozen=True)
class ScorerStatus:
    """The state of one scorer's job. A `waiting` one has the `estimate` of the calls to confirm."""

    scorer: str
    state: durable.JobState
    progress: float | None
    message: str
    estimate: Estimate | None
    signature: str | None


@dataclass(frozen=True)
class ScoringStatus(StudyResult):
    scorers: list[ScorerStatus]


def load_scoring_status(store: Store, study: Study) -> ScoringStatus:
    return ScoringStatus(study.name, list(map(_to_status, _load_jobs(store, study))))


def estimate_scorers(store: Store, study: Study, names: Sequence[str]) -> list[Estimate]:
    """Return the calls and tokens that each of the scorers `names` needs. It stores and sends nothing."""
    return [study_jobs.plan_study_scoring(store, study, name).estimate for name in names]


def request_scorers(store: Store, study: Study, names: Sequence[str]) -> ScoringStatus:
    """Queue the scorers `names`. A judge then waits for `confirm_scorer`. Raises InputError."""
    get_rating_spec(study)
    validate_scorer_names(names)
    description = f"Requested the scorers {', '.join(names)}"
    management.apply_study_change(
        store, study, description, lambda tx, _: study_jobs.enqueue_scorers(tx, study.id, names), is_free=True
    )
    return load_scoring_status(store, study)


def confirm_scorer(
    store: Store, study: Study, name: str, confirmed_calls: int, max_calls: int | None = None
) -> ScoringStatus:
    """Let the waiting judge `name` make its calls, and at most `max_calls` including retries.

    Raises ConflictError unless `confirmed_calls` equals the `call_count` of its estimate.
    """
    require_owner(study.role, "pay for a judge's calls")
    if max_calls is not None and not 0 <= max_calls < 2**31:
        raise InputError(Message(Setting("max_calls"), f" must be from 0 to {2**31 - 1:,}, not {max_calls}."))
    cap = DEFAULT_CAP_FACTOR * confirmed_calls if max_calls is None else max_calls

    def confirm_job(tx: Transaction, _: Study) -> None:
        job = _find_job(durable.load_jobs(tx.connection, study_jobs.JOB_KIND, study.id), name)
        if (estimate := _to_status(job).estimate) is None:
            raise ConflictError(f"The scorer {name!r} is {job.state}, and has no calls to confirm.")
        if estimate.call_count != confirmed_calls:
            raise ConflictError(
                f"Nothing was sent, since the estimate is not {confirmed_calls:,} calls. {estimate}",
                reason="unconfirmed",
            )
        study_jobs.confirm_calls(tx, job, cap)

    management.apply_study_change(store, study, f"Allowed {name} up to {cap:,} calls", confirm_job)
    return load_scoring_status(store, study)


def cancel_scorer(store: Store, study: Study, name: str) -> ScoringStatus:
    """Stop the scorer `name`, also for items that are added later. Its scores stay."""
    job = _find_job(_load_jobs(store, study), name)
    management.apply_study_change(
        store, study, f"Cancelled the scorer {name}", lambda tx, _: durable.cancel_job(tx, job), is_free=True
    )
    return load_scoring_status(store, study)


def run_queued_scorers(store: Store, study: Study) -> ScoringStatus:
    """Run the study's queued scorers in this process, or wait for the server that has claimed them."""
    while queued_jobs := [job for job in _load_jobs(store, study) if job.state == "queued"]:
        if not any(
            durable.run_next_job(store, JOB_HANDLERS, threading.Event(), job.id) for job in queued_jobs
        ):
            report_progress(f"Scoring with {queued_jobs[0].name}", queued_jobs[0].progress)
            time.sleep(_POLL_SECONDS)
    return load_scoring_status(store, study)


def _load_jobs(store: Store, study: Study) -> list[durable.Job]:
    with store.read() as connection:
        return durable.load_jobs(connection, study_jobs.JOB_KIND, study.id)


def _find_job(jobs: list[durable.Job], name: str) -> durable.Job:
    for job in jobs:
        if job.name == name:
            return job
    raise NotFoundError(f"The study has no scorer {name!r}.")


def _to_status(job: durable.Job) -> ScorerStatus:
    estimate = Estimate(**job.parameters["estimate"]) if job.state == "waiting" else None
    return ScorerStatus(
        job.name, job.state, job.progress, job.message, estimate, job.parameters.get("signature")
    )
