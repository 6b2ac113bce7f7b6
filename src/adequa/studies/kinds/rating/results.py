"""Loads the answers of a rating study as `Ratings`, the input of every analysis and export."""

from dataclasses import replace

import polars as pl
import sqlalchemy as sa

from adequa.stats.premarks import PREMARK_COUNTS
from adequa.stats.ratings import GOLD_SCHEMA, ITEM_SCHEMA, ROW_SCHEMA, Ratings, Scale
from adequa.stats.sampling import POSITION, STRATUM, find_domain_column
from adequa.studies.kinds.rating.criteria import Criterion
from adequa.studies.kinds.rating.horizon import load_stages
from adequa.studies.kinds.rating.imported_ratings import merge_imported_ratings
from adequa.studies.kinds.rating.metric_scores import load_scores
from adequa.studies.kinds.rating.spec import RatingSpec, get_rating_spec
from adequa.studies.kinds.rating.tables import items
from adequa.studies.kinds.rating.withdrawal import load_systems
from adequa.studies.participants import pool
from adequa.studies.participants.comments import load_comment_column
from adequa.studies.queries import fetch_dataframe, load_current_answers
from adequa.studies.store.schema import tasks, units
from adequa.studies.study import Study

_TEXTS = pl.Struct(dict.fromkeys(("source", "translation", "reference"), pl.String))


def read_ratings(
    connection: sa.Connection, study: Study, *, texts: bool = True, personal: bool = False
) -> Ratings:
    """Return the study's ratings. With `personal`, the rows include the raters' comments."""
    spec = get_rating_spec(study)
    names = [criterion.name for criterion in spec.criteria]
    extra_columns = _get_extra_schema(spec, texts)
    stages = load_stages(connection, study)
    if len(stages) > 1:
        extra_columns["link"] = pl.Boolean()
    value_dtype = pl.Struct(
        {"scores": pl.Struct(dict.fromkeys(names, pl.Float64)), "type": pl.String, **extra_columns}
    )
    answers = load_current_answers(connection, study)
    if personal and spec.comments:
        answers = answers.with_columns(comment=load_comment_column(connection, study))
    answers, stages = merge_imported_ratings(connection, study, answers, stages)
    answers = (
        answers.with_columns(pl.col("value").str.json_decode(value_dtype))
        .unnest("value")
        .with_columns(pl.col("type").fill_null("SYSTEM"), output="unit")
    )
    if personal and spec.comments:
        extra_columns["comment"] = pl.String()
    if has_imports := "imported" in answers.columns:
        extra_columns["imported"] = pl.String()
    if "link" in extra_columns:
        answers = answers.with_columns(pl.col("link").fill_null(False))
    if "screen" in extra_columns:
        answers = answers.with_columns(screen=pl.format("{}-{}", "task", pl.col("screen") + 1))
    rows = pl.concat(
        answers.with_columns(criterion=pl.lit(name), score=_build_score_expression(name)) for name in names
    ).sort("row", maintain_order=True)
    table = _load_items(connection, study, texts)
    gold_scores = table.drop_nulls("gold").select("item", criterion=None, score="gold").cast(GOLD_SCHEMA)
    return Ratings(
        rows=rows.select(*ROW_SCHEMA, "task", "seconds", "time", *extra_columns),
        items=table.drop("gold"),
        scales={criterion.name: _compute_scale(spec, criterion, rows) for criterion in spec.criteria},
        design=replace(
            spec.design,
            unfinished=_is_unfinished(connection, study, answers),
            stages=stages,
            is_randomized=bool(stages and stages[0].depth) and not has_imports,
            withdrawn=tuple(
                name for name, is_withdrawn in load_systems(connection, study).items() if is_withdrawn
            ),
        ),
        known=gold_scores,
        simulated=study.simulated,
        metrics=load_scores(connection, study.id),
    )


def _is_unfinished(connection: sa.Connection, study: Study, answers: pl.DataFrame) -> bool:
    """Return whether a non-adaptive study can still get answers, or was stopped before its planned count."""
    spec, in_study = get_rating_spec(study), units.c.study_id == study.id
    if spec.ratings_per_item is None:
        return False
    is_open = sa.exists().where(in_study, units.c.open == sa.true())
    is_leased = sa.exists().where(tasks.c.study_id == study.id, tasks.c.state == "leased")
    if not connection.scalar(sa.select(is_open | is_leased | pool.select_pending_units(study).exists())):
        return False
    # Excluding a rater from a complete study that stays stopped is not an interim analysis.
    return (
        study.status != "stopped" or answers.filter(type="SYSTEM").height < spec.ratings_per_item * study.size
    )


def _get_extra_schema(spec: RatingSpec, texts: bool) -> dict[str, pl.DataType]:
    """Return the schema of the optional answer columns that `spec` enables.

    `shown` is the text of a degraded translation, which the row's spans and edit refer to.
    """
    present = {
        "spans": spec.severities,
        "edit": spec.measure == "edit_rate",
        "correction": spec.corrections,
        "shown": spec.checks.degraded,
    }
    columns: dict[str, pl.DataType] = {
        name: pl.String() for name, is_present in present.items() if is_present and texts
    }
    if spec.premark and texts:
        columns |= {"premarked_by": pl.String(), **dict.fromkeys(PREMARK_COUNTS, pl.Int64())}
    return {"screen": pl.Int64(), **columns} if spec.side_by_side > 1 else columns


def _build_score_expression(criterion: str) -> pl.Expr:
    score = pl.col("scores").struct.field(criterion)
    # Ranks given as 1, 1, 2 and as 2, 2, 3 are equivalent, and both become 1, 1, 3.
    return (
        -score.rank("min", descending=True).over("screen").cast(pl.Float64) if criterion == "rank" else score
    )


def _compute_scale(spec: RatingSpec, criterion: Criterion, rows: pl.DataFrame) -> Scale:
    if criterion.name != spec.measure:
        return criterion.scale
    if criterion.name == "rank":
        return Scale(-spec.side_by_side, -1, 1)
    # Penalties have no lower bound.
    lowest = rows.filter(criterion=criterion.name)["score"].to_numpy().min(initial=criterion.low)
    return Scale(float(lowest), criterion.high)


def _load_items(connection: sa.Connection, study: Study, texts: bool) -> pl.DataFrame:
    columns = [units.c.name if name == "output" else items.c[name] for name in (*ITEM_SCHEMA, "gold")]
    query = sa.select(*columns, units.c.stratum, items.c.domain).join_from(items, units)
    query = query.where(items.c.study_id == study.id).order_by(items.c.id)
    schema = {**ITEM_SCHEMA, "gold": pl.Float64(), STRATUM: pl.Int64(), "#domain": pl.String()}
    if has_positions := get_rating_spec(study).pass_threshold is not None:
        query = query.add_columns(units.c.sample_position)
        schema[POSITION] = pl.Float64()
    if texts:
        query = query.add_columns(units.c.content, items.c.extra)
        schema |= {"content": pl.String(), "extra": pl.String()}
    table = fetch_dataframe(connection, query, schema)
    for json_column, fields in (("content", _TEXTS), ("extra", None)) if texts else ():
        decoded_columns = table[json_column].str.json_decode(fields, infer_schema_length=None).struct.unnest()
        non_empty_columns = [
            column for column in decoded_columns if column.name not in table.columns and column.count()
        ]
        table = table.drop(json_column).with_columns(column.cast(pl.String) for column in non_empty_columns)
    if has_positions:
        table = table.with_columns(pl.col(POSITION).cast(pl.String))
    if table["#domain"].count():
        table = table.with_columns(pl.col("#domain").alias(find_domain_column(table.columns) or "domain"))
    strata = table[STRATUM].cast(pl.String)
    return table.drop("#domain", STRATUM).with_columns([strata] if strata.count() else [])
