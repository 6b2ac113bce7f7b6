"""Builds payment sheets, records manual payments and verifies completion codes."""

import hashlib
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import takewhile
from pathlib import PurePath
from typing import TypedDict

import polars as pl
import sqlalchemy as sa

from adequa.errors import ConflictError, InputError, LimitError, NotFoundError
from adequa.formats.tables.reader import read_table
from adequa.formats.tables.source import Source, get_source_name, read_lines
from adequa.studies import public_url
from adequa.studies.models import Account
from adequa.studies.participants.admission import INVITEE, format_participant_label
from adequa.studies.recruiting import claim_text, identity
from adequa.studies.recruiting.claim_text import TableClaim
from adequa.studies.recruiting.ledger import Ledger, format_cents, has_failed_screening
from adequa.studies.recruiting.tables import payouts
from adequa.studies.store import Store, Transaction
from adequa.studies.study import Study, load_study, record_event

MAX_CODE_ROWS = 100_000
PAYMENTS_UNDONE = "Undid recorded payments of "

_HEADER = re.compile(r"(?i)code|id\b|answer|worker|participant")
_HEADER_LINES = 10
_SCHEMA = {
    **dict.fromkeys(("rater", "id", "paid_by", "outcome", "code"), pl.String),
    "answered": pl.Int64,
    **dict.fromkeys(("earned", "paid", "owed"), pl.Float64),
    "currency": pl.String,
    "study": pl.String,
    "unpaid_answers": pl.Int64,
}


class PaymentRow(TypedDict):
    """One row of the payment sheet. Amounts are in `currency`, and `owed` is the amount to pay manually."""

    rater: str
    id: str | None
    paid_by: str
    outcome: str
    code: str | None
    answered: int
    earned: float
    paid: float
    owed: float
    currency: str
    study: str
    unpaid_answers: int


@dataclass(frozen=True)
class SheetRow:
    """One row of an uploaded payment sheet. `study` and `code` identify the study that exported it."""

    earned_cents: int
    # False if the row's `owed` is 0, in which case recording the sheet added no payment.
    was_owed: bool
    study: str | None
    code: str | None


# By participant label: a sheet's row, a total in cents, or None for everything earned.
Payments = Mapping[str, SheetRow | int | None]


def get_fingerprint(study: Study) -> str:
    """Return a short hash of the study's link, which distinguishes studies with the same name."""
    return hashlib.sha256(study.link.encode()).hexdigest()[:8]


def describe_outcome(account: Account) -> str:
    if has_failed_screening(account):
        return "screened out"
    return {"done": "finished", "erased": "erased"}.get(account.step, "not finished")


def load_payment_rows(store: Store, study: Study) -> list[PaymentRow]:
    """Return one row per non-simulated participant, including excluded ones."""
    with store.read() as connection:
        ledger = Ledger.load_accounts(connection, study)
        names = identity.load_personal_values(connection, study.id, INVITEE)
        names |= identity.load_personal_values(connection, study.id, identity.WORKER_ID_KEY)
    return [
        PaymentRow(
            rater=format_participant_label(account.number),
            id=names.get(account.id),
            paid_by="Prolific" if account.status else "requester",
            outcome=describe_outcome(account),
            code=None if account.status else account.code,
            answered=account.answered,
            earned=ledger.get_earned_cents(account) / 100,
            paid=ledger.get_paid_cents(account) / 100,
            owed=0.0 if account.status else ledger.get_owed_cents(account) / 100,
            currency=study.spec.currency,
            study=f"{study.name} ({get_fingerprint(study)})",
            unpaid_answers=account.unpaid,
        )
        for account in ledger.accounts
        if not account.simulated
    ]


def build_payment_sheet(store: Store, study: Study) -> pl.DataFrame:
    return pl.DataFrame(load_payment_rows(store, study), _SCHEMA)


def read_payment_sheet(source: Source) -> dict[str, SheetRow]:
    """Read the payment sheet in `source`, and return its rows by participant label.

    Raises InputError if the column `rater` or `earned` is missing or has an empty cell.
    """
    table = read_table(source, _SCHEMA)
    columns = table.match_headers(dict.fromkeys(("rater", "earned", "owed", "study", "code"), ()))
    if not columns.keys() >= {"rater", "earned"}:
        raise InputError(f"{table.name} needs the payment sheet's columns 'rater' and 'earned'.")
    table = table.filter(~table.get_ids(columns["rater"]).fill_null("").str.contains("(?i)total|^sum"))
    raters, amounts = table.get_ids(columns["rater"]), table.parse_numbers(columns["earned"])
    table.reject_rows(raters.is_null() | amounts.is_null(), "the rater or the amount earned is missing.")
    owed = table.try_parse_numbers(columns["owed"])[0] if "owed" in columns else amounts
    origins, codes = table.get_ids(columns.get("study")), table.get_ids(columns.get("code"))
    return {
        rater: SheetRow(round(earned * 100), owed_amount != 0, origin, code)
        for rater, earned, owed_amount, origin, code in zip(
            raters, amounts, owed, origins, codes, strict=True
        )
    }


def record_payments(store: Store, study: Study, payments: Payments) -> int:
    """Store each participant's paid total from `payments`, and return the newly recorded cents.

    Raises ConflictError if a total exceeds the participant's earnings.
    """

    def store_payments(tx: Transaction) -> int:
        ledger, recorded_cents = Ledger.load_accounts(tx.connection, load_study(tx.connection, study.id)), 0
        for account, payment in _match_accounts(ledger, payments):
            cents = payment.earned_cents if isinstance(payment, SheetRow) else payment
            earned_cents, paid_cents = ledger.get_earned_cents(account), ledger.get_paid_cents(account)
            if (total_cents := earned_cents if cents is None else cents) > earned_cents:
                raise ConflictError(
                    f"{format_participant_label(account.number)} has earned only "
                    f"{format_cents(study, earned_cents)}, not {format_cents(study, total_cents)}. "
                    "Nothing was recorded."
                )
            if total_cents > paid_cents:
                _store_totals(tx, account, [*_load_totals(tx, account), total_cents])
                recorded_cents += total_cents - paid_cents
        if recorded_cents:
            record_event(tx, study.id, f"Recorded {format_cents(study, recorded_cents)} as paid")
        return recorded_cents

    return store.write(store_payments, study.id)


def undo_payments(store: Store, study: Study, payments: Payments) -> int:
    """Undo each participant's last recorded payment. Return the cents that are owed again.

    Where `payments` gives a total, only a payment that brought the participant to that total is undone.
    """

    def revert_totals(tx: Transaction) -> int:
        undone_cents = 0
        for account, payment in _match_accounts(Ledger.load_accounts(tx.connection, study), payments):
            *previous_totals, total = _load_totals(tx, account)
            if isinstance(payment, SheetRow):
                is_match = payment.was_owed and payment.earned_cents == total
            else:
                is_match = payment in (None, total)
            if total and is_match:
                _store_totals(tx, account, previous_totals)
                undone_cents += total - previous_totals[-1]
        if not undone_cents:
            raise ConflictError("No recorded payment matches, so nothing was undone.")
        record_event(tx, study.id, PAYMENTS_UNDONE + format_cents(study, undone_cents))
        return undone_cents

    return store.write(revert_totals, study.id)


def _match_accounts(ledger: Ledger, payments: Payments) -> list[tuple[Account, SheetRow | int | None]]:
    """Return an (account, payment) pair for each entry of `payments`, skipping sheet rows that Prolific pays.

    Raises NotFoundError for an unknown label, and ConflictError for a direct payment to a Prolific
    participant.
    """
    payments = {label.strip().lower(): payment for label, payment in payments.items()}
    accounts = {
        format_participant_label(account.number): account
        for account in ledger.accounts
        if not account.simulated
    }
    if rows := {label: row for label, row in payments.items() if isinstance(row, SheetRow)}:
        _check_sheet_origin(ledger.study, accounts, rows)
    matched = []
    for label, payment in payments.items():
        if (account := accounts.get(label)) is None:
            raise NotFoundError(f"{ledger.study.name} has no participant {label!r}. Nothing was changed.")
        if not account.status:
            matched.append((account, payment))
        elif label not in rows:
            raise ConflictError(f"{label} is paid through Prolific, not by hand. Nothing was changed.")
    return matched


def _check_sheet_origin(study: Study, accounts: Mapping[str, Account], rows: Mapping[str, SheetRow]) -> None:
    """Verify that `rows` were exported from `study`, by the column `study` or else by the completion codes.

    Raises ConflictError if they belong to another study, and InputError if both columns are empty.
    """
    if origins := {row.study for row in rows.values() if row.study}:
        if other_origins := sorted(
            origin for origin in origins if get_fingerprint(study) not in origin.lower()
        ):
            raise ConflictError(
                f"This payment sheet belongs to another study: its column 'study' has {other_origins[0]!r}, "
                f"not '{study.name} ({get_fingerprint(study)})'. Nothing was changed."
            )
        return
    # Erasure deletes a participant's code, so the rows of erased participants cannot be compared.
    codes = {
        label: row.code.upper()
        for label, row in rows.items()
        if row.code and not (label in accounts and accounts[label].step == "erased")
    }
    if not codes:
        raise InputError(
            "This payment sheet has no value under 'study' or 'code', so it could be another study's. "
            "Keep those columns of the downloaded sheet, or record each participant singly."
        )
    for label, code in codes.items():
        if label not in accounts or accounts[label].code != code:
            raise ConflictError(
                f"This payment sheet belongs to another study: {code} is not the completion code of {label} "
                f"in {study.name}. Nothing was changed."
            )


def _load_totals(tx: Transaction, account: Account) -> list[int]:
    """Return the participant's paid total after each recorded payment, starting with 0."""
    payout = tx.execute(sa.select(payouts).where(payouts.c.participant_id == account.id)).first()
    return [*(payout.previous_totals or [0]), payout.cents] if payout and payout.cents else [0]


def _store_totals(tx: Transaction, account: Account, totals: Sequence[int]) -> None:
    values = {"cents": totals[-1], "previous_totals": list(totals[:-1]) or None}
    tx.execute(sa.delete(payouts).where(payouts.c.participant_id == account.id))
    tx.execute(sa.insert(payouts).values(participant_id=account.id, **values))


def find_personal_link(store: Store, study: Study, worker: str) -> str:
    """Return the personal link for the marketplace id `worker`. Raises NotFoundError if it is unknown.

    The requester sends it through the marketplace to a participant who has changed device.
    """
    with store.read() as connection:
        participant = identity.find_participant_by_value(
            connection, study.id, identity.WORKER_ID_KEY, worker.strip().replace("\0", "")
        )
    if participant is None:
        raise NotFoundError(f"Nobody has joined {study.name} with the id {worker!r}.")
    return f"{public_url.load_base_url(store)}/s/{participant.token}"


@dataclass(frozen=True)
class CodeCheckResult:
    code: str
    # valid, screened out, repeated, wrong id or unknown.
    verdict: str
    rater: str | None = None
    id: str | None = None
    answered: int | None = None
    earned: float | None = None


def read_codes(source: Source) -> Sequence[str | TableClaim]:
    """Read a list or a table of completion codes, and return its rows. A code may be in any column."""
    suffix = PurePath(get_source_name(source)).suffix.lower()
    if suffix not in (".xlsx", ".xls", ".ods", ".json", ".jsonl", ".parquet"):
        lines = read_lines(source)
        leading_lines = list(takewhile(lambda line: not claim_text.find_codes(line), lines[:_HEADER_LINES]))
        header_line_number = max(
            (line_number for line_number, line in enumerate(leading_lines, 1) if _HEADER.search(line)),
            default=0,
        )
        if suffix not in (".csv", ".tsv") or not header_line_number:
            return lines[header_line_number:]
    frame = read_table(source, ("code", "completion code", "survey code", "id", "worker id")).frame
    header_text = "\t".join(frame.columns)
    rows = claim_text.parse_table_claims(frame.columns, frame.rows())
    return [header_text, *rows] if claim_text.find_codes(header_text) else rows


def check_codes(store: Store, study: Study, rows: Sequence[str | TableClaim]) -> list[CodeCheckResult]:
    """Verify each completion code in `rows`, and return one result per code.

    A row that contains a marketplace id must contain that of the code's owner. Raises InputError if `rows` is
    blank, and LimitError if it has more than MAX_CODE_ROWS rows.
    """
    claims = [TableClaim(row, {}) if isinstance(row, str) else row for row in rows]
    claims = [claim for claim in claims if claim.text.strip()]
    if not claims:
        raise InputError("There are no codes to check.")
    if len(claims) > MAX_CODE_ROWS:
        raise LimitError(f"At most {MAX_CODE_ROWS:,} rows of codes can be checked at a time.")
    with store.read() as connection:
        ledger, worker_ids = (
            Ledger.load_accounts(connection, study),
            identity.load_personal_values(connection, study.id, identity.WORKER_ID_KEY),
        )
    accounts_by_code = {
        candidate.code: candidate
        for candidate in ledger.accounts
        if candidate.code and not candidate.status and not candidate.simulated
    }
    known_ids = set(map(claim_text.normalize_claim, worker_ids.values()))
    results, used_codes = [], set()
    for claim in claims:
        row = claim.text
        # A participant types the other cells, and could put the owner's id there.
        claimant = claim.get_worker_id(study.spec.id_parameter) or row
        for code in claim_text.find_codes(row, accounts_by_code) or [" ".join(row.split())[:60]]:
            if (account := accounts_by_code.get(code)) is None:
                results.append(CodeCheckResult(code, "unknown"))
                continue
            if worker_id := worker_ids.get(account.id):
                is_wrong_id = not claim_text.contains_id(claimant, worker_id) and claim_text.contains_any_id(
                    row, accounts_by_code
                )
            else:
                is_wrong_id = not known_ids.isdisjoint(claim_text.split_words(row))
            if is_wrong_id:
                verdict = "wrong id"
            else:
                verdict = (
                    "repeated"
                    if code in used_codes
                    else "screened out"
                    if has_failed_screening(account)
                    else "valid"
                )
                used_codes.add(code)
            earned = ledger.get_earned_cents(account) / 100
            results.append(
                CodeCheckResult(
                    code,
                    verdict,
                    format_participant_label(account.number),
                    worker_id,
                    account.answered,
                    earned,
                )
            )
    return results
