"""Prices a study on Prolific, and publishes it once the total is confirmed."""

import ipaddress
import math
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

import sqlalchemy as sa
from langcodes import Language

from adequa.errors import ConflictError, InputError, LimitError, Message, Setting
from adequa.services.http import RejectedError, ServiceClient, ServiceError
from adequa.services.prolific import ProjectBalance, ProlificClient
from adequa.services.prolific_filters import COUNTRY_FILTER, LANGUAGE_FILTER
from adequa.stats import pay
from adequa.studies import history, public_url
from adequa.studies.participants import admission
from adequa.studies.recruiting import demand, listing, submission_size, sync
from adequa.studies.recruiting.ledger import Ledger, add_fees, find_campaign, format_cents, remove_fees
from adequa.studies.recruiting.sync_lease import acquire_sync_lease, update_campaign
from adequa.studies.recruiting.tables import campaigns
from adequa.studies.store import Store, Transaction
from adequa.studies.study import Study, load_study, record_event
from adequa.text.languages import get_language_name, parse_language

MAX_SLOTS = 10_000
MAX_MINUTES = 600

_PRIVATE_SUFFIXES = (".local", ".localhost", ".internal", ".lan", ".home", ".home.arpa", ".test", ".invalid")
# Large enough that the rounding of Prolific's cost calculator does not affect the fee rate.
_SAMPLE_CENTS, _SAMPLE_PLACES = 1000, 100


@dataclass(frozen=True)
class Quote:
    """The price and terms of publishing a study on Prolific, or of adding participant slots to it.

    Amounts are in cents. `cost` and `total` include Prolific's fees and VAT.
    """

    # The number of participant slots already on Prolific, and the number that publishing adds.
    before: int
    places: int
    # `tasks`, `reward` and `minutes` are those of one submission.
    tasks: int
    reward: int
    screen_reward: int
    minutes: int
    hourly: float
    # The cost of the added slots, from Prolific's cost calculator.
    cost: int
    # The spending cap on Prolific, including later slots, bonuses and screen-outs.
    total: int
    # A description of the eligible participants. None after publication, when the filters are fixed.
    audience: str | None
    fee_rate: float
    project: str
    filters: list[dict[str, Any]]
    url: str

    def format_terms(self, study: Study) -> dict[str, str]:
        hourly = pay.format_money(self.hourly, study.spec.currency)
        places = f"{self.places:,}{' more' if self.before else ''}"
        tasks = f"{self.tasks:,} {'task' if self.tasks == 1 else 'tasks'}"
        steps = {"the language test": study.spec.screening, "the survey": study.spec.survey}
        included_steps = " and ".join(name for name, is_enabled in steps.items() if is_enabled)
        lines = {
            "One submission": f"{tasks}, about {self.minutes} min in all"
            + (f", including {included_steps}" if included_steps else ""),
            "Reward": f"{format_cents(study, self.reward)} a submission "
            f"({hourly} an hour over all {self.minutes} min)",
            "Failing the language test": self.screen_reward
            and f"{format_cents(study, self.screen_reward)} each",
            "Shown to": self.audience,
            "Places now": f"{places}, for {format_cents(study, self.cost)} by Prolific's calculator",
        }
        return {label: text for label, text in lines.items() if text}


def is_public_url(url: str) -> bool:
    host = (urlsplit(url).hostname or "").rstrip(".")
    try:
        return ipaddress.ip_address(host).is_global
    except ValueError:
        return "." in host and not host.endswith(_PRIVATE_SUFFIXES) and not host.replace(".", "").isdigit()


def request_quote(
    store: Store,
    study: Study,
    *,
    places: int | None = None,
    minutes: int | None = None,
    language: str | None = None,
    tasks: int | None = None,
) -> Quote:
    """Validate `study` for publication and return its price. Changes nothing, locally or on Prolific.

    Raises LimitError or InputError for invalid arguments or too low a pay, and ConflictError if the study,
    its budget, the server's URL or the workspace prevents publication.
    """
    if (places is not None and not 0 < places <= MAX_SLOTS) or (
        minutes is not None and not 0 < minutes <= MAX_MINUTES
    ):
        raise LimitError(f"Give 1 to {MAX_SLOTS:,} places, and 1 to {MAX_MINUTES} minutes for a task.")
    with store.read() as connection:
        study = load_study(connection, study.id)
        ledger, needed_answers = (
            Ledger.load_accounts(connection, study),
            demand.estimate_needed_answers(connection, study),
        )
    _check_study(study, needed_answers)
    spec = study.spec
    live_campaign = ledger.campaign if ledger.campaign and ledger.campaign.wanted != "draft" else None
    if live_campaign:
        task_count, submission_minutes = (
            live_campaign.tasks_per_submission,
            live_campaign.draft["estimated_completion_time"],
        )
    else:
        task_count, submission_minutes = _plan_submission(
            store, study, needed_answers, places, minutes, tasks
        )
    reward = task_count * spec.reward_cents
    screen_pay = round(100 * pay.compute_screen_out_pay(spec.currency))
    screen_reward = min(screen_pay, reward - 1) if spec.screening else 0
    url, languages = (
        public_url.load_base_url(store),
        [] if live_campaign else _select_language_filter(study, language),
    )
    with ProlificClient() as prolific:
        _check_public_url(study, url, allow_local=prolific.is_local)
        balance = prolific.fetch_project_balance()
        fee_rate = (
            prolific.fetch_study_cost(_SAMPLE_CENTS, _SAMPLE_PLACES) / (_SAMPLE_CENTS * _SAMPLE_PLACES) - 1
        )
        committed_cents = ledger.prolific_reserved_cents + ledger.unfilled_slot_count * reward
        cap_cents = spec.budget_cents and spec.budget_cents - add_fees(
            ledger.manual_reserved_cents, spec.fee_rate
        )
        max_places = (
            MAX_SLOTS
            if cap_cents is None
            else max((remove_fees(cap_cents, fee_rate) - committed_cents) // reward, 0)
        )
        added_places = places or max(
            min(
                demand.estimate_needed_submissions(ledger, needed_answers, task_count)
                - ledger.unfilled_slot_count,
                max_places,
            ),
            1,
        )
        if added_places > max_places:
            raise ConflictError(
                f"The budget of {format_cents(study, spec.budget_cents or 0)} "
                f"has room for {max_places:,} more places, "
                f"not {added_places:,}, at {format_cents(study, reward)} each. Raise the study's budget "
                "first."
            )
        cost = prolific.fetch_study_cost(reward, added_places)
        filter_choices = {} if live_campaign else prolific.resolve_filters(spec.countries, languages)
    _check_project_balance(study, balance, cost)
    answers_per_submission = min(task_count * spec.task_size, submission_size.get_max_answers(study))
    submission_count = (
        added_places
        if places
        else max(
            added_places, math.ceil(needed_answers / answers_per_submission) - ledger.unfilled_slot_count
        )
    )
    planned_cents = (
        committed_cents
        + submission_count * reward
        + (submission_count + listing.SPARE_SCREEN_OUT_SLOTS) * screen_reward
    )
    # One cent is reserved for rounding on the bonus of each returned submission.
    total = cap_cents or max(
        add_fees(planned_cents + submission_count - added_places, fee_rate),
        cost,
        live_campaign.confirmed if live_campaign else 0,
    )
    if cost > total:
        raise ConflictError(
            f"Prolific asks {format_cents(study, cost)}, which is past the budget. Give fewer places."
        )
    return Quote(
        before=live_campaign.places if live_campaign else 0,
        places=added_places,
        tasks=task_count,
        reward=reward,
        screen_reward=screen_reward,
        minutes=submission_minutes,
        hourly=pay.compute_hourly_pay(reward / 100, 60 * submission_minutes),
        cost=cost,
        total=total,
        audience=None if live_campaign else _describe_audience(filter_choices),
        fee_rate=fee_rate,
        project=balance.project,
        filters=[
            {"filter_id": key, "selected_values": sorted(names)} for key, names in filter_choices.items()
        ],
        url=url,
    )


def create_draft(store: Store, study: Study, quote: Quote) -> None:
    """Create an unpublished draft on Prolific, for review. It costs nothing."""
    _apply_quote(store, study, quote, publish=False)


def publish_study(store: Store, study: Study, quote: Quote, confirmed_cents: int) -> None:
    """Publish `study` on Prolific, or add participant slots if it is already published.

    Raises ConflictError unless `confirmed_cents`, the total that the requester accepted, equals
    `quote.total`.
    """
    if confirmed_cents != quote.total:
        raise ConflictError(
            f"The total is {format_cents(study, quote.total)}, not {format_cents(study, confirmed_cents)}. "
            "Nothing was published."
        )
    _apply_quote(store, study, quote, publish=True)


def _apply_quote(store: Store, study: Study, quote: Quote, *, publish: bool) -> None:
    def build_terms(link: str) -> dict[str, Any]:
        draft = listing.build_draft(study, quote.url, link, quote.minutes, quote.screen_reward, quote.tasks)
        return {
            "draft": draft | {"project": quote.project, "filters": quote.filters},
            "screen_reward": quote.screen_reward,
            "fee_rate": quote.fee_rate,
            "places": quote.places,
            "tasks_per_submission": quote.tasks,
        }

    def insert_campaign(tx: Transaction) -> None:
        if find_campaign(tx.connection, study.id) is None:
            link = admission.generate_link_token()
            initial_values = {
                "link": link,
                "codes": listing.generate_completion_codes(),
                "has_slots": quote.screen_reward > 0,
            }
            tx.execute(sa.insert(campaigns).values(study_id=study.id, **initial_values, **build_terms(link)))

    def record_intent(tx: Transaction) -> None:
        current_study = load_study(tx.connection, study.id)
        _check_study(current_study, 1)
        campaign = tx.execute(sa.select(campaigns).where(campaigns.c.study_id == study.id)).one()
        is_draft = campaign.wanted == "draft"
        if not (publish or is_draft):
            raise ConflictError(f"{study.name} is published already.")
        # This also prevents a resubmitted form from adding its slots twice.
        if quote.before != (0 if is_draft else campaign.places) or current_study.spec != study.spec:
            raise ConflictError("The study has changed since this total was worked out. Look at it again.")
        values = build_terms(campaign.link) if is_draft else {"places": quote.before + quote.places}
        if publish:
            reversible_halt = "stop" if campaign.wanted == "stopped" else "pause"
            values |= {"wanted": "open", "confirmed": quote.total, "lift": reversible_halt}
            description = (
                f"Confirmed {quote.places:,} places and a total of {format_cents(study, quote.total)} on "
                "Prolific"
            )
            record_event(tx, study.id, description)
        update_campaign(tx, study.id, next_sync_at=0, **values)

    store.write(insert_campaign, study.id)
    with ProlificClient() as prolific, acquire_sync_lease(store, study.id) as lease:
        lease.write(record_intent)
        try:
            sync.run_sync(lease, prolific)
        except RejectedError:
            raise
        except ServiceError as error:
            raise type(error)(
                f"{error} The request is recorded, and a running server will finish it."
            ) from None


def _check_study(study: Study, needed_answers: int) -> None:
    if study.simulated:
        raise ConflictError(f"{study.name} holds simulated answers. Clear the rehearsal before recruiting.")
    if study.status != "open":
        raise ConflictError(f"{study.name} is {study.status}. Resume it before recruiting.")
    if study.spec.reward is None:
        raise ConflictError(f"{study.name} has no reward. Set what a task pays first.")
    if not needed_answers:
        raise ConflictError(f"{study.name} needs no more answers.")


def _plan_submission(
    store: Store,
    study: Study,
    needed_answers: int,
    slot_count: int | None,
    task_minutes: int | None,
    task_count: int | None,
) -> tuple[int, int]:
    """Return the number of tasks in one submission, and its duration in minutes."""
    if (
        task_seconds := 60 * task_minutes if task_minutes else history.estimate_task_seconds(store, study)
    ) is None:
        raise InputError(
            "The history knows only how long plain ratings take, so the pay cannot be checked. "
            "Try a task yourself, and give the minutes for a task."
        )
    if task_count is None:
        with store.read() as connection:
            task_count = submission_size.choose_task_count(
                connection, study, task_seconds, needed_answers, smallest=bool(slot_count)
            )
    submission_size.check_task_count(study, task_count)
    return task_count, submission_size.estimate_minutes(study, task_count, task_seconds)


def _select_language_filter(study: Study, requested_language: str | None) -> list[str]:
    """Return the languages that participants must be fluent in.

    Prolific combines choices with OR, so only one is returned, by preference not English. A chat study gets
    both languages.
    """
    if requested_language and requested_language.lower() == "any":
        return []
    requested_language = requested_language and parse_language(requested_language)
    languages = [
        tag
        for tag in (requested_language, study.spec.source_language, study.spec.target_language)
        if tag and get_language_name(tag)
    ]
    if study.kind_name == "chat" and not requested_language:
        return languages
    return (
        languages
        if requested_language
        else sorted(languages, key=lambda tag: Language.get(tag).language == "en")
    )[:1]


def _describe_audience(choices: dict[str, dict[str, str]]) -> str:
    languages, countries = (
        " or ".join(choices.get(key, {}).values()) for key in (LANGUAGE_FILTER, COUNTRY_FILTER)
    )
    return (
        f"Anybody{languages and f' who is fluent in {languages}'}{countries and f', living in {countries}'}"
    )


def _check_public_url(study: Study, url: str, *, allow_local: bool) -> None:
    """Raise ConflictError unless `url` is public and serves `study`.

    `allow_local` accepts a local URL, for use with a local mock of Prolific.
    """
    if not is_public_url(url) and not (allow_local and public_url.is_local_url(url)):
        raise ConflictError(
            Message(
                f"Participants could not reach {url}. Whoever runs the server must put it on a public "
                "address, and give that as its ",
                Setting("public_url"),
                ".",
            )
        )
    try:
        with ServiceClient("The server", url, timeout=10, total_timeout=3) as server:
            server.call("GET", f"/s/{study.link}/state", repeatable=True)["study"]
    except (ServiceError, KeyError, TypeError):
        raise ConflictError(
            Message(
                f"The study does not answer at {url}, so participants could not reach it. Whoever "
                "runs the server should check that it is up, and its ",
                Setting("public_url"),
                ".",
            )
        ) from None


def _check_project_balance(study: Study, balance: ProjectBalance, cost_cents: int) -> None:
    if balance.currency and balance.currency != study.spec.currency:
        raise ConflictError(
            f"The reward is in {study.spec.currency}, but the Prolific workspace pays in {balance.currency}. "
            "Change the study's currency."
        )
    if balance.available is not None and balance.available < cost_cents:
        raise ConflictError(
            f"The Prolific workspace has {format_cents(study, balance.available)}, and the places cost "
            f"{format_cents(study, cost_cents)}. Add money there first."
        )
