"""Builds the study metadata and the aggregated survey answers for a report."""

from datetime import UTC, datetime

import polars as pl

from adequa.studies.study import Study
from adequa.text.languages import get_language_name

# Reports are shared, so they omit free text and show these columns only as counts.
_SURVEY_TITLES = {
    "survey_native_language": "Native language",
    "survey_birth_country": "Country of birth",
    "survey_residence": "Country of residence",
}
# A less frequent answer could identify a participant.
_MIN_GROUP_SIZE = 3


def describe_study(study: Study, participants: pl.DataFrame) -> dict[str, str]:
    source, target = (
        get_language_name(study.spec.source_language),
        get_language_name(study.spec.target_language),
    )
    screening_results = participants["screening"].drop_nulls()
    metadata = {
        "Languages": f"{source} to {target}" if source and target else None,
        "Created": f"{datetime.fromtimestamp(study.created_at, UTC):%Y-%m-%d}",
        "Passed screening": f"{(screening_results == 'passed').sum():,} of {len(screening_results):,}"
        if len(screening_results)
        else None,
    }
    return {name: value for name, value in metadata.items() if value}


def count_survey_answers(participants: pl.DataFrame) -> dict[str, pl.DataFrame]:
    tables = {}
    for column, title in _SURVEY_TITLES.items():
        if column in participants.columns and participants[column].count():
            # Group case-insensitively ("japan", "Japan"), but display an original spelling ("USA").
            normalized = pl.col(column).str.to_lowercase()
            frequent_answer = pl.when(pl.len().over(normalized) >= _MIN_GROUP_SIZE).then(
                pl.col(column).min().over(normalized)
            )
            tables[title] = (
                participants.drop_nulls(column)
                .select(frequent_answer.otherwise(pl.lit("Other")).alias(title))
                .group_by(title)
                .len("People")
                .sort("People", title, descending=[True, False])
            )
    return tables
