"""Builds a study's Prolific listing (description and completion codes), and creates or updates its draft."""

import html
import secrets
from typing import Any

from adequa.services.http import RejectedError, UnknownOutcomeError
from adequa.services.prolific import ProlificClient, RemoteStudy
from adequa.services.prolific_filters import LANGUAGE_FILTER
from adequa.studies.models import Campaign
from adequa.studies.recruiting.ledger import format_cents
from adequa.studies.recruiting.sync_lease import SyncLease, has_pending_call
from adequa.studies.study import Study

# Screen-outs that Prolific allows before it pauses the study, in addition to one per participant slot.
SPARE_SCREEN_OUT_SLOTS = 2

_PLACEHOLDERS = "PROLIFIC_PID={{%PROLIFIC_PID%}}&STUDY_ID={{%STUDY_ID%}}&SESSION_ID={{%SESSION_ID%}}"


def generate_completion_codes() -> dict[str, str]:
    return {outcome: secrets.token_hex(4).upper() for outcome in ("done", "screened_out", "gave_up")}


def build_draft(
    study: Study, url: str, link: str, minutes: int, screen_reward: int, task_count: int
) -> dict[str, Any]:
    spec, reward_cents = study.spec, task_count * study.spec.reward_cents
    task_summary = "one task" if task_count == 1 else f"{task_count:,} tasks"
    paragraphs = [f"{spec.title}. The reward of {format_cents(study, reward_cents)} is for {task_summary}."]
    if task_count > 1:
        paragraphs.append(
            "If you stop early, please return the study. "
            f"You are then paid a bonus of {format_cents(study, spec.reward_cents)} for each submitted task."
        )
    if spec.screening:
        paragraphs.append(
            "The study begins with a short language test. "
            "If it shows that the study does not suit you, you are paid "
            f"{format_cents(study, screen_reward)}."
        )
    return {
        "name": spec.title,
        # Prolific has no idempotency key, so this name is used to find the study if a response is lost.
        "internal_name": f"adequa {link[:12]}",
        "description": "".join(f"<p>{html.escape(text)}</p>" for text in paragraphs),
        "external_study_url": f"{url}/s/{link}?{_PLACEHOLDERS}",
        "prolific_id_option": "url_parameters",
        "estimated_completion_time": minutes,
        "reward": reward_cents,
        "study_labels": ["annotation"],
    }


def build_code_definitions(campaign: Campaign, slots: int) -> list[dict[str, Any]]:
    def build_return_action(reason: str) -> dict[str, Any]:
        return {"action": "REQUEST_RETURN", "return_reason": reason}

    # All participants share the code, so approval depends on the stored answers and not on the code.
    actions = {
        "done": ("COMPLETED", {"action": "MANUALLY_REVIEW"}),
        "gave_up": (
            "OTHER",
            build_return_action(
                "You stopped early. Once you return the study, a bonus pays for any submitted tasks."
            ),
        ),
    }
    if campaign.has_slots:
        payment = {"fixed_screen_out_reward": campaign.screen_reward, "slots": slots}
        actions["screened_out"] = ("FIXED_SCREENOUT", {"action": "FIXED_SCREEN_OUT_PAYMENT", **payment})
    elif campaign.screen_reward:
        reason = "The study needs other language skills. Once you return it, a bonus pays for your time."
        actions["screened_out"] = ("OTHER", build_return_action(reason))
    return [
        {"code": campaign.codes[outcome], "code_type": code_type, "actions": [action], "actor": "participant"}
        for outcome, (code_type, action) in actions.items()
    ]


def ensure_draft_exists(lease: SyncLease, prolific: ProlificClient) -> None:
    """Create the draft on Prolific, unless an earlier attempt has created it.

    Raises UnknownOutcomeError while an earlier call may still take effect.
    """
    campaign = lease.load_campaign()
    if campaign.remote_id:
        return None
    remote_id = None
    if campaign.doubt_until:
        remote_id = prolific.find_study(campaign.draft["project"], campaign.draft["internal_name"])
        if remote_id is None and has_pending_call(campaign):
            raise UnknownOutcomeError(
                "Prolific may still be creating the study. It is looked for again shortly."
            )
    if remote_id is None and campaign.wanted != "stopped":
        try:
            remote_id = lease.call_with_intent(
                lambda: prolific.create_study(_build_request_body(campaign))
            ).id
        except RejectedError as error:
            if not campaign.has_slots or "screen" not in str(error).lower():
                raise
            # Some workspaces lack screen-outs. Participants then return the study and get a bonus instead.
            lease.update_campaign(has_slots=False)
            return ensure_draft_exists(lease, prolific)
    lease.update_campaign(remote_id=remote_id, remote_status=remote_id and "UNPUBLISHED", doubt_until=0)
    return None


def update_draft(prolific: ProlificClient, campaign: Campaign, remote: RemoteStudy) -> RemoteStudy:
    """Update the draft `remote` on Prolific to the terms stored in `campaign`, and return the result.

    Filters and quota weightings that were added on Prolific's site are kept.
    """
    body = _build_request_body(campaign)
    managed_filters = {LANGUAGE_FILTER, *(entry["filter_id"] for entry in body["filters"])}
    remote_filters = {entry["filter_id"]: entry for entry in remote.filters or []}
    filters = []
    for entry in body["filters"]:
        # A filter with the same choices may have quota weightings, which are set on Prolific's site.
        remote_entry = remote_filters.get(entry["filter_id"], {})
        is_same = sorted(remote_entry.get("selected_values") or []) == entry["selected_values"]
        weightings = is_same and remote_entry.get("weightings")
        filters.append(entry | {"weightings": weightings} if weightings else entry)
    filters += [entry for filter_id, entry in remote_filters.items() if filter_id not in managed_filters]
    return prolific.update_study(remote.id, body | {"filters": filters})


def _build_request_body(campaign: Campaign) -> dict[str, Any]:
    codes = build_code_definitions(campaign, campaign.places + SPARE_SCREEN_OUT_SLOTS)
    return {**campaign.draft, "total_available_places": campaign.places, "completion_codes": codes}
