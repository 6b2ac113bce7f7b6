"""Runs a study's scorers for the commands `score`, `new` and `add`."""

from __future__ import annotations

import shlex
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING

import typer

from adequa.cli.progress import show_stages
from adequa.cli.scorer_options import confirm_estimates

if TYPE_CHECKING:
    from adequa.application.study_scoring import ScoringStatus
    from adequa.studies.store import Store
    from adequa.studies.study import Study


def run_scorers(
    store: Store, study: Study, chosen: Sequence[str], max_calls: int | None, is_confirmed: bool
) -> ScoringStatus:
    """Run the study's queued scorers, and return their status.

    Only the judges in `chosen` make calls, after their estimates are shown. They share `max_calls` equally.
    """
    from adequa.application import study_scoring

    with show_stages("Scoring"):
        status = study_scoring.run_queued_scorers(store, study)
    estimates = [each.estimate for each in status.scorers if each.estimate and each.scorer in chosen]
    if not estimates:
        return status
    try:
        confirm_estimates(estimates, max_calls, is_confirmed)
    except typer.Abort:
        return status
    try:
        for estimate in estimates:
            cap = None if max_calls is None else max_calls // len(estimates)
            study_scoring.confirm_scorer(store, study, estimate.scorer, estimate.call_count, cap)
        with show_stages("Scoring"):
            return study_scoring.run_queued_scorers(store, study)
    except KeyboardInterrupt:
        # A new request withdraws the confirmation, under which a server would continue the calls.
        study_scoring.request_scorers(store, study, [estimate.scorer for estimate in estimates])
        raise


def run_initial_scorers(
    store: Store, study: Study, named: Sequence[str], max_calls: int | None, is_confirmed: bool
) -> ScoringStatus:
    """Run the scorers of a new study.

    A judge that is in the study's settings but not in `named` needs a prompt, `is_confirmed` or `max_calls`.
    """
    from adequa.studies.kinds.rating.spec import RatingSpec

    if isinstance(study.spec, RatingSpec) and (is_confirmed or max_calls is not None or sys.stdin.isatty()):
        named = study.spec.initial_scorers
    return run_scorers(store, study, named, max_calls, is_confirmed)


def describe_scorers(status: ScoringStatus, *, unfinished_only: bool = False) -> list[str]:
    """Return a line for each scorer that is not cancelled, with the command that a waiting one needs."""
    lines = []
    for each in status.scorers:
        if each.state == "waiting":
            command = shlex.join(["adequa", "score", status.study, "--scorer", each.scorer])
            lines.append(f"{each.message} `{command}` makes these calls.")
        elif each.state == "failed":
            lines.append(f"{each.scorer} failed. {each.message}")
        elif each.state == "queued":
            progress = "" if each.progress is None else f", {each.progress:.0%} done"
            lines.append(f"{each.scorer}: queued or running{progress}.")
        elif each.state == "done" and not unfinished_only:
            lines.append(each.message)
    return lines
