"""Checks whether a settings change reopens a study, or increases the pay owed for completed work."""

import math

from adequa.errors import ConflictError
from adequa.studies.recruiting.ledger import Ledger, add_fees, format_cents
from adequa.studies.spec import StudySpec
from adequa.studies.store import Transaction
from adequa.studies.study import Study


class UnconfirmedDebtError(ConflictError):
    """A new reward would add `cents` to the pay for past work, and that amount is not confirmed."""

    reason = "unconfirmed"

    def __init__(self, message: str, cents: int) -> None:
        super().__init__(message)
        self.cents = cents


def is_extension(old: StudySpec, new: StudySpec) -> bool:
    """Return whether `new` raises at least one limit of `old`, without lowering its budget."""
    if old.budget is not None:
        if (budget := new.budget or math.inf) < old.budget:
            return False
        # A budget that rises with the price of a task may only cover the work already done.
        if budget > old.budget and (new.reward, new.fee_rate) == (old.reward, old.fee_rate):
            return True
    return any(after > before for before, after in zip(_get_limits(old), _get_limits(new), strict=True))


def _get_limits(spec: StudySpec) -> list[float]:
    """Return the limits other than the budget, each signed so that a larger value collects more."""
    limits = [spec.max_total, spec.max_per_person, spec.closes.timestamp() if spec.closes else None]
    limits += [spec.answers_per_unit, *spec.adaptive_limits]
    return [math.inf if limit is None else limit for limit in limits]


def check_debt_is_confirmed(tx: Transaction, old: Study, new: Study, confirmed_cents: int) -> None:
    """Raise UnconfirmedDebtError unless `confirmed_cents` equals what `new` adds to the pay for past work."""
    if new.spec.reward_cents <= old.spec.reward_cents:
        return
    new_ledger = Ledger.load_accounts(tx.connection, new)
    old_ledger = Ledger(old, new_ledger.campaign, new_ledger.accounts)
    accounts = [
        each
        for each in new_ledger.accounts
        if not each.simulated and new_ledger.get_owed_cents(each) > old_ledger.get_owed_cents(each)
    ]
    cents = sum(
        new_ledger.get_owed_cents(account) - old_ledger.get_owed_cents(account) for account in accounts
    )
    if not cents or cents == confirmed_cents:
        return
    total_cents, fee_rate = sum(map(new_ledger.get_owed_cents, accounts)), new.spec.fee_rate
    message = (
        f"A reward of {format_cents(new, new.spec.reward_cents)} also applies to work already done. "
        f"It adds {format_cents(new, cents)} to the pay of {len(accounts):,} "
        f"{'participant' if len(accounts) == 1 else 'participants'}, "
        f"who will be owed {format_cents(new, total_cents)} in total"
        + (f" ({format_cents(new, add_fees(total_cents, fee_rate))} with fees)." if fee_rate else ".")
    )
    if erased_count := sum(account.step == "erased" for account in accounts):
        message += f" Erased, and so no longer identifiable for payment: {erased_count:,}."
    raise UnconfirmedDebtError(f"{message} The reward cannot be lowered again.", cents)
