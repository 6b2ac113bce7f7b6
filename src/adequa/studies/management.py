"""Requester actions on a study: creation, adding items, updates, erasure and deletion."""

import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

import sqlalchemy as sa

from adequa.errors import ConflictError, InputError, NotFoundError
from adequa.formats.metrics.reader import read_metric_files
from adequa.studies import lifecycle, recounts, setting_changes, spending
from adequa.studies.definition import Definition
from adequa.studies.input_files import InputFiles
from adequa.studies.kinds.rating.glossary import read_study_glossary, replace_glossary
from adequa.studies.kinds.rating.metric_scores import add_items_with_scores
from adequa.studies.models import Participant
from adequa.studies.names import validate_name
from adequa.studies.participants import admission, pool, tasks
from adequa.studies.recruiting import campaign_status, ledger
from adequa.studies.roles import Role, require_owner, require_role
from adequa.studies.scoring.study_jobs import requeue_scorers
from adequa.studies.store import Store, Transaction
from adequa.studies.store.schema import participants, personal, studies, units
from adequa.studies.study import (
    AddItemsResult,
    Status,
    Study,
    load_study,
    record_event,
    reload_study,
    update_study,
)
from adequa.studies.workloads.planning import replan_workloads

T = TypeVar("T")

# Stored in the study's history, where a restore looks for it.
REPORT_LINK_WITHDRAWN = "Withdrew the report's link"
INVITATION_REPLACED = "Replaced the link of "

# Settings that may change after collection starts. The others would change what an answer means.
# Each kind adds its own `adjustable_settings`.
_ADJUSTABLE_LIMITS = ("max_total", "max_per_person", "closes", "budget")
_ADJUSTABLE_TERMS = ("reward", "currency", "fee_rate", "id_parameter", "completion_url", "countries")


def validate_study_name(name: str) -> str:
    return validate_name(name, "study")


def create_study(
    store: Store,
    owner_id: int,
    name: str,
    definition: Definition,
    project_id: int | None = None,
    *,
    is_restricted: bool = False,
) -> tuple[Study, AddItemsResult]:
    name = validate_study_name(name)
    if definition.spec.is_past_closing:
        raise InputError("The closing date is in the past.")
    return lifecycle.insert_study(store, owner_id, name, definition, project_id, is_restricted)


def add_study_items(store: Store, study: Study, input_files: InputFiles) -> AddItemsResult:
    """Add the new items and the metric scores of `input_files`, and return the counts and warnings."""
    input_files = replace(input_files, role=study.role).reject_unused_files(
        study.kind.file_keys, study.kind_name
    )
    metric_files = read_metric_files(input_files.metrics, input_files.columns)
    terms, glossary_warnings = read_study_glossary(input_files, study.spec)
    if terms:
        glossary_warnings.append(f"The study's glossary now has {len(terms):,} entries.")

    def update_glossary(tx: Transaction, current_study: Study) -> AddItemsResult:
        replace_glossary(tx, current_study, terms)
        return AddItemsResult(0, 0, 0, glossary_warnings)

    if terms and not input_files.has_items:
        added = apply_study_change(store, study, "Was given a glossary", update_glossary)
        if not metric_files:
            return added
    if metric_files and not input_files.has_items:
        return apply_study_change(
            store,
            study,
            "Was given metric scores",
            lambda tx, current_study: add_items_with_scores(
                tx, current_study, None, metric_files, input_files
            ),
        )
    items, warnings = study.kind.read_added_items(store, study, input_files)

    def insert_items(tx: Transaction, current_study: Study) -> AddItemsResult:
        if terms:
            update_glossary(tx, current_study)
        if metric_files:
            result = add_items_with_scores(tx, current_study, items, metric_files, input_files)
        else:
            result = current_study.kind.add_items(tx, current_study, items)
        replan_workloads(tx, current_study)
        if result.items:
            requeue_scorers(tx, study.id)
        return result

    def load_revision(tx: Transaction) -> int:
        return load_study(tx.connection, study.id).revision

    # Write optimistically, since most of the time is spent reading the existing items.
    added = store.write_optimistic(
        partial(_apply_and_log, study, f"Was given {len(items):,} items", insert_items),
        study.id,
        load_revision,
    )
    warnings += [*added.warnings, *glossary_warnings, *study.kind.get_item_warnings(items, study.spec)]
    if study.status == "stopped" or study.remaining == 0:
        warnings.append(
            "The study is stopped or at its limit, so nobody gets the new items. "
            "Resume it or extend its limits to open it again."
        )
    return replace(added, warnings=warnings)


def set_status(store: Store, study: Study, status: Status) -> None:
    """Pause, stop or reopen `study`. Leased tasks can still be submitted, and all answers are kept.

    Raises ConflictError if `status` is not "stopped" and the closing date has passed.
    """

    def update_status(tx: Transaction, current_study: Study) -> None:
        if status != "stopped" and current_study.spec.is_past_closing:
            raise ConflictError("The study's closing date has passed. Extend it with a later date first.")
        update_study(tx, study.id, status=status)
        if "stopped" in (status, current_study.status):
            campaign_status.stop_campaign(tx, current_study)

    apply_study_change(
        store,
        study,
        {"open": "Resumed", "paused": "Paused", "stopped": "Stopped"}[status],
        update_status,
        is_free=status != "open",
    )
    campaign_status.sync_pending_changes(store, study)


def extend_study(store: Store, study: Study, changes: Mapping[str, Any], *, confirmed_cents: int = 0) -> str:
    """Change the limits or the terms of pay, and return a message that states the study's new status.

    A stopped study reopens only if `changes` raise a limit and do not lower the budget. A higher reward
    raises UnconfirmedDebtError unless `confirmed_cents` equals what it adds to the pay for past work.
    """
    adjustable = (*study.kind.adjustable_settings, *_ADJUSTABLE_LIMITS, *_ADJUSTABLE_TERMS)
    # A name that is no setting of this kind fails the spec's validation below.
    if not changes or changes.keys() & (type(study.spec).model_fields.keys() - set(adjustable)):
        raise InputError(f"Give a new value for one or more of: {', '.join(adjustable)}.")
    for name in sorted(changes.keys() & {"budget", *_ADJUSTABLE_TERMS}):
        require_owner(study.role, f"change `{name}`")

    def apply_changes(tx: Transaction, current_study: Study) -> str:
        old_settings = current_study.spec.model_dump()
        spec = type(current_study.spec).validate_settings(old_settings | dict(changes))
        if (current_study.spec.answers_per_unit is None) != (spec.answers_per_unit is None):
            raise InputError(
                "A study cannot switch between adaptive and fixed collection, whose analyses differ. "
                "Change max_ratings or precision if it is adaptive, and ratings_per_item if it is fixed."
            )
        should_reopen = current_study.status == "stopped" and setting_changes.is_extension(
            current_study.spec, spec
        )
        if spec.is_past_closing and (should_reopen or spec.closes != current_study.spec.closes):
            raise InputError("The closing date is in the past. Give a later one.")
        if current_study.status == "stopped":
            campaign_status.stop_campaign(tx, current_study)
        update_study(
            tx,
            study.id,
            spec=spec.model_dump_json(),
            status="open" if should_reopen else current_study.status,
        )
        updated_study = load_study(tx.connection, study.id)
        campaign_status.validate_new_terms(tx, updated_study, current_study.spec)
        # The form sends every limit, changed or not.
        new_settings = spec.model_dump()
        has_new_redundancy = any(
            old_settings[name] != new_settings[name] for name in current_study.kind.adjustable_settings
        )
        (recounts.start_recount if has_new_redundancy else pool.reset_answer_limit)(tx, updated_study)
        if has_new_redundancy:
            replan_workloads(tx, updated_study)
        setting_changes.check_debt_is_confirmed(tx, current_study, updated_study, confirmed_cents)
        status = (
            "open again"
            if should_reopen
            else "open"
            if current_study.status == "open"
            else f"still {current_study.status}"
        )
        message = f"The change is saved. {study.name} is {status}."
        if credited_count := ledger.credit_unpaid_answers(tx, updated_study):
            message += f" Late answers that were unpaid and are now owed: {credited_count:,}."
        return message

    summary = ", ".join(f"{name} {'unset' if value is None else value}" for name, value in changes.items())
    message = apply_study_change(store, study, f"Changed: {summary}", apply_changes)
    recounts.finish_recount(store, study)
    return message


def set_rater_excluded(store: Store, study: Study, rater: str, *, excluded: bool = True) -> None:
    """Exclude a rater's answers from the results, or include them again, and recount their units."""

    def update_exclusion(tx: Transaction, current_study: Study) -> None:
        participant = load_participant(tx, study, rater)
        tx.execute(
            sa.update(participants).where(participants.c.id == participant.id).values(excluded=excluded)
        )
        if current_study.kind.recounts_all_on_exclusion:
            recounts.start_recount(tx, current_study)
        else:
            pool.recount_units(tx, current_study, pool.match_assigned_units(participant))
        replan_workloads(tx, current_study)

    apply_study_change(store, study, f"{'Excluded' if excluded else 'Took back'} {rater}", update_exclusion)
    recounts.finish_recount(store, study)


def erase_personal_data(store: Store, study: Study, rater: str, *, allow_unpaid: bool = False) -> None:
    """Delete the personal data of the participant labelled `rater`. Their answers remain, pseudonymized.

    Raises ConflictError if the requester owes them money, unless `allow_unpaid` is true.
    """

    def get_retained_keys(tx: Transaction, current_study: Study, participant: Participant) -> list[str]:
        try:
            return campaign_status.get_keys_needed_for_payment(tx, current_study, participant)
        except ConflictError:
            if allow_unpaid:
                return []
            raise

    def load_erasable_participant(tx: Transaction) -> Participant:
        # Raises for an unpaid participant before the kind has erased anything.
        get_retained_keys(tx, study, participant := load_participant(tx, study, rater))
        return participant

    study.kind.erase_participant(store, study, store.write(load_erasable_participant, study.id))

    def delete_details(tx: Transaction, current_study: Study) -> None:
        participant = load_participant(tx, study, rater)
        tasks.release_tasks(tx, current_study, participant)
        is_retained = personal.c.name.in_(get_retained_keys(tx, current_study, participant))
        tx.execute(sa.delete(personal).where(personal.c.participant_id == participant.id, ~is_retained))
        # The token and the completion code would each link the pseudonym to its holder.
        erased_values = {
            "token": admission.generate_link_token(),
            "invited": False,
            "code": None,
            "step": "erased",
        }
        tx.execute(sa.update(participants).where(participants.c.id == participant.id).values(**erased_values))
        if participant.workload_size is not None:
            replan_workloads(tx, current_study)

    apply_study_change(store, study, f"Erased the personal data of {rater}", delete_details)
    lifecycle.purge_study_data(store, study.kind_name)


def replace_invitation(store: Store, study: Study, rater: str) -> None:
    """Replace a personal link, keeping the participant's progress and answers.

    The old link becomes invalid. Raises NotFoundError if `rater` has no invitation.
    """

    def rotate_token(tx: Transaction, _: Study) -> None:
        if not (participant := load_participant(tx, study, rater)).invited:
            raise NotFoundError(f"{study.name} has no invitation {rater!r}.")
        tx.execute(
            sa.update(participants)
            .where(participants.c.id == participant.id)
            .values(token=admission.generate_link_token())
        )

    apply_study_change(store, study, INVITATION_REPLACED + rater, rotate_token)


def share_report(store: Store, study: Study, *, shared: bool) -> str | None:
    """Create and return the report's read-only link, or revoke it permanently and return None."""

    def update_report_link(tx: Transaction, current_study: Study) -> str | None:
        link = (current_study.report_link or admission.generate_link_token()) if shared else None
        update_study(tx, study.id, report_link=link)
        return link

    return apply_study_change(
        store, study, "Shared the report" if shared else REPORT_LINK_WITHDRAWN, update_report_link
    )


def begin_simulation(store: Store, study: Study) -> None:
    def mark_simulated(tx: Transaction, current_study: Study) -> None:
        real_participants = sa.select(participants.c.id).where(
            participants.c.study_id == study.id, ~participants.c.simulated
        )
        if tx.execute(
            real_participants.where((participants.c.answered > 0) | (participants.c.step == "task"))
        ).first():
            raise ConflictError(
                f"{study.name} has real answers or active participants. Simulate on a new study."
            )
        if current_study.status != "open":
            raise ConflictError(f"{study.name} is {current_study.status}. Resume it first.")
        campaign_status.check_no_recruiting(tx, current_study)
        update_study(tx, study.id, simulated=True)
        replan_workloads(tx, current_study)

    apply_study_change(
        store,
        study,
        "Began a rehearsal with simulated raters",
        mark_simulated,
        is_free=not spending.has_paid_engine(study.spec),
    )


def clear_simulation(store: Store, study: Study) -> None:
    """Delete the simulated raters and their answers. Raises ConflictError if `study` is not simulated."""

    def delete_simulated_data(tx: Transaction, current_study: Study) -> None:
        if not current_study.simulated:
            raise ConflictError(f"{study.name} has no simulated answers.")
        tx.execute(
            sa.delete(participants).where(participants.c.study_id == study.id, participants.c.simulated)
        )
        tx.execute(sa.update(units).where(units.c.study_id == study.id).values(wanted=True, planned=0))
        update_study(tx, study.id, simulated=False)
        pool.recount_units(tx, current_study)
        replan_workloads(tx, current_study)

    apply_study_change(store, study, "Cleared the rehearsal", delete_simulated_data, is_free=True)


def delete_study(store: Store, study: Study, *, later: bool = False) -> None:
    """Delete `study`. With `later`, only hide it, and leave the deletion to a server's maintenance job."""
    campaign_status.close_campaign(store, study)
    lifecycle.hide_study(store, study)
    if not later:
        lifecycle.delete_hidden_study(store, study.id)
        lifecycle.purge_study_data(store, study.kind_name)
        lifecycle.delete_abandoned_studies(store)


def apply_study_change(
    store: Store,
    study: Study,
    description: str,
    change: Callable[[Transaction, Study], T],
    *,
    is_free: bool = False,
) -> T:
    """Run `change` on the reloaded study in one transaction, and return its result.

    Also records `description` in the study's history and invalidates its cached results.
    Raises ForbiddenError for a viewer, and for an editor of a paid study unless `is_free`, which states that
    `change` cannot lead to more paid answers.
    """
    return store.write(partial(_apply_and_log, study, description, change, is_free=is_free), study.id)


def _apply_and_log(
    study: Study,
    description: str,
    change: Callable[[Transaction, Study], T],
    tx: Transaction,
    *,
    is_free: bool = False,
) -> T:
    current_study = reload_study(tx.connection, study)
    require_role(study.role, Role.EDITOR)
    if not (is_free or spending.can_collect(current_study)):
        require_owner(study.role, "make this change, since the study's answers cost money")
    result = change(tx, current_study)
    update_study(tx, study.id, revision=studies.c.revision + 1, next_refresh_at=0)
    record_event(tx, study.id, description)
    return result


def load_participant(tx: Transaction, study: Study, rater: str) -> Participant:
    number = int(rater[1:]) if re.fullmatch(r"[pP][0-9]{1,9}", rater) else 0
    query = sa.select(participants).where(
        participants.c.study_id == study.id, participants.c.number == number
    )
    if (participant := tx.execute(query).first()) is None:
        raise NotFoundError(
            f"{study.name} has no participant {rater!r}. Participants are named p1, p2 and so on."
        )
    return participant
