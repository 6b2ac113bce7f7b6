"""Scores a study's items in durable jobs, one for each scorer.

A job first plans its calls. If it needs any that the requester has not confirmed, it waits with their
estimate, so no text leaves the machine and nothing is paid without a confirmation.
"""

import threading
import time
from collections.abc import Iterable
from dataclasses import asdict

import polars as pl

from adequa.studies.jobs.durable import Job, Outcome, enqueue_job, load_jobs, store_parameters
from adequa.studies.kinds.rating import machine_scores
from adequa.studies.kinds.rating.spec import get_rating_spec
from adequa.studies.scoring.plan import ScoringPlan, list_scorers, plan_scoring
from adequa.studies.scoring.question import build_question
from adequa.studies.scoring.runner import run_scoring
from adequa.studies.store import Store, Transaction
from adequa.studies.study import Study, increment_revision, load_study

JOB_KIND = "scoring"
# A new revision discards the schedule that is being computed, so a long job must not start one too often.
_REVISION_INTERVAL_SECONDS = 20


def enqueue_scorers(tx: Transaction, study_id: int, names: Iterable[str]) -> None:
    for name in dict.fromkeys(names):
        enqueue_job(tx, study_id, JOB_KIND, name)


def requeue_scorers(tx: Transaction, study_id: int) -> None:
    """Queue the study's scorers again, except cancelled ones, so that they cover added items."""
    jobs = load_jobs(tx.connection, JOB_KIND, study_id)
    enqueue_scorers(tx, study_id, [job.name for job in jobs if job.state != "cancelled"])


def withdraw_confirmations(tx: Transaction) -> None:
    """Make every queued job ask again before it calls a judge. A restored database needs this."""
    for job in load_jobs(tx.connection, JOB_KIND):
        if job.state == "queued":
            enqueue_scorers(tx, job.study_id, [job.name])


def confirm_calls(tx: Transaction, job: Job, max_calls: int) -> None:
    """Queue the waiting `job`, and allow it `max_calls` calls to the judge of its estimate."""
    enqueue_job(tx, job.study_id, JOB_KIND, job.name, {**job.parameters, "max_calls": max_calls})


def plan_study_scoring(store: Store, study: Study, scorer: str) -> ScoringPlan:
    """Return the plan for scoring the items of `study`.

    A judge is asked the study's own question, and is not paid for the items of withdrawn systems.
    """
    is_judge = any(info.name == scorer and info.kind == "judge" for info in list_scorers())
    question = build_question(get_rating_spec(study))
    with store.read() as connection:
        items = machine_scores.load_scorable_items(connection, study.id, include_withdrawn=not is_judge)
    return plan_scoring(store, scorer, items, question)


def run_scoring_job(store: Store, job: Job) -> Outcome:
    with store.read() as connection:
        study = load_study(connection, job.study_id)
        writer = machine_scores.ScoreWriter(connection, study, job.name)
    plan = plan_study_scoring(store, study, job.name)
    estimate, next_revision_time = plan.estimate, 0.0
    is_same_scorer = job.parameters.get("signature") == plan.scorer.signature
    max_calls = remaining_calls = job.parameters.get("max_calls", 0) if is_same_scorer else 0
    cap_lock = threading.Lock()

    def deduct_call() -> bool:
        """Lower the stored cap before a call is sent, so that the cap also holds across kills."""
        nonlocal remaining_calls
        with cap_lock:
            remaining_calls -= 1
            return store_parameters(store, job, {**job.parameters, "max_calls": remaining_calls})

    def store_scores(scores: pl.DataFrame) -> None:
        nonlocal next_revision_time
        writer.store_scores(store, scores)
        if time.monotonic() >= next_revision_time:
            next_revision_time = time.monotonic() + _REVISION_INTERVAL_SECONDS
            store.write(lambda tx: increment_revision(tx, study.id), study.id)

    try:
        result = run_scoring(store, plan, max_calls, store_scores, job.interrupted.is_set, deduct_call)
    finally:
        store.write(lambda tx: increment_revision(tx, study.id), study.id)
    summary = result.summary
    if not summary.is_complete:
        estimate = plan_study_scoring(store, study, job.name).estimate if max_calls else estimate
        message = f"{summary} The cap was reached. " * bool(max_calls) + str(estimate)
        return Outcome("waiting", message, {"estimate": asdict(estimate), "signature": plan.scorer.signature})
    has_failed = summary.call_count and not summary.scored_count
    return Outcome(
        "failed" if has_failed else "done",
        " ".join([str(summary), *result.warnings]),
        {"signature": summary.signature},
    )
