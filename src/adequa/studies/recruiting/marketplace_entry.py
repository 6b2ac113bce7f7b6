"""Identifies, verifies and admits participants from a marketplace, and redirects them back to it."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from urllib.parse import quote

import sqlalchemy as sa

from adequa.errors import ConflictError, InputError, ThrottledError
from adequa.studies.models import Participant, State
from adequa.studies.participants import admission
from adequa.studies.recruiting import identity
from adequa.studies.recruiting.identity import SUBMISSION_ID_KEY, WORKER_ID_KEY
from adequa.studies.recruiting.ledger import (
    ACTIVE_STATUSES,
    Ledger,
    find_campaign,
    has_completed_submission,
    has_failed_screening,
    qualifies_for_base_reward,
)
from adequa.studies.recruiting.tables import campaigns, seats
from adequa.studies.store import Store, Transaction
from adequa.studies.store.schema import participants
from adequa.studies.study import Study, load_study

MAX_ID_CHARS = 128
PROLIFIC_PARAMETER = "PROLIFIC_PID"

# The participant's page waits twenty seconds for a reply.
_VERIFY_TIMEOUT_SECONDS = 6
_NOT_FROM_PROLIFIC = (
    "Prolific has no open submission of yours in this study. Open the study from your Prolific page."
)
_RETURN_REQUEST = "Please return your submission on Prolific, which does not count against you."
_TASKS_PER_SUBMISSION = sa.select(campaigns.c.tasks_per_submission).where(
    campaigns.c.study_id == sa.bindparam("study"),
    sa.exists().where(seats.c.participant_id == sa.bindparam("participant")),
)


@dataclass(frozen=True)
class MarketplaceIdentity:
    worker: str
    # The digest of a submission id that Prolific has confirmed.
    submission: str | None = None


def get_query_parameter(query: Mapping[str, str], name: str) -> str:
    return next((value.strip() for key, value in query.items() if key.lower() == name.lower()), "")


def parse_link_identity(study: Study, query: Mapping[str, str]) -> MarketplaceIdentity | None:
    if (parameter_name := study.spec.id_parameter) is None:
        return None
    # Brackets, braces and % indicate a placeholder that the marketplace did not substitute.
    if not re.fullmatch(
        rf"\w[\w .@+:=|/-]{{0,{MAX_ID_CHARS - 1}}}", worker_id := get_query_parameter(query, parameter_name)
    ):
        raise InputError(
            f"Your link lacks your id ({parameter_name}). Open the study from the site that sent you here.",
            reason="id_missing",
        )
    return MarketplaceIdentity(worker_id)


def verify_prolific_identity(store: Store, study_id: int, query: Mapping[str, str]) -> MarketplaceIdentity:
    """Verify the ids in `query` with Prolific, and return them. Must not be called in a write transaction.

    Raises InputError if they match no open submission, ThrottledError if Prolific is unavailable, and
    ConflictError if the campaign is still a draft.
    """
    from adequa.services.http import RejectedError, ServiceError
    from adequa.services.prolific import ProlificClient

    worker_id, submission_id = (
        get_query_parameter(query, PROLIFIC_PARAMETER),
        get_query_parameter(query, "SESSION_ID"),
    )
    with store.read() as connection:
        campaign = find_campaign(connection, study_id)
        if campaign is None or not all(
            re.fullmatch("[0-9A-Za-z]{1,64}", part) for part in (worker_id, submission_id)
        ):
            raise InputError(_NOT_FROM_PROLIFIC, reason="not_from_prolific")
        marketplace_identity = MarketplaceIdentity(
            worker_id, identity.hash_submission_id(campaign, submission_id)
        )
        if _find_returning_participant(connection, study_id, marketplace_identity):
            return marketplace_identity
    try:
        with ProlificClient(
            timeout=_VERIFY_TIMEOUT_SECONDS, total_timeout=_VERIFY_TIMEOUT_SECONDS
        ) as prolific:
            submission = prolific.fetch_submission(submission_id)
    except ServiceError as error:
        if isinstance(error, RejectedError) and error.status in (400, 403, 404):
            raise InputError(_NOT_FROM_PROLIFIC, reason="not_from_prolific") from None
        raise ThrottledError("Prolific cannot confirm your place right now. Please try again.") from None
    is_this_study = campaign.remote_id and campaign.remote_id in (
        submission.study_id,
        submission.parent_study_id,
    )
    if not is_this_study or submission.participant != worker_id or submission.status not in ACTIVE_STATUSES:
        raise InputError(_NOT_FROM_PROLIFIC, reason="not_from_prolific")
    if campaign.wanted == "draft":
        # It was published on Prolific's site without a confirmed total. The next sync pauses it.
        schedule_sync = sa.update(campaigns).where(campaigns.c.study_id == study_id).values(next_sync_at=0)
        store.write(lambda tx: tx.execute(schedule_sync).close(), study_id)
        raise ConflictError(
            f"We are sorry: the study is not open yet. {_RETURN_REQUEST}", reason="not_open_yet"
        )
    return marketplace_identity


def admit_participant(
    tx: Transaction, study: Study, marketplace_identity: MarketplaceIdentity | None
) -> Participant:
    """Return the participant for `marketplace_identity`, creating one if needed.

    A marketplace id is admitted once, and without its submission id it never resumes a session. Raises
    ConflictError for a reused id, or if the budget cannot pay for another submission.
    """
    if marketplace_identity is None:
        return admission.create_participant(tx, study, invited=False)
    if existing := _find_returning_participant(tx.connection, study.id, marketplace_identity):
        return existing
    has_joined = identity.find_participant_by_value(
        tx.connection, study.id, WORKER_ID_KEY, marketplace_identity.worker
    )
    if marketplace_identity.submission is None:
        if has_joined:
            raise ConflictError(
                "This id has already joined the study. Go on in the browser where you began, "
                "or ask the requester for your personal link.",
                reason="id_used",
            )
    elif has_joined or identity.find_participant_by_value(
        tx.connection, study.id, SUBMISSION_ID_KEY, marketplace_identity.submission
    ):
        raise ConflictError(
            f"You have already taken part in this study. {_RETURN_REQUEST}", reason="took_part"
        )
    elif not Ledger.load_for_budget(tx.connection, study).can_pay_submission:
        raise ConflictError(
            f"We are sorry: the study has no paid place left. {_RETURN_REQUEST}", reason="no_place"
        )
    participant = admission.create_participant(tx, study, invited=False)
    identity.store_personal_values(tx, participant, {WORKER_ID_KEY: marketplace_identity.worker})
    if marketplace_identity.submission:
        identity.store_personal_values(tx, participant, {SUBMISSION_ID_KEY: marketplace_identity.submission})
        tx.execute(sa.insert(seats).values(participant_id=participant.id))
    return participant


def _find_returning_participant(
    connection: sa.Connection, study_id: int, marketplace_identity: MarketplaceIdentity
) -> Participant | None:
    """Return the participant with this submission id and worker id, or None.

    The submission id is the credential: only Prolific and the participant know it, unlike the worker id.
    """
    participant = marketplace_identity.submission and identity.find_participant_by_value(
        connection, study_id, SUBMISSION_ID_KEY, marketplace_identity.submission
    )
    return (
        participant
        if participant
        and identity.load_personal_value(connection, participant, WORKER_ID_KEY)
        == marketplace_identity.worker
        else None
    )


def is_different_participant(
    connection: sa.Connection, study_id: int, token: str, query: Mapping[str, str]
) -> bool:
    """Return whether the marketplace id in `query` differs from the one stored for the session `token`."""
    name = load_study(connection, study_id).spec.id_parameter or PROLIFIC_PARAMETER
    link_id = get_query_parameter(query, name) or get_query_parameter(query, PROLIFIC_PARAMETER)
    participant = connection.execute(sa.select(participants).where(participants.c.token == token)).first()
    stored_id = participant and identity.load_personal_value(connection, participant, WORKER_ID_KEY)
    return bool(link_id and stored_id and link_id.lower() != stored_id.lower())


def has_prolific_submission(connection: sa.Connection, study: Study, participant: Participant) -> bool:
    query = sa.select(seats.c.status).where(seats.c.participant_id == participant.id)
    return study.spec.reward is not None and connection.scalar(query) is not None


def limit_to_submission(connection: sa.Connection, study: Study, participant: Participant | None) -> Study:
    """Return `study` with `max_per_person` capped at the size of the participant's Prolific submission."""
    spec = study.spec
    if participant is None or spec.reward is None:
        return study
    task_count = connection.scalar(_TASKS_PER_SUBMISSION, {"study": study.id, "participant": participant.id})
    if task_count is None or (spec.max_per_person or math.inf) <= task_count * spec.task_size:
        return study
    return replace(study, spec=spec.model_copy(update={"max_per_person": task_count * spec.task_size}))


def build_completion_state(connection: sa.Connection, study: Study, participant: Participant) -> State:
    """Return the marketplace-specific fields of the completion page, such as `code` and `redirect`."""
    if has_prolific_submission(connection, study, participant) and (
        campaign := find_campaign(connection, study.id)
    ):
        from adequa.services.prolific import COMPLETION_URL

        is_complete = has_completed_submission(study, campaign, participant)
        outcome = (
            "screened_out" if has_failed_screening(participant) else "done" if is_complete else "gave_up"
        )
        code = campaign.codes[outcome]
        # A submission is paid once, so work cannot be resumed after completion.
        return {"code": code, "redirect": COMPLETION_URL.format(code=code), "more": False}
    url = study.spec.completion_url
    # A URL without {code} credits anyone who opens it, so it is given only to those who qualify.
    if url is None or participant.invited or not ("{code}" in url or qualifies_for_base_reward(participant)):
        return {}
    worker_id = identity.load_personal_value(connection, participant, WORKER_ID_KEY) or ""
    return {
        "redirect": url.replace("{code}", participant.code or "").replace("{id}", quote(worker_id, safe=""))
    }
