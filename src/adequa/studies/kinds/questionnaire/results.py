"""A questionnaire study's answers as a table of responses."""

import json

import polars as pl
import sqlalchemy as sa

from adequa.stats.questionnaire import GRADE_SCHEMA, Grades, convert_level_to_score
from adequa.studies.kinds.questionnaire.spec import get_questionnaire_spec
from adequa.studies.queries import load_current_answers
from adequa.studies.store.schema import units
from adequa.studies.study import Study


def read_responses(connection: sa.Connection, study: Study) -> pl.DataFrame:
    """Return one row per answer, indicator and system. An ungraded translation has null levels."""
    stored = connection.execute(
        sa.select(units.c.name, units.c.content).where(units.c.study_id == study.id).order_by(units.c.id)
    )
    contents = {name: json.loads(content) for name, content in stored}
    unit_systems = [
        (name, content["text"], system) for name, content in contents.items() for system in content["systems"]
    ]
    indicators = get_questionnaire_spec(study).indicators
    levels = pl.Struct({"levels": pl.Struct({indicator.name: pl.Int64 for indicator in indicators})})
    answers = pl.DataFrame(unit_systems, ["unit", "text", "system"], orient="row").join(
        load_current_answers(connection, study).with_columns(pl.col("value").str.json_decode(levels)),
        on="unit",
        how="left",
        maintain_order="left",
    )
    responses = pl.concat(
        answers.select(
            "row",
            "rater",
            "text",
            "system",
            pl.lit(indicator.category).alias("category"),
            pl.lit(indicator.name).alias("indicator"),
            pl.col("value").struct.field("levels").struct.field(indicator.name).alias("level"),
            pl.col("excluded").fill_null(False),
            "seconds",
            "time",
            simulated=pl.lit(study.simulated),
        )
        for indicator in indicators
    )
    return responses.sort("row", "system", "text", maintain_order=True, nulls_last=True).drop("row")


def build_grades(study: Study, responses: pl.DataFrame) -> Grades:
    rows = responses.filter(~pl.col("excluded")).drop_nulls("level")
    return Grades(
        rows.select(
            "system", "indicator", reader="rater", score=convert_level_to_score(pl.col("level")), count=1
        ).cast(GRADE_SCHEMA),
        tuple(responses["system"].unique(maintain_order=True)),
        {indicator.name: indicator.category for indicator in get_questionnaire_spec(study).indicators},
        study.simulated,
    )
