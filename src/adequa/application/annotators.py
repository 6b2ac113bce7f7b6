"""Inviting annotators with workloads, moving their work, and listing every rater's progress and quality."""

from collections.abc import Sequence
from dataclasses import dataclass

from adequa.application.links import Invitation, build_participant_link, invite_participants
from adequa.application.results import StudyResult
from adequa.errors import InputError
from adequa.formats.annotators import AnnotatorEntry, normalize_name, read_annotators
from adequa.formats.tables.reader import TableSource
from adequa.stats.rater_performance import measure_rater_performance
from adequa.studies.kinds.rating.horizon import compute_budget
from adequa.studies.kinds.rating.results import read_ratings
from adequa.studies.kinds.rating.spec import get_rating_spec
from adequa.studies.models import Participant
from adequa.studies.participants.admission import INVITEE, format_participant_label
from adequa.studies.participants.identification import find_participant
from adequa.studies.queries import load_participants
from adequa.studies.store import Store
from adequa.studies.study import Study
from adequa.studies.workloads import changes
from adequa.studies.workloads.planning import Workload, get_coverage_warnings, load_workloads


@dataclass(frozen=True)
class AnnotatorInvitation(Invitation):
    quota: int | None = None
    # The number of translations reserved for them, or None if they take work from the pool.
    assigned: int | None = None


@dataclass(frozen=True)
class InviteAnnotatorsResult:
    invitations: list[AnnotatorInvitation]
    warnings: list[str]


@dataclass(frozen=True)
class MoveResult(StudyResult):
    source: str
    # None if the work returned to the pool.
    target: str | None
    moved: int
    # The number of unfinished translations that `source` keeps.
    remaining: int

    def __str__(self) -> str:
        kept_text = f" {self.source} still has {self.remaining:,} to rate." * bool(self.remaining)
        return (
            f"Moved {self.moved:,} translation{'s' * (self.moved != 1)} from {self.source} "
            f"to {self.target or 'the pool'}.{kept_text}"
        )


@dataclass(frozen=True)
class AnnotatorSummary:
    rater: str
    name: str | None
    invited: bool
    status: str
    quota: int | None
    documents: list[str]
    domains: list[str]
    assigned: int | None
    # Of `assigned` if they have a workload. Otherwise it equals `answers`, which includes hidden checks.
    done: int
    answers: int
    active_seconds: float = 0.0
    words_per_hour: float | None = None
    checks: int = 0
    checks_passed: int = 0
    shared_ratings: int = 0
    agreement: float | None = None

    @property
    def has_unfinished_work(self) -> bool:
        return self.done < (self.assigned or 0)

    @property
    def can_take_work(self) -> bool:
        return self.invited and self.status in ("invited", "started", "finished")


@dataclass(frozen=True)
class AnnotatorList(StudyResult):
    overlap: float
    annotators: list[AnnotatorSummary]
    warnings: list[str]


def invite_annotators(
    store: Store,
    study: Study,
    entries: Sequence[AnnotatorEntry],
    base_url: str,
    *,
    table: TableSource | None = None,
    columns: dict[str, str] | None = None,
    overlap: float | None = None,
) -> InviteAnnotatorsResult:
    """Invite `entries` and the annotators in `table`, and plan their workloads.

    A name that is already invited keeps its link and gets the new limits. Plain names, without a table, a
    limit or an overlap, always get new links, in a study of any kind. Raises InputError.
    """
    has_overlap = overlap is not None or dict(study.spec).get("overlap")
    if table is None and not has_overlap and not any(entry.has_limits for entry in entries):
        result = invite_participants(store, study, [entry.name for entry in entries], base_url)
        return InviteAnnotatorsResult([AnnotatorInvitation(**vars(each)) for each in result.invitations], [])
    listed, warnings = ([], []) if table is None else read_annotators(table, columns)
    entries = [*entries, *listed]
    if not entries and overlap is None:
        raise InputError("Give at least one annotator.")
    names = [name for entry in entries if (name := normalize_name(entry.name))]
    if len(set(names)) < len(names):
        raise InputError("Two annotators have the same name. Give each a unique name.")
    annotators = changes.save_annotators(store, study, entries, overlap)
    with store.read() as connection:
        workload_by_id = load_workloads(connection, study)
        participants = load_participants(connection, study)
        warnings += get_coverage_warnings(connection, study) + _get_limit_warnings(study, workload_by_id)
    invitations = [
        AnnotatorInvitation(
            format_participant_label(row.number),
            entry.name,
            build_participant_link(base_url, row.token),
            entry.quota,
            workload_by_id[row.id].assigned_count if row.id in workload_by_id else None,
        )
        for row, entry in zip(annotators, entries, strict=True)
    ]
    return InviteAnnotatorsResult(invitations, warnings + _warn_of_shortfalls(participants, workload_by_id))


def move_work(
    store: Store, study: Study, source: str, target: str | None, max_count: int | None = None
) -> MoveResult:
    """Move the unfinished work of `source` to `target`, or to the pool. Each is a label or a name."""
    source = find_participant(store, study, source)[0]
    target = find_participant(store, study, target)[0] if target else None
    return MoveResult(study.name, source, target, *changes.move_work(store, study, source, target, max_count))


def list_annotators(store: Store, study: Study) -> AnnotatorList:
    """Return everybody who was invited to or joined the rating study, with their progress and quality."""
    overlap = get_rating_spec(study).overlap
    with store.read() as connection:
        ratings, participants = read_ratings(connection, study), load_participants(connection, study)
        workload_by_id = load_workloads(connection, study)
        warnings = get_coverage_warnings(connection, study) + _get_limit_warnings(study, workload_by_id)
    performance = measure_rater_performance(ratings).rows_by_key("rater", named=True, unique=True)
    summaries = []
    for row, details in participants:
        if row.consented_at or row.invited:
            label, workload = format_participant_label(row.number), workload_by_id.get(row.id)
            summaries.append(
                AnnotatorSummary(
                    rater=label,
                    name=details.get(INVITEE),
                    invited=row.invited and not row.simulated,
                    status=_get_status(row, workload),
                    quota=workload.quota if workload else None,
                    documents=sorted(workload.scope.documents) if workload else [],
                    domains=sorted(workload.scope.domains) if workload else [],
                    assigned=workload.assigned_count if workload else None,
                    done=workload.done_count if workload else row.answered,
                    answers=row.answered,
                    **performance.get(label, {}),
                )
            )
    warnings += _warn_of_shortfalls(participants, workload_by_id)
    return AnnotatorList(study.name, overlap, summaries, warnings)


def _get_status(participant: Participant, workload: Workload | None) -> str:
    if participant.excluded:
        return "excluded"
    if participant.step in ("erased", "screened_out"):
        return participant.step
    if not participant.consented_at:
        return "invited"
    is_finished = workload.done_count == workload.assigned_count if workload else participant.finished_at
    return "dismissed" if participant.dismissed else "finished" if is_finished else "started"


def _get_limit_warnings(study: Study, workload_by_id: dict[int, Workload]) -> list[str]:
    """Return a warning if the workloads and their hidden checks exceed the budget or `max_total`."""
    spec = get_rating_spec(study)
    answer_count = spec.estimate_answer_count(sum(each.assigned_count for each in workload_by_id.values()))
    if (limit := compute_budget(spec)) is None or answer_count <= limit:
        return []
    return [
        f"The workloads need about {answer_count:,} ratings, but the study's limits allow {limit:,}. "
        "Raise its budget or its total of ratings, or some workloads stay unfinished."
    ]


def _warn_of_shortfalls(
    participants: list[tuple[Participant, dict[str, str]]], workload_by_id: dict[int, Workload]
) -> list[str]:
    """Return a warning for each annotator who has no work, or less than 90% of their quota."""
    return [
        f"{details.get(INVITEE) or format_participant_label(row.number)} has {workload.assigned_count:,} "
        f"translations to rate{f', for a quota of {workload.quota:,}' if workload.quota else ''}. "
        "The remaining work is assigned to others, is outside their limits, or does not fit the quota."
        for row, details in participants
        if (workload := workload_by_id.get(row.id))
        and workload.is_active
        and workload.assigned_count < 0.9 * (1 if workload.quota is None else workload.quota)
    ]
