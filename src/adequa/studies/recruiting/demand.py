"""Estimates how many more answers and submissions a study needs."""

import math

import sqlalchemy as sa

from adequa.studies.kinds.rating.linking import LINK_PERIOD
from adequa.studies.kinds.rating.spec import RatingSpec
from adequa.studies.recruiting.ledger import ACTIVE_STATUSES, Ledger
from adequa.studies.recruiting.submission_size import get_max_answers
from adequa.studies.store.schema import units
from adequa.studies.study import Study

# Participant slots ("places") on Prolific cannot be withdrawn, so they are added in small batches.
MAX_OPEN_SLOTS = 20

# An adaptive study rarely closes a unit with fewer answers than this.
_TYPICAL_ANSWERS = 4


def estimate_needed_answers(connection: sa.Connection, study: Study) -> int:
    """Return the estimated number of additional answers that `study` needs, capped by `max_total`."""
    demand = estimate_answer_demand(connection, study)
    return demand if study.remaining is None else min(demand, study.remaining)


def estimate_answer_demand(
    connection: sa.Connection, study: Study, typical_answers: int = _TYPICAL_ANSWERS
) -> int:
    """Return the number of further answers that the open units need, ignoring the study's limits.

    The count is exact for a fixed number of answers per unit. A comparison is assumed to run to its horizon,
    and any other adaptive study to need `typical_answers` per unit. Linking ratings are estimated.
    """
    spec = study.spec
    is_open = (units.c.study_id == study.id, units.c.open == sa.true())
    groups = sa.select(sa.func.min(units.c.id), sa.func.count()).where(*is_open)
    groups = groups.group_by(units.c.taken, units.c.quota, units.c.needs_link)
    needed_count, is_paired = 0, isinstance(spec, RatingSpec) and spec.margin is not None
    for unit_id, unit_count in connection.execute(groups).all():
        unit = connection.execute(sa.select(units).where(units.c.id == unit_id)).one()
        later_counts = range(unit.taken + 1, spec.answers_per_unit or unit.quota or typical_answers)
        answer_count = unit_count * (
            1
            + sum(
                study.kind.compute_priority(study, unit, claimed_count)[0] for claimed_count in later_counts
            )
        )
        has_links = unit.needs_link and spec.allows_linking_ratings
        needed_count += answer_count + has_links * answer_count // (1 if is_paired else LINK_PERIOD - 1)
    return spec.estimate_answer_count(needed_count)


def estimate_needed_submissions(ledger: Ledger, answer_count: int, tasks_per_submission: int) -> int:
    """Return the number of new Prolific submissions needed to collect `answer_count` unleased answers.

    Answers expected from active submissions are subtracted first. The result is at most `MAX_OPEN_SLOTS`.
    """
    answers_per_submission = max(
        min(tasks_per_submission * ledger.study.spec.task_size, get_max_answers(ledger.study)), 1
    )
    active_accounts = [
        account
        for account in ledger.prolific_accounts
        if account.status in ACTIVE_STATUSES and not (account.reason or account.code)
    ]
    expected_answers = sum(
        max(answers_per_submission - account.answered - account.leased_count, 0)
        for account in active_accounts
    )
    return max(min(math.ceil((answer_count - expected_answers) / answers_per_submission), MAX_OPEN_SLOTS), 0)
