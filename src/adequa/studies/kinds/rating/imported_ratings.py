"""Stores and loads ratings that were collected outside a rating study.

They are not answers and have no participant, so they are never paid and no limit counts them.
"""

import hashlib
import unicodedata
from dataclasses import replace

import polars as pl
import sqlalchemy as sa

from adequa.errors import InputError
from adequa.stats.ratings import Ratings, Stage
from adequa.studies.kinds.rating.spec import RatingSpec, get_rating_spec
from adequa.studies.kinds.rating.tables import imported_ratings
from adequa.studies.participants import pool
from adequa.studies.queries import count_study_answers, fetch_dataframe
from adequa.studies.store import Transaction
from adequa.studies.store.schema import units
from adequa.studies.study import Study
from adequa.studies.workloads.planning import replan_workloads

# The prefix of an imported rater's pseudonym, as in "imported1".
RATER_PREFIX = "imported"

# An inferred scale that is this many times narrower than the study's is a different scale.
_MAX_SPAN_RATIO = 4


def match_ratings(spec: RatingSpec, study_items: pl.DataFrame, source: Ratings) -> tuple[pl.DataFrame, int]:
    """Return the ratings of `source` that belong to `study_items`, and the count of the other ratings.

    The table has `output`, `rater` and `value`, which is JSON in the format of an answer. Controls, repeats
    and excluded ratings are dropped. Raises InputError if the criteria or the scales differ.
    """
    if source.simulated:
        raise InputError("These ratings are simulated, so they cannot be imported.")
    if spec.measure == "rank":
        raise InputError("A rank compares the translations of one screen, so ranks cannot be imported.")
    criteria = _match_criteria(spec, source)
    rows = source.rows.filter(~pl.col("excluded"), pl.col("criterion").is_in(criteria), type="SYSTEM")
    keys = _select_keys(source.items)
    has_spans = bool(spec.severities) and "spans" in rows.columns and "translation" in keys
    ratings = rows.group_by("output", "rater", maintain_order=True).agg(
        *(
            pl.col("score").filter(pl.col("criterion") == name).last().alias(f"score.{own_name}")
            for name, own_name in criteria.items()
        ),
        spans=pl.last("spans") if has_spans else None,
    )
    targets = study_items.select(*keys.values(), target="output").unique(list(keys), keep="first")
    outputs = source.items.select(*keys.values(), "output").join(targets, on=list(keys))
    matched = (
        ratings.drop_nulls([f"score.{name}" for name in criteria.values()])
        .join(outputs.unique("output").select("output", "target"), on="output", maintain_order="left")
        .unique(["target", "rater"], keep="first", maintain_order=True)
    )
    if matched.is_empty():
        raise InputError(
            f"None of the {ratings.height:,} ratings matches an item of the study by {' and '.join(keys)} "
            f"and has a score for {' and '.join(criteria.values())}."
        )
    scores = pl.struct(pl.col(f"score.{name}").alias(name) for name in criteria.values())
    value = pl.struct(scores.alias("scores"), *(["spans"] if has_spans else [])).struct.json_encode()
    return matched.select("rater", output="target", value=value), ratings.height - matched.height


def _select_keys(source_items: pl.DataFrame) -> dict[str, pl.Expr]:
    """Return the columns that identify an item. Texts are preferred, since a name may denote other output."""
    filled = {column.name for column in source_items if column.count()}
    if "translation" in filled:
        names = ["source" if "source" in filled else "segment", "translation"]
        return {
            name: pl.col(name).fill_null("").str.normalize("NFC").str.strip_chars()
            for name in names
            if name in filled
        }
    return {name: pl.col(name) for name in (("system", "segment") if "system" in filled else ("item",))}


def _match_criteria(spec: RatingSpec, source: Ratings) -> dict[str, str]:
    """Map the criteria of `source` to those of `spec`. Raises InputError if one is missing or off scale."""
    names, criteria = {name.casefold(): name for name in source.scales}, {}
    is_single = len(names) == len(spec.criteria) == 1 and "score" in (*names, spec.criteria[0].name)
    for criterion in spec.criteria:
        name = next(iter(source.scales)) if is_single else names.get(criterion.name.casefold())
        if name is None:
            raise InputError(
                f"The study asks for {criterion.name!r}, but the ratings have {', '.join(source.scales)}."
            )
        scale, scores = source.scales[name], source.select_scored_rows(name)["score"].to_numpy()
        if criterion.name == spec.measure:
            is_same_scale = bool((scores <= criterion.high).all())
        elif source.design.stages:
            is_same_scale = (scale.low, scale.high) == (criterion.low, criterion.high)
        else:
            is_in_range = bool(((criterion.low <= scores) & (scores <= criterion.high)).all())
            is_same_scale = is_in_range and scale.span * _MAX_SPAN_RATIO > criterion.scale.span
        if not is_same_scale:
            raise InputError(
                f"The ratings of {name!r} are on a scale from {scale.low:g} to {scale.high:g}, and the "
                f"study's runs from {criterion.low:g} to {criterion.high:g}. The scales must be equal."
            )
        criteria[name] = criterion.name
    return criteria


def insert_ratings(tx: Transaction, study: Study, origin: str, ratings: pl.DataFrame) -> int:
    """Store the new rows of `ratings`, from `match_ratings`, and return their count.

    A rating is not new if `origin` has supplied the rater's rating of that output, or if every one of
    `ratings` is stored already, as when a file is imported again under another name.
    """
    unit_query = sa.select(units.c.name, units.c.id).where(units.c.study_id == study.id)
    unit_ids = dict(tx.execute(unit_query).all())
    # A rater's name may be personal data, so only a digest is stored.
    digests = {
        rater: hashlib.sha256(unicodedata.normalize("NFC", f"{study.link}/{rater}").encode()).hexdigest()[:16]
        for rater in ratings["rater"].unique()
    }
    rows = [(unit_ids[output], digests[rater], value) for rater, output, value in ratings.iter_rows()]
    stored = tx.execute(sa.select(imported_ratings).where(imported_ratings.c.study_id == study.id)).all()
    if set(rows) <= {(row.unit_id, row.rater, row.value) for row in stored}:
        return 0
    supplied = {(row.unit_id, row.rater) for row in stored if row.origin == origin}
    common = {"study_id": study.id, "origin": origin, "position": count_study_answers(tx.connection, study)}
    new_rows = [
        common | {"unit_id": unit_id, "rater": rater, "value": value}
        for unit_id, rater, value in rows
        if (unit_id, rater) not in supplied
    ]
    if new_rows:
        tx.execute(sa.insert(imported_ratings), new_rows)
        _update_units(tx, study)
    return len(new_rows)


def _update_units(tx: Transaction, study: Study) -> None:
    in_study, siblings = units.c.study_id == study.id, units.alias()
    rating_count = sa.select(sa.func.count()).where(imported_ratings.c.unit_id == units.c.id)
    tx.execute(sa.update(units).where(in_study).values(imported=rating_count.scalar_subquery()))
    if get_rating_spec(study).compares_systems:
        # The study's raters rate these units, and must be linked to the raters of the imported ratings.
        has_imported_sibling = sa.exists().where(
            siblings.c.study_id == study.id, siblings.c.segment == units.c.segment, siblings.c.imported > 0
        )
        statement = sa.update(units).where(in_study, units.c.imported == 0, has_imported_sibling)
        tx.execute(statement.values(needs_link=True))
    pool.recount_units(tx, study)
    replan_workloads(tx, study)


def merge_imported_ratings(
    connection: sa.Connection, study: Study, answers: pl.DataFrame, stages: tuple[Stage, ...]
) -> tuple[pl.DataFrame, tuple[Stage, ...]]:
    """Return `answers`, from `load_current_answers`, with the imported ratings, and the adjusted `stages`.

    An imported rating follows the answers that preceded its import, and has its origin in the new column
    `imported`. Each stage's start and budget move by the imported rows that they cover.
    """
    query = (
        sa.select(units.c.name, *imported_ratings.c["origin", "rater", "value", "position"])
        .join_from(imported_ratings, units)
        .where(imported_ratings.c.study_id == study.id)
        .order_by(imported_ratings.c.id)
    )
    schema = dict.fromkeys(("unit", "imported", "rater", "value"), pl.String()) | {"row": pl.Int64()}
    if (imported := fetch_dataframe(connection, query, schema)).is_empty():
        return answers, stages
    first_index = pl.int_range(pl.len()).min().over("imported", "rater")
    imported = imported.with_columns(
        rater=RATER_PREFIX + first_index.rank("dense").cast(pl.String), excluded=False
    )
    merged = pl.concat([imported, answers], how="diagonal").sort("row", maintain_order=True)
    # The number of imported rows before each stage, and then their total.
    counts = [0, *(int((imported["row"] < stage.start).sum()) for stage in stages[1:]), imported.height]
    adjusted_stages = tuple(
        replace(stage, start=stage.start + before, budget=stage.budget and stage.budget + through)
        for stage, before, through in zip(stages, counts, counts[1:], strict=False)
    )
    return merged.with_columns(row=pl.int_range(pl.len(), dtype=pl.Int64)), adjusted_stages
