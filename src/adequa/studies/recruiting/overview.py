"""Summarizes the status of recruitment and pay from stored data, without calling Prolific."""

from dataclasses import dataclass

from adequa.stats import pay
from adequa.studies import public_url
from adequa.studies.models import Account, Campaign
from adequa.studies.participants.admission import format_participant_label
from adequa.studies.recruiting import demand
from adequa.studies.recruiting.ledger import ACTIVE_STATUSES, Ledger, format_cents, is_timed_out_unpaid
from adequa.studies.store import Store
from adequa.studies.study import Study


@dataclass(frozen=True)
class ProlificOverview:
    id: str | None
    wanted: str
    status: str | None
    paused_there: bool
    summary: str
    places: int
    at_work: int
    approved: int
    screened_out: int
    confirmed: float
    # Bonuses whose outcome is unknown, by rater.
    doubtful: dict[str, float]
    warnings: list[str]
    # Prolific's flag for a median hourly pay below its minimum.
    is_underpaying: bool


@dataclass(frozen=True)
class Overview:
    """A summary of a study's recruitment and pay.

    Amounts are in dollars or pounds. Only `budget` and `committed` include fees.
    """

    currency: str
    reward: float | None
    budget: float | None
    committed: float
    earned: float
    paid: float
    # The amount that the requester must pay manually.
    owed: float
    link: str | None
    prolific: ProlificOverview | None


def load_recruiting_overview(store: Store, study: Study) -> Overview:
    spec = study.spec
    with store.read() as connection:
        ledger = Ledger.load_accounts(connection, study)
        needed_answers = demand.estimate_needed_answers(connection, study) if ledger.campaign else 0
    real_accounts = [account for account in ledger.accounts if not account.simulated]
    link = f"{public_url.load_base_url(store)}/s/{study.link}?{spec.id_parameter}="
    return Overview(
        spec.currency,
        spec.reward,
        spec.budget,
        committed=0 if study.simulated else ledger.committed / 100,
        earned=sum(map(ledger.get_earned_cents, real_accounts)) / 100,
        paid=sum(map(ledger.get_paid_cents, real_accounts)) / 100,
        owed=sum(ledger.get_owed_cents(account) for account in real_accounts if not account.status) / 100,
        link=link if spec.id_parameter and spec.open_link else None,
        prolific=_build_prolific_overview(ledger, ledger.campaign, needed_answers)
        if ledger.campaign
        else None,
    )


def _build_prolific_overview(ledger: Ledger, campaign: Campaign, needed_answers: int) -> ProlificOverview:
    statuses = [account.status for account in ledger.prolific_accounts]
    unconfirmed = [account for account in ledger.prolific_accounts if ledger.has_unconfirmed_bonus(account)]
    warnings = [campaign.problem] if campaign.problem else []
    warnings += [
        f"It is not known whether the bonus of {format_cents(ledger.study, account.bonus)} "
        f"for {format_participant_label(account.number)} was paid. "
        "It is not sent again unless you say that it never arrived."
        for account in unconfirmed
    ]
    if campaign.is_underpaying:
        currency = ledger.study.spec.currency
        warnings.append(
            "Prolific flags this study as underpaying: at the median time taken, its reward is below "
            f"{pay.format_money(pay.MINIMUM_HOURLY[currency], currency)} an hour. "
            "Pause recruiting and adjust the pay on Prolific's site, or it may freeze the account."
        )
    if accounts_to_review := [
        candidate
        for candidate in ledger.prolific_accounts
        if candidate.status == "AWAITING REVIEW" and not ledger.can_approve(candidate)
    ]:
        warnings.append(
            f"Submitted with unfinished or already paid work: {_format_labels(accounts_to_review)}. "
            "Unless they return the study, review them on Prolific: it approves them after 21 days."
        )
    if timed_out := [
        account
        for account in ledger.prolific_accounts
        if is_timed_out_unpaid(account) and ledger.get_owed_cents(account)
    ]:
        warnings.append(
            f"Timed out with work to pay for: {_format_labels(timed_out)}. They are paid when they return "
            "or complete the study, or else approved a day after the timeout. Keep the server running. "
            "If they are still listed then, approve them on Prolific's site."
        )
    if campaign.strangers:
        warnings.append(
            f"Submissions by people who never joined here: {campaign.strangers}. Review them on Prolific."
        )
    return ProlificOverview(
        campaign.remote_id,
        campaign.wanted,
        campaign.remote_status,
        campaign.remote_status == "PAUSED" and not campaign.lift,
        _describe_campaign_status(ledger, campaign, needed_answers),
        campaign.places,
        at_work=sum(status in ACTIVE_STATUSES for status in statuses),
        approved=statuses.count("APPROVED"),
        screened_out=sum(account.step == "screened_out" for account in ledger.prolific_accounts),
        confirmed=campaign.confirmed / 100,
        doubtful={format_participant_label(account.number): account.bonus / 100 for account in unconfirmed},
        warnings=warnings,
        is_underpaying=bool(campaign.is_underpaying),
    )


def _format_labels(accounts: list[Account]) -> str:
    return ", ".join(format_participant_label(account.number) for account in accounts)


def _describe_campaign_status(ledger: Ledger, campaign: Campaign, needed_answers: int) -> str:
    status = campaign.remote_status
    if campaign.wanted == "draft":
        return (
            "Not published." if status is None else "A draft, which costs nothing until you publish it here."
        )
    if campaign.wanted == "stopped":
        if status in ("ACTIVE", "PAUSED"):
            return "Being stopped."
        return (
            "Stopped." if campaign.next_sync_at is None else "Stopped. The last people are still to be paid."
        )
    if campaign.wanted == "paused" or ledger.study.status != "open":
        return "Being paused." if status == "ACTIVE" else "Paused. Active participants can finish."
    if not needed_answers:
        return (
            "The study needs nobody more. Stop it to free the money that Prolific holds for unfilled places."
        )
    if not ledger.can_pay_submission:
        return "The confirmed total is used up, and the study needs more answers. Add places to go on."
    if status == "PAUSED" and not campaign.lift:
        return "Paused on Prolific's own site."
    if status in (None, "UNPUBLISHED", "PUBLISHING"):
        return "Being published."
    return "Recruiting. Places are added as the study needs them."
