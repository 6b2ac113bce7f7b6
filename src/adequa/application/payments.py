"""Payment status, recording of manual payments, and verification of completion codes."""

from collections.abc import Sequence
from dataclasses import dataclass

from adequa.application.results import StudyResult
from adequa.formats.tables.source import Source
from adequa.studies.recruiting import payment_sheet
from adequa.studies.recruiting.overview import Overview, load_recruiting_overview
from adequa.studies.store import Store
from adequa.studies.study import Study


@dataclass(frozen=True)
class PaymentStatus(Overview, StudyResult):
    """A study's name, payment totals and Prolific campaign status."""


@dataclass(frozen=True)
class PaymentList(StudyResult):
    payments: list[payment_sheet.PaymentRow]


@dataclass(frozen=True)
class RecordedPayments:
    # In dollars or pounds.
    recorded: float


@dataclass(frozen=True)
class UndonePayments:
    # In dollars or pounds.
    undone: float


@dataclass(frozen=True)
class CodeCheckResult(StudyResult):
    codes: list[payment_sheet.CodeCheckResult]


def load_payment_status(store: Store, study: Study) -> PaymentStatus:
    """Return the stored payment totals and campaign status of `study`, without calling Prolific."""
    return PaymentStatus(study=study.name, **vars(load_recruiting_overview(store, study)))


def list_payments(store: Store, study: Study) -> PaymentList:
    return PaymentList(study.name, payment_sheet.load_payment_rows(store, study))


def update_payments(
    store: Store, study: Study, sheet_file: Source | None, totals: dict[str, int | None], *, undo: bool
) -> RecordedPayments | UndonePayments:
    """Record the payments of `sheet_file` and `totals`, or undo them, and return the amount.

    `totals` maps a participant's label to their total pay in cents, or to None for all they have earned.
    It overrides the same participant's row in `sheet_file`.
    """
    payments: payment_sheet.Payments = {
        **(payment_sheet.read_payment_sheet(sheet_file) if sheet_file else {}),
        **totals,
    }
    if undo:
        return UndonePayments(payment_sheet.undo_payments(store, study, payments) / 100)
    return RecordedPayments(payment_sheet.record_payments(store, study, payments) / 100)


def check_codes(store: Store, study: Study, codes: Sequence[str], file: Source | None) -> CodeCheckResult:
    """Verify the completion codes in `codes` and then those in `file`, and return a verdict for each."""
    rows = [*codes, *(payment_sheet.read_codes(file) if file else [])]
    return CodeCheckResult(study.name, payment_sheet.check_codes(store, study, rows))
