"""Scheduling of a live rating study: computes the allocation plan and stores it in `units`."""

from collections.abc import Mapping
from typing import Any

import polars as pl
import sqlalchemy as sa

from adequa.stats import allocation, sampling, scorecard
from adequa.studies.jobs.offload import run_offloaded_if_large
from adequa.studies.kinds.rating.imported_ratings import RATER_PREFIX
from adequa.studies.kinds.rating.results import read_ratings
from adequa.studies.kinds.rating.spec import MAX_DOCUMENT_SEGMENTS, RatingSpec, get_rating_spec
from adequa.studies.kinds.rating.tables import items
from adequa.studies.models import UnitSchedule
from adequa.studies.participants import pool
from adequa.studies.queries import fetch_dataframe
from adequa.studies.store import Store, Transaction
from adequa.studies.store.schema import participants, units
from adequa.studies.study import Study, load_study

# A plan is stored in batches, so that raters' transactions can run between them.
_BATCH_SIZE = 100
# A unit's stored weight and variance are updated only after a relative change above this.
_TOLERANCE = 0.1
_PLAN_SCHEMA = {
    "wanted": pl.Boolean(),
    "weight": pl.Float64(),
    "variance": pl.Float64(),
    "planned": pl.Int64(),
    "quota": pl.Int64(),
    "stratum": pl.Int64(),
}


def compute_priority(study: Study, unit: UnitSchedule, taken: int) -> tuple[bool, float]:
    return _compute_priority(get_rating_spec(study), taken, unit._mapping)


def _compute_priority(spec: RatingSpec, taken: int, unit: Mapping[Any, Any]) -> tuple[bool, float]:
    """Return whether a unit with `taken` answers and leases is open, and its priority."""
    design = spec.design
    is_open = taken < design.max_ratings and not unit["retired"]
    if spec.stops_at_verdict:
        # A sampled unit gets all of its reviews, before the next unit and even after the verdict.
        is_needed = unit["wanted"] or taken > 0
        return is_open and is_needed, sampling.compute_priority(unit["sample_position"], 1.0, 0.0)
    if design.adaptive:
        is_open = is_open and unit["wanted"] and taken < (unit["quota"] or design.max_ratings)
    if spec.follows_sample:
        rate = max(unit["weight"], 1.0) if spec.aim != "items" else 1.0
        return is_open, sampling.compute_priority(unit["sample_position"], rate, float(taken))
    if not design.adaptive:
        return is_open, -taken
    return is_open, allocation.compute_variance_reduction(
        unit["weight"], unit["variance"], max(taken - unit["planned"], 0)
    )


def update_schedule(store: Store, study: Study) -> None:
    spec = get_rating_spec(study)
    if not (spec.design.adaptive or spec.stops_at_verdict):
        return
    compute_changes = _compute_plan_changes if spec.design.adaptive else _compute_verdict_changes
    changed, raters = run_offloaded_if_large(compute_changes, store, study)
    for batch in changed.iter_slices(_BATCH_SIZE):
        with store.throttle_writes():
            _store_unit_plans(store, study, batch)
    if raters.height:
        _store_rater_plans(store, study, raters)


def _load_unit_plans(connection: sa.Connection, study: Study) -> pl.DataFrame:
    query = sa.select(units.c.name, units.c.id, *(units.c[name] for name in _PLAN_SCHEMA))
    # This order reads the rows sequentially, whereas the priority index would cause random access.
    query = query.where(units.c.study_id == study.id).order_by(units.c.segment)
    return fetch_dataframe(connection, query, {"output": pl.String(), "unit": pl.Int64()} | _PLAN_SCHEMA)


def _compute_verdict_changes(store: Store, study: Study) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Return the units to close or reopen because of their systems' verdicts, and no plan for the raters."""
    with store.read() as connection:
        ratings, stored = read_ratings(connection, study), _load_unit_plans(connection, study)
    is_needed = pl.col("output").is_in(scorecard.find_undecided_outputs(ratings).implode())
    changed = stored.filter(pl.col("wanted") != is_needed).with_columns(wanted=is_needed)
    return changed.drop("output"), pl.DataFrame()


def _compute_plan_changes(store: Store, study: Study) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Return the units whose stored plan is out of date, and the plan for the raters."""
    with store.read() as connection:
        ratings, stored = read_ratings(connection, study, texts=False), _load_unit_plans(connection, study)
        documents = _load_unit_documents(connection, study) if get_rating_spec(study).in_order else None
    plan = allocation.plan_allocation(ratings)
    outputs = plan.outputs if documents is None else _plan_whole_documents(plan.outputs, documents)
    counted = ratings.rows.filter(~pl.col("excluded"), pl.col("type") == "SYSTEM")
    rater_counts = counted.group_by("output").agg(planned=pl.col("rater").n_unique())
    exceeds_tolerance = [
        (pl.col(n) - pl.col(f"{n}_old")).abs() > _TOLERANCE * pl.col(n) for n in ("weight", "variance")
    ]
    differing = [pl.col(n).ne_missing(pl.col(f"{n}_old")) for n in ("wanted", "planned", "quota", "stratum")]
    changed = (
        outputs.rename({sampling.STRATUM: "stratum"})
        .join(rater_counts, on="output", how="left")
        # A comparison's order does not depend on how many answers the plan has seen.
        .with_columns(pl.col("planned").fill_null(0) * (get_rating_spec(study).aim == "items"))
        .join(stored, on="output", suffix="_old")
        .filter(pl.any_horizontal(*exceeds_tolerance, *differing))
    )
    participant_plans = plan.raters.filter(~pl.col("rater").str.starts_with(RATER_PREFIX))
    return changed.select("unit", *_PLAN_SCHEMA), participant_plans


def _load_unit_documents(connection: sa.Connection, study: Study) -> pl.DataFrame:
    """Return each unit's `output`, its claimed count `taken`, and the key of its `document` or part."""
    columns = {
        "output": (units.c.name, pl.String()),
        "taken": (units.c.taken, pl.Int64()),
        "name": (sa.func.coalesce(items.c.document, units.c.segment), pl.String()),
        "part": (items.c.place // MAX_DOCUMENT_SEGMENTS, pl.Int64()),
    }
    query = sa.select(*(column for column, _ in columns.values())).join_from(items, units)
    schema = {name: dtype for name, (_, dtype) in columns.items()}
    table = fetch_dataframe(connection, query.where(items.c.study_id == study.id), schema)
    return table.unique("output").select("output", "taken", document=pl.struct("name", "part"))


def _plan_whole_documents(outputs: pl.DataFrame, documents: pl.DataFrame) -> pl.DataFrame:
    """Return the plan `outputs`, extended so that a rated document is rated whole, and for every system.

    A document is needed for all systems while any of its units is. Otherwise, if it was begun, its unrated
    units get one rating.
    """
    is_needed = pl.col("wanted").any().over("document")
    is_outstanding = ~is_needed & (pl.col("taken") > 0).any().over("document")
    return (
        outputs.join(documents, on="output")
        .with_columns(
            wanted=is_needed | is_outstanding, quota=pl.when(is_outstanding).then(1).otherwise("quota")
        )
        .drop("taken", "document")
    )


def _store_unit_plans(store: Store, study: Study, batch: pl.DataFrame) -> None:
    plans = batch.rows_by_key("unit", named=True, unique=True)

    def update_batch(tx: Transaction) -> None:
        # The study's revision changed after planning, so another update is due.
        if load_study(tx.connection, study.id).revision != study.revision:
            return
        updates = []
        query = sa.select(*units.c["id", "taken", "sample_position", "retired"]).where(units.c.id.in_(plans))
        for unit, taken, position, is_retired in tx.execute(query):
            is_open, priority = _compute_priority(
                get_rating_spec(study),
                taken,
                plans[unit] | {"sample_position": position, "retired": is_retired},
            )
            updates.append({"unit": unit, "open": is_open, "priority": priority, **plans[unit]})
        pool.update_units(tx, updates)

    store.write(update_batch, study.id)


def _store_rater_plans(store: Store, study: Study, raters: pl.DataFrame) -> None:
    statement = sa.update(participants).where(
        participants.c.study_id == study.id, participants.c.number == sa.bindparam("rater")
    )
    number = pl.col("rater").str.slice(1).cast(pl.Int64)
    updates = raters.select(number, "information", dismissed="useless").to_dicts()
    store.write(lambda tx: tx.execute(statement, updates).close(), study.id)
