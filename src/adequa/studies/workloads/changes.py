"""Requester actions on workloads: inviting annotators, changing their limits and moving their work."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

import sqlalchemy as sa

from adequa.errors import ConflictError, InputError
from adequa.formats.annotators import MAX_QUOTA, AnnotatorEntry, normalize_name
from adequa.formats.tables.columns import format_truncated_list
from adequa.stats.workload_plan import Scope
from adequa.studies import management
from adequa.studies.kinds.rating.spec import get_rating_spec
from adequa.studies.kinds.rating.tables import items
from adequa.studies.models import Participant
from adequa.studies.participants import admission, tasks
from adequa.studies.queries import load_participants
from adequa.studies.spec import format_suggestion
from adequa.studies.store import Store, Transaction
from adequa.studies.store.schema import assignments, reservations
from adequa.studies.store.schema import tasks as task_table
from adequa.studies.study import Study, update_study
from adequa.studies.workloads import planning

_NO_LIMIT_WORDS = frozenset({"all", "any", "*", "-", "–", "—", "n/a", "na"})


def save_annotators(
    store: Store, study: Study, entries: Sequence[AnnotatorEntry], overlap: float | None
) -> list[Participant]:
    """Invite `entries`, or update those whose names are already invited, and return them in order.

    An entry gets a workload if it has limits, already has a workload, or the study has an overlap. Raises
    InputError for an invalid quota or overlap, an unknown document or domain, or an ambiguous name.
    """
    get_rating_spec(study)
    for entry in entries:
        if entry.quota is not None and not 1 <= entry.quota <= MAX_QUOTA:
            raise InputError(f"A quota is a whole number from 1 to {MAX_QUOTA:,}, not {entry.quota}.")

    def save_entries(tx: Transaction, current_study: Study) -> list[Participant]:
        spec = get_rating_spec(current_study)
        if overlap is not None:
            spec = type(spec).validate_settings(spec.model_dump() | {"overlap": overlap})
            update_study(tx, study.id, spec=spec.model_dump_json())
        documents, domains = (_load_labels(tx, study, name) for name in ("document", "domain"))
        annotators = _get_or_create_invitations(tx, current_study, [entry.name for entry in entries])
        for annotator, entry in zip(annotators, entries, strict=True):
            scope = Scope(
                _resolve_labels(entry.documents, documents, "document"),
                _resolve_labels(entry.domains, domains, "domain"),
            )
            if entry.has_limits or spec.overlap or annotator.workload_size is not None:
                planning.save_workload(tx, annotator.id, entry.quota, scope)
        planning.replan_workloads(tx, current_study)
        return annotators

    description = f"Set the workloads of {len(entries):,} annotator{'s' * (len(entries) != 1)}"
    description = description if entries else "Changed the workloads"
    description += f", with overlap {overlap:g}" if overlap is not None else ""
    return management.apply_study_change(store, study, description, save_entries)


def move_work(
    store: Store, study: Study, source_label: str, target_label: str | None, max_count: int | None
) -> tuple[int, int]:
    """Move unfinished blocks to the annotator `target_label`, or to the pool if that is None.

    The last blocks move first, until `max_count` translations have moved. Both quotas follow. Returns the
    numbers of translations that moved and that stay. Raises ConflictError if nothing can move.
    """
    if max_count is not None and max_count < 1:
        raise InputError(f"The number of translations to move must be 1 or more, not {max_count}.")

    def move_blocks(tx: Transaction, current_study: Study) -> tuple[int, int]:
        source = management.load_participant(tx, study, source_label)
        target = management.load_participant(tx, study, target_label) if target_label else None
        if target and (target.id == source.id or not target.invited or target.excluded or target.simulated):
            raise InputError(f"{target_label} cannot take this work. Choose another invited annotator.")
        if not (pending := _load_pending_blocks(tx, source)):
            raise ConflictError(f"{source_label} has no unfinished work.")
        if target and target.workload_size is None:
            planning.save_workload(tx, target.id, 0, Scope())
            planning.reserve_assigned_units(tx, study)
        workload_by_id = planning.load_workloads(tx.connection, study)
        unit_rows = planning.load_units(tx, current_study)
        costs = {unit.id: unit.cost for unit in unit_rows}
        allowed_ids, target_ids = set(costs), _load_reserved_unit_ids(tx, target) if target else set()
        if target:
            scope = workload_by_id[target.id].scope
            allowed_ids = {
                u.id for u in unit_rows if scope.includes_document(u.document, u.domain)
            } - target_ids
        moved: list[list[int]] = []
        moved_count = 0
        for block in filter(allowed_ids.issuperset, reversed(pending)):
            if max_count is None or moved_count < max_count:
                moved.append(block)
                moved_count += sum(costs[unit_id] for unit_id in block)
        if not moved:
            raise ConflictError(
                f"{target_label} already has all the unfinished work of {source_label}, or is limited to "
                "other documents or domains. Choose another annotator."
            )
        moved_ids = {unit_id for block in moved for unit_id in block}
        if not moved_ids.isdisjoint(_load_leased_unit_ids(tx, source)):
            tasks.expire_lease(tx, current_study, source)
        planning.delete_reservations(tx, ((source.id, unit_id) for unit_id in moved_ids))
        source_workload = workload_by_id[source.id]
        source_quota = source_workload.assigned_count - moved_count
        planning.save_workload(tx, source.id, source_quota, source_workload.scope)
        if target:
            planning.append_reservations(tx, target.id, reversed(moved), is_fixed=True)
            if (workload := workload_by_id[target.id]).quota is not None:
                quota = max(workload.quota, moved_count + sum(costs[unit_id] for unit_id in target_ids))
                planning.save_workload(tx, target.id, quota, workload.scope)
        planning.replan_workloads(tx, current_study)
        return moved_count, sum(costs[unit_id] for block in pending for unit_id in block) - moved_count

    description = f"Moved unfinished work of {source_label} to {target_label or 'the pool'}"
    return management.apply_study_change(store, study, description, move_blocks)


def _load_pending_blocks(tx: Transaction, annotator: Participant) -> list[list[int]]:
    query = sa.select(*reservations.c["position", "unit_id"]).where(
        reservations.c.participant_id == annotator.id, ~reservations.c.is_done
    )
    blocks = defaultdict(list)
    for position, unit_id in tx.execute(query.order_by(reservations.c.position)):
        blocks[position].append(unit_id)
    return list(blocks.values())


def _load_reserved_unit_ids(tx: Transaction, annotator: Participant) -> set[int]:
    query = sa.select(reservations.c.unit_id).where(reservations.c.participant_id == annotator.id)
    return set(tx.execute(query).scalars())


def _load_leased_unit_ids(tx: Transaction, annotator: Participant) -> set[int]:
    query = sa.select(assignments.c.unit_id).join(task_table)
    is_leased = (task_table.c.participant_id == annotator.id) & (task_table.c.state == "leased")
    return set(tx.execute(query.where(is_leased)).scalars())


def _get_or_create_invitations(tx: Transaction, study: Study, names: list[str]) -> list[Participant]:
    invited = defaultdict(list)
    for participant, details in load_participants(tx.connection, study):
        if participant.invited and not participant.simulated and (name := details.get(admission.INVITEE)):
            invited[normalize_name(name)].append(participant)
    matches = [invited.get(normalize_name(name), []) for name in names]
    for name, found in zip(names, matches, strict=True):
        if len(found) > 1:
            labels = " and ".join(admission.format_participant_label(each.number) for each in found[:5])
            raise InputError(f"The invitations {labels} are both named {name!r}. Erase one of them.")
    new_names = [name for name, found in zip(names, matches, strict=True) if not found]
    created = iter(admission.insert_invitations(tx, study, new_names) if new_names else ())
    return [found[0] if found else next(created) for found in matches]


def _load_labels(tx: Transaction, study: Study, column_name: str) -> dict[str, set[str]]:
    """Return the study's documents or domains, keyed by their normalized names."""
    column = items.c[column_name]
    query = sa.select(column).where(items.c.study_id == study.id, column.is_not(None)).distinct()
    labels = defaultdict(set)
    for label in tx.execute(query).scalars():
        labels[normalize_name(label)].add(label)
    return dict(labels)


def _resolve_labels(cells: Iterable[str], known: dict[str, set[str]], noun: str) -> frozenset[str]:
    """Return the `known` labels that `cells` name. A cell that is not itself a label is split into a list."""
    labels: set[str] = set()
    for cell in cells:
        for part in _split_cell(cell, known):
            # A spreadsheet may have turned the id 12 into 12.0.
            if matches := known.get(key := normalize_name(part)) or known.get(key.removesuffix(".0")):
                labels |= matches & {part.strip()} or matches
            elif key and key not in _NO_LIMIT_WORDS:
                names = sorted(min(each) for each in known.values())
                hint = format_suggestion(key, names) or f" Its {noun}s are: {format_truncated_list(names)}."
                raise InputError(
                    f"The study has no {noun} {part.strip()[:100]!r}."
                    + (hint if known else f" Its items have no {noun}s.")
                )
    return frozenset(labels)


def _split_cell(cell: str, known: dict[str, set[str]], separators: str = "\n;|,，、") -> list[str]:
    if not separators or normalize_name(cell) in known:
        return [cell]
    return [name for part in cell.split(separators[0]) for name in _split_cell(part, known, separators[1:])]
