"""Withdraws, restores and replaces the systems of a rating study.

No item or answer is deleted. A withdrawn system's items are flagged, and a unit is retired while all its
items are withdrawn. A replacement is a new system, which takes the name of the one that it withdraws.
"""

import json
from itertools import count

import polars as pl
import sqlalchemy as sa

from adequa.errors import InputError, NotFoundError
from adequa.formats.tables.columns import format_truncated_list
from adequa.studies.kinds.rating.spec import get_rating_spec
from adequa.studies.kinds.rating.tables import items, metric_scores
from adequa.studies.matching import match_system_names
from adequa.studies.participants import pool
from adequa.studies.store import Transaction
from adequa.studies.store.schema import units
from adequa.studies.study import Study
from adequa.studies.workloads.planning import replan_workloads


def load_systems(connection: sa.Connection, study: Study) -> dict[str, bool]:
    """Return whether each system is withdrawn, in the order in which the systems were added."""
    query = (
        sa.select(items.c.system, items.c.withdrawn)
        .where(items.c.study_id == study.id, items.c.system.is_not(None))
        .group_by(items.c.system, items.c.withdrawn)
        .order_by(sa.func.min(items.c.id))
    )
    return dict(connection.execute(query).all())


def resolve_system_name(systems: list[str], name: str) -> str:
    """Return the entry of `systems` that `name` refers to. Raises NotFoundError if there is none."""
    if (resolved := match_system_names([name], systems).get(name, name)) not in systems:
        choices = f" The systems are: {format_truncated_list(systems, 20)}." if systems else ""
        raise NotFoundError(f"The study has no system {name!r}.{choices}")
    return resolved


def set_system_withdrawn(tx: Transaction, study: Study, system: str, *, withdrawn: bool) -> None:
    """Withdraw or restore `system`. Raises InputError if too few systems would remain."""
    tx.execute(sa.update(items).where(_match_system(study, system)).values(withdrawn=withdrawn))
    min_count = get_rating_spec(study).min_system_count
    if list(load_systems(tx.connection, study).values()).count(False) < max(min_count, 1):
        remaining = "two systems" if min_count == 2 else "one system"
        raise InputError(f"The study needs at least {remaining}. Add another before withdrawing {system!r}.")
    update_retired_units(tx, study)


def update_retired_units(tx: Transaction, study: Study) -> None:
    """Retire the units whose items are all withdrawn, and reactivate the others."""
    is_retired = ~sa.exists().where(items.c.unit_id == units.c.id, ~items.c.withdrawn)
    statement = sa.update(units).where(units.c.study_id == study.id, units.c.retired != is_retired)
    if tx.execute(statement.values(retired=is_retired, wanted=~is_retired).returning(units.c.id)).all():
        pool.recount_units(tx, study)
        replan_workloads(tx, study)


def archive_system(tx: Transaction, study: Study, system: str) -> str:
    """Withdraw `system` and rename it, with its items and units, to free its name. Return the new name."""
    systems = load_systems(tx.connection, study)
    archived = next(name for n in count(1) if (name := f"{system} (replaced {n})") not in systems)
    rows = tx.execute(
        sa.select(items.c.id, items.c.item, items.c.segment, items.c.unit_id, units.c.name)
        .join_from(items, units)
        .where(_match_system(study, system))
    ).all()
    tx.execute(
        sa.update(items).where(items.c.id == sa.bindparam("item_id")),
        [
            {"item_id": row.id, "item": f"{archived}:{row.segment}", "system": archived, "withdrawn": True}
            for row in rows
        ],
    )
    # A unit is named after its first item, whose id the replacement reuses.
    pool.update_units(
        tx,
        [{"unit": row.unit_id, "name": f"{archived}:{row.segment}"} for row in rows if row.name == row.item],
    )
    return archived


def link_replacement(tx: Transaction, study: Study, system: str, archived: str) -> int:
    """Copy the metric scores of unchanged outputs from `archived` to `system`, and return the changed count.

    A changed output keeps `archived` as the source of its context. Raises InputError if `system` lacks a
    segment of `archived`.
    """
    old, new = (
        pl.DataFrame(
            tx.execute(
                sa.select(*items.c["segment", "id", "unit_id"]).where(_match_system(study, name))
            ).all(),
            {"segment": pl.String, "id": pl.Int64, "unit_id": pl.Int64},
            orient="row",
        )
        for name in (archived, system)
    )
    if missing := old.join(new, on="segment", how="anti")["segment"].to_list():
        raise InputError(
            f"The new output of {system!r} lacks {len(missing):,} of its {old.height:,} segments: "
            f"{format_truncated_list(missing)}. Give all of them, changed or not."
        )
    unchanged = old.join(new, on="unit_id", suffix="_new")
    new_ids = dict(unchanged.select("id", "id_new").rows())
    scores = tx.execute(sa.select(metric_scores).join(items).where(_match_system(study, archived))).mappings()
    if copies := [{**row, "item_id": new_ids[row["item_id"]]} for row in scores if row["item_id"] in new_ids]:
        tx.execute(sa.insert(metric_scores), copies)
    kept_unit_ids, updates = set(unchanged["unit_id"]), []
    query = sa.select(units.c.id, units.c.content).join(items).where(_match_system(study, archived))
    for unit_id, text in tx.execute(query).all():
        content = json.loads(text)
        if unit_id not in kept_unit_ids and content.get("place", [None] * 3)[1] == system:
            content["place"][1] = archived
            updates.append({"unit": unit_id, "content": json.dumps(content, ensure_ascii=False)})
    pool.update_units(tx, updates)
    return new.height - unchanged.height


def _match_system(study: Study, system: str) -> sa.ColumnElement[bool]:
    return sa.and_(items.c.study_id == study.id, items.c.system == system)
