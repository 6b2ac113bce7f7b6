"""Chooses the number of tasks in a Prolific submission, and estimates the duration for its listing."""

import math

import sqlalchemy as sa

from adequa.errors import InputError
from adequa.stats import pay
from adequa.studies.recruiting.ledger import format_cents, remove_fees
from adequa.studies.store.schema import units
from adequa.studies.study import Study

# The default submission is short enough to spread the study over this many participants.
_MIN_PARTICIPANT_COUNT = 15


def get_max_answers(study: Study) -> int:
    """Return the maximum number of answers that one participant can give in `study`."""
    answer_count = study.spec.estimate_answer_count(study.size)
    return min(answer_count, study.spec.max_per_person or answer_count)


def _get_task_range(study: Study) -> tuple[int, int]:
    """Return the minimum and maximum number of tasks in one submission."""
    spec = study.spec
    maximum = max(math.ceil(get_max_answers(study) / spec.task_size), 1)
    return min(math.ceil(spec.min_answers_per_participant / spec.task_size), maximum), maximum


def check_task_count(study: Study, task_count: int) -> int:
    minimum, maximum = _get_task_range(study)
    if not minimum <= task_count <= maximum:
        raise InputError(f"Give {minimum:,} to {maximum:,} tasks for a submission, not {task_count:,}.")
    return task_count


def choose_task_count(
    connection: sa.Connection, study: Study, task_seconds: float, needed_answers: int, *, smallest: bool
) -> int:
    """Return the default number of tasks in one Prolific submission.

    With `smallest`, return the lowest count that meets the study's minimum and Prolific's minimum hourly pay.
    """
    spec, (minimum, maximum) = study.spec, _get_task_range(study)
    if study.kind_name == "questionnaire":
        # A reader grades every system's translation of a text.
        counts = sa.select(sa.func.count()).where(units.c.study_id == study.id).group_by(units.c.segment)
        minimum = math.ceil(max(connection.scalars(counts)) / spec.task_size)
    total_tasks = needed_answers // spec.task_size
    if spec.budget_cents is not None:
        total_tasks = min(total_tasks, remove_fees(spec.budget_cents, spec.fee_rate) // spec.reward_cents)
    # A last task that cannot be filled would be paid in full.
    max_task_count = pay.count_submission_tasks(task_seconds, get_max_answers(study) // spec.task_size)
    preferred_count = 1 if smallest else min(max(total_tasks // _MIN_PARTICIPANT_COUNT, 1), max_task_count)
    # More tasks amortize the screening and survey time, which can raise hourly pay to Prolific's minimum.
    candidates = range(preferred_count, max_task_count + 1)
    task_count = next(
        (count for count in candidates if _meets_minimum_pay(study, count, task_seconds)), max_task_count
    )
    return min(max(task_count, minimum), maximum)


def _estimate_seconds(study: Study, task_count: int, task_seconds: float) -> float:
    return pay.estimate_submission_seconds(
        task_count, task_seconds, screening=bool(study.spec.screening), survey=bool(study.spec.survey)
    )


def _meets_minimum_pay(study: Study, task_count: int, task_seconds: float) -> bool:
    seconds_per_task = _estimate_seconds(study, task_count, task_seconds) / task_count
    minimum_reward = pay.compute_reward(pay.MINIMUM_HOURLY[study.spec.currency], seconds_per_task)
    return study.spec.reward_cents / 100 >= minimum_reward


def estimate_minutes(study: Study, task_count: int, task_seconds: float) -> int:
    """Return the estimated duration of a submission in whole minutes, including screening and survey.

    Raises InputError if the hourly pay is below Prolific's minimum.
    """
    spec = study.spec
    seconds, reward_cents = _estimate_seconds(study, task_count, task_seconds), task_count * spec.reward_cents
    hourly, minimum = pay.compute_hourly_pay(reward_cents / 100, seconds), pay.MINIMUM_HOURLY[spec.currency]
    if not _meets_minimum_pay(study, task_count, task_seconds):
        task_reward = pay.format_money(pay.compute_reward(minimum, seconds / task_count), spec.currency)
        more_tasks_help = pay.compute_hourly_pay(spec.reward_cents / 100, task_seconds) > minimum
        raise InputError(
            f"{format_cents(study, reward_cents)} for a submission of {seconds / 60:.3g} minutes"
            f"{', with what comes before and after its tasks,' if spec.screening or spec.survey else ''} is "
            f"{pay.format_money(hourly, spec.currency)} an hour, "
            f"below Prolific's minimum of {pay.format_money(minimum, spec.currency)}. "
            f"Raise the reward to at least {task_reward} a task"
            f"{', or put more tasks in a submission' if more_tasks_help else ''}."
        )
    # Prolific takes whole minutes, and rounding up must not put the pay below its minimum.
    return min(math.ceil(seconds / 60), math.floor(round(seconds / 60 * hourly / minimum, 6)))
