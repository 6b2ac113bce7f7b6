"""Computes participants' earnings and the remaining budget. Amounts are in integer cents.

Pay is reserved before a task is leased, under the study's lock, so the budget is a hard cap. An
expired lease reserves nothing: its late answers are `unpaid` until the budget covers them.
"""

import math
import time
from dataclasses import dataclass
from functools import cached_property

import sqlalchemy as sa

from adequa.stats import pay
from adequa.studies.models import Account, Campaign, Participant, ParticipantProgress
from adequa.studies.recruiting.tables import campaigns, payouts, seats
from adequa.studies.store import Transaction
from adequa.studies.store.schema import assignments, participants, studies
from adequa.studies.store.schema import tasks as task_rows
from adequa.studies.study import Study

# Prolific submission statuses: in progress, and ended without the reward.
ACTIVE_STATUSES = ("ACTIVE", "RESERVED")
LAPSED_STATUSES = ("RETURNED", "TIMED-OUT", "SCREENED OUT")
# A bonus that Prolific has not listed after this time needs the requester's review.
BONUS_WAIT_SECONDS = 30 * 60

_CAMPAIGN = sa.select(campaigns).where(campaigns.c.study_id == sa.bindparam("study"))
_PROGRESS_COLUMNS = participants.c["id", "number", "answered", "unpaid", "step", "reason", "code", "excluded"]
_WITH_UNPAID_ANSWERS = (
    sa.select(participants)
    .where(participants.c.study_id == sa.bindparam("study"), participants.c.unpaid > 0)
    .where(participants.c.step != "erased")
    .order_by(participants.c.number)
)
# How many more answers `max_total` pays for, or null without one. Unpaid answers are charged to `remaining`.
_PAYABLE_ANSWER_LIMIT = sa.select(
    studies.c.remaining
    + sa.select(sa.func.sum(participants.c.unpaid))
    .where(participants.c.study_id == studies.c.id)
    .scalar_subquery()
).where(studies.c.id == sa.bindparam("study"))
_LEASED_COUNTS = (
    sa.select(task_rows.c.participant_id, sa.func.count().label("units"))
    .join(assignments, assignments.c.task_id == task_rows.c.id)
    .where(
        task_rows.c.study_id == sa.bindparam("study"), task_rows.c.state == "leased", ~assignments.c.withdrawn
    )
    .group_by(task_rows.c.participant_id)
    .subquery()
)
_CONSENTED_PARTICIPANTS = (
    sa.select(sa.func.coalesce(_LEASED_COUNTS.c.units, 0).label("leased_count"))
    .select_from(
        participants.outerjoin(seats).outerjoin(
            _LEASED_COUNTS, _LEASED_COUNTS.c.participant_id == participants.c.id
        )
    )
    .where(participants.c.study_id == sa.bindparam("study"), participants.c.consented_at.is_not(None))
)
_ACCOUNTS = (
    _CONSENTED_PARTICIPANTS.add_columns(
        *_PROGRESS_COLUMNS, participants.c.simulated, *list(seats.c)[1:], payouts.c.cents
    )
    .add_columns(sa.literal(1).label("participant_count"))
    .outerjoin(payouts, payouts.c.participant_id == participants.c.id)
    .order_by(participants.c.number)
)
_ANONYMOUS_ACCOUNTS = _CONSENTED_PARTICIPANTS.add_columns(
    sa.case((participants.c.id == sa.bindparam("person"), participants.c.id)).label("id"),
    participants.c.code.is_not(None).label("code"),
    *participants.c["answered", "unpaid", "reason"],
    *seats.c["status", "bonus"],
).subquery()
_GROUPED_ACCOUNTS = sa.select(_ANONYMOUS_ACCOUNTS, sa.func.count().label("participant_count")).group_by(
    *_ANONYMOUS_ACCOUNTS.c
)


def add_fees(cents: int, rate: float) -> int:
    return math.ceil(round(cents * (1 + rate), 4))


def remove_fees(cents: int, rate: float) -> int:
    return math.floor(round(cents / (1 + rate), 4))


def format_cents(study: Study, cents: int) -> str:
    return pay.format_money(cents / 100, study.spec.currency)


def find_campaign(connection: sa.Connection, study_id: int) -> Campaign | None:
    return connection.execute(_CAMPAIGN, {"study": study_id}).first()


def has_failed_screening(participant: ParticipantProgress) -> bool:
    return participant.reason == "screened_out"


def count_payable_answers(participant: ParticipantProgress) -> int:
    return participant.answered - participant.unpaid


def qualifies_for_base_reward(participant: ParticipantProgress, min_answers: int = 1) -> bool:
    """Return whether `participant` has `min_answers` payable answers, or was stopped early by the study.

    A participant who failed the screening test never qualifies.
    """
    has_worked = count_payable_answers(participant) >= min_answers
    return not has_failed_screening(participant) and (
        has_worked or participant.reason not in (None, "finished")
    )


def has_completed_submission(study: Study, campaign: Campaign, participant: ParticipantProgress) -> bool:
    """Return whether `participant` has earned the reward listed on Prolific.

    The submission's last task counts as complete with one answer, since it may be shorter than `task_size`.
    """
    return qualifies_for_base_reward(
        participant, (campaign.tasks_per_submission - 1) * study.spec.task_size + 1
    )


def is_timed_out_unpaid(account: Account) -> bool:
    """Return whether the submission of `account` has timed out and has had no bonus."""
    return account.status == "TIMED-OUT" and not account.bonus


def is_bonus_overdue(account: Account) -> bool:
    """Return whether BONUS_WAIT_SECONDS have passed since the `bonus_at` of `account`."""
    return account.bonus_at is not None and account.bonus_at < time.time() - BONUS_WAIT_SECONDS


@dataclass(frozen=True)
class Ledger:
    """The payment accounts of a study's participants, with the calculations of pay and budget.

    An account's `status` is its Prolific submission status, or None if the participant is paid manually.
    """

    study: Study
    campaign: Campaign | None
    accounts: list[Account]

    @classmethod
    def load_accounts(cls, connection: sa.Connection, study: Study) -> "Ledger":
        accounts: list[Account] = list(connection.execute(_ACCOUNTS, {"study": study.id}))
        return cls(study, find_campaign(connection, study.id), accounts)

    @classmethod
    def load_for_budget(
        cls, connection: sa.Connection, study: Study, participant: Participant | None = None
    ) -> "Ledger":
        """Load an aggregated ledger, which is faster to query but supports only budget calculations.

        Identical accounts, except that of `participant`, are merged into one row that carries their count.
        """
        accounts: list[Account] = list(
            connection.execute(
                _GROUPED_ACCOUNTS, {"study": study.id, "person": participant.id if participant else 0}
            )
        )
        return cls(study, find_campaign(connection, study.id), accounts)

    @cached_property
    def reward(self) -> int:
        """The reward of one Prolific submission, in cents."""
        return self.study.spec.reward_cents * (self.campaign.tasks_per_submission if self.campaign else 1)

    @cached_property
    def prolific_accounts(self) -> list[Account]:
        return [account for account in self.accounts if account.status]

    def find_account(self, participant: Participant | None) -> Account | None:
        return next(
            (account for account in self.accounts if participant and account.id == participant.id), None
        )

    def compute_wage(self, answer_count: int) -> int:
        return self.study.spec.reward_cents * answer_count // self.study.spec.task_size

    def get_earned_cents(self, account: Account) -> int:
        if self.campaign is None or account.status is None:
            return self.compute_wage(count_payable_answers(account))
        if has_failed_screening(account):
            return self.campaign.screen_reward
        has_base_reward = account.status not in ("RETURNED", "SCREENED OUT") and self.is_complete(account)
        return max(self.compute_wage(count_payable_answers(account)), self.reward * has_base_reward)

    def is_complete(self, account: Account) -> bool:
        return self.campaign is not None and has_completed_submission(self.study, self.campaign, account)

    def get_paid_cents(self, account: Account) -> int:
        if self.campaign is None or account.status is None:
            return account.cents or 0
        by_status = {"APPROVED": self.reward, "SCREENED OUT": self.campaign.screen_reward}
        return by_status.get(account.status, 0) + (account.bonus if account.bonus_state == "paid" else 0)

    def get_owed_cents(self, account: Account) -> int:
        # Only the requester rejects a submission, on Prolific's site, and that decision is final.
        return (
            0
            if account.status == "REJECTED"
            else max(self.get_earned_cents(account) - self.get_paid_cents(account), 0)
        )

    def is_settled(self, account: Account) -> bool:
        return account.status not in (*ACTIVE_STATUSES, "AWAITING REVIEW") and not self.get_owed_cents(
            account
        )

    def can_approve(self, account: Account) -> bool:
        """Return whether the submission of `account` is complete and its approval would not overpay.

        Approval overpays if a bonus paid for the work while the submission was timed out.
        """
        return self.is_complete(account) and account.bonus + self.reward <= self.get_earned_cents(account)

    def has_unconfirmed_bonus(self, account: Account) -> bool:
        return account.bonus_state == "sending" or (
            account.bonus_state == "sent" and is_bonus_overdue(account)
        )

    def get_reserved_cents(self, account: Account, extra_units: int = 0) -> int:
        """Return the maximum pay of `account`, in cents, if it leased `extra_units` more units."""
        wage = self.compute_wage(count_payable_answers(account) + account.leased_count + extra_units)
        if account.status is None:
            return wage
        if account.status == "SCREENED OUT":
            return self.get_earned_cents(account)
        # The extra cent covers the rounding of the fee on a bonus.
        if account.status == "RETURNED":
            cents = max(wage, self.get_earned_cents(account))
            return cents and cents + 1
        # A timed-out submission can still be completed, and Prolific approves it after 21 days unreviewed.
        bonus = max(wage - self.reward, account.bonus)
        return self.reward + (bonus and bonus + 1)

    @cached_property
    def prolific_reserved_cents(self) -> int:
        unmatched_cents = self.campaign.stray if self.campaign else 0
        return (
            sum(
                self.get_reserved_cents(account) * account.participant_count
                for account in self.prolific_accounts
            )
            + unmatched_cents
        )

    @cached_property
    def manual_reserved_cents(self) -> int:
        return sum(
            self.get_reserved_cents(account) * account.participant_count
            for account in self.accounts
            if account.status is None
        )

    @cached_property
    def unfilled_slot_count(self) -> int:
        """The number of participant slots that Prolific may still assign."""
        if self.campaign is None or self.campaign.wanted == "draft":
            return 0
        filled_count = sum(
            account.participant_count
            for account in self.prolific_accounts
            if account.status not in (*LAPSED_STATUSES, "REJECTED")
        )
        return max(self.campaign.places - filled_count - self.campaign.strangers, 0)

    @property
    def committed(self) -> int:
        """The total of paid, owed and reserved cents, including fees."""
        rate = self.campaign.fee_rate if self.campaign else 0
        return add_fees(self.manual_reserved_cents, self.study.spec.fee_rate) + add_fees(
            self.prolific_reserved_cents, rate
        )

    def get_available_cents(self, *, on_prolific: bool, keep_places: bool = True) -> float:
        """Return the uncommitted budget in cents, excluding fees, or infinity if there is no limit.

        `on_prolific` selects the budget for Prolific participants, which the confirmed total also caps.
        `keep_places` also reserves the reward of every unfilled Prolific slot.
        """
        spec, campaign = self.study.spec, self.campaign
        keep_places = keep_places and campaign is not None and campaign.wanted != "stopped"
        prolific_cents = self.prolific_reserved_cents + self.unfilled_slot_count * self.reward * keep_places
        if on_prolific and campaign:
            cap_cents = campaign.confirmed
            if spec.budget_cents is not None:
                cap_cents = min(
                    cap_cents, spec.budget_cents - add_fees(self.manual_reserved_cents, spec.fee_rate)
                )
            return remove_fees(cap_cents, campaign.fee_rate) - prolific_cents
        if spec.budget_cents is None:
            return math.inf
        remaining_cents = spec.budget_cents - add_fees(prolific_cents, campaign.fee_rate if campaign else 0)
        return remove_fees(remaining_cents, spec.fee_rate) - self.manual_reserved_cents

    @property
    def can_pay_submission(self) -> bool:
        return self.get_available_cents(on_prolific=True, keep_places=False) >= self.reward

    def _is_pay_final(self, account: Account) -> bool:
        """Return whether the submission of `account` has ended, and no sync will pay for further work."""
        is_syncing = self.campaign is not None and self.campaign.next_sync_at is not None
        return account.status not in (None, *ACTIVE_STATUSES) and not (
            is_syncing and is_timed_out_unpaid(account)
        )

    def count_affordable_units(self, participant: Participant | None, size: int) -> int:
        """Return how many additional units, up to `size`, the budget can pay `participant` for.

        A `participant` of None stands for a new participant.
        """
        account = self.find_account(participant)
        if account and self._is_pay_final(account):
            return 0
        available = max(self.get_available_cents(on_prolific=bool(account and account.status)), 0)
        reserved = self.get_reserved_cents(account) if account else 0

        def compute_cost(count: int) -> int:
            return (
                self.get_reserved_cents(account, count) - reserved
                if account
                else max(self.compute_wage(count), 1)
            )

        return next((count for count in range(size, 0, -1) if compute_cost(count) <= available), 0)

    @property
    def can_pay_new_participant(self) -> bool:
        """Whether the budget covers the smallest task: one answer, a ranking of two, or a two-player chat."""
        min_size = self.study.spec.min_task_size
        return bool(self.count_affordable_units(None, min_size) == min_size)


def is_budget_spent(connection: sa.Connection, study: Study, participant: Participant | None = None) -> bool:
    """Return whether the budget cannot pay for more work by `participant` (None: a new participant)."""
    if study.spec.budget is None:
        return False
    ledger = Ledger.load_for_budget(connection, study, participant)
    return not (
        ledger.count_affordable_units(participant, 1) if participant else ledger.can_pay_new_participant
    )


def is_exhausted(connection: sa.Connection, study: Study) -> bool:
    """Return whether the budget is spent, and none of it is reserved for Prolific participants."""
    if study.spec.budget is None:
        return False
    ledger = Ledger.load_for_budget(connection, study)
    is_recruiting = (
        ledger.campaign is not None and ledger.campaign.wanted != "stopped" and ledger.unfilled_slot_count
    )
    has_active_submission = any(
        account.status in ACTIVE_STATUSES and not account.code for account in ledger.prolific_accounts
    )
    return not (ledger.can_pay_new_participant or is_recruiting or has_active_submission)


def limit_task_size_to_budget(tx: Transaction, study: Study, participant: Participant, size: int) -> int:
    """Return `size`, reduced to the number of units that the budget can pay for.

    For a study with a budget or a campaign, this credits unpaid answers first.
    """
    if study.spec.reward is None or (
        study.spec.budget is None and not find_campaign(tx.connection, study.id)
    ):
        return size
    credit_unpaid_answers(tx, study)
    return Ledger.load_for_budget(tx.connection, study, participant).count_affordable_units(participant, size)


def count_payable_late_answers(tx: Transaction, study: Study, participant: Participant, count: int) -> int:
    """Return how many of `count` answers submitted without a lease fit both the budget and `max_total`."""
    count = limit_task_size_to_budget(tx, study, participant, count)
    return count if study.spec.reward is None else _limit_to_max_total(tx, study, count)


def credit_unpaid_answers(tx: Transaction, study: Study) -> int:
    """Mark unpaid answers as payable, as far as the budget and `max_total` allow, and return their count."""
    if study.spec.reward is None:
        return 0
    credited_count = 0
    for participant in tx.execute(_WITH_UNPAID_ANSWERS, {"study": study.id}).all():
        ledger = Ledger.load_for_budget(tx.connection, study, participant)
        if count := ledger.count_affordable_units(
            participant, _limit_to_max_total(tx, study, participant.unpaid)
        ):
            update = sa.update(participants).where(participants.c.id == participant.id)
            tx.execute(update.values(unpaid=participant.unpaid - count))
            credited_count += count
    return credited_count


def _limit_to_max_total(tx: Transaction, study: Study, count: int) -> int:
    limit = tx.execute(_PAYABLE_ANSWER_LIMIT, {"study": study.id}).scalar()
    return count if limit is None else min(count, max(int(limit), 0))
