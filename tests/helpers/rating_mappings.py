"""Helpers that read small rating tables and apply the column mappings that a MappingError suggests."""

import polars as pl
import pytest

from adequa.formats.ratings.reader import read_ratings
from adequa.formats.tables.mapping import MappingError
from adequa.formats.tables.source import Upload


def build_file(text, name="r.csv"):
    """Return a file whose lines are separated by " / " in `text`."""
    return Upload(name, text.replace(" / ", "\n").encode())


def compute_means(ratings, criterion=None):
    """Return each system's mean score, for the first criterion unless one is named."""
    rows = ratings.select_scored_rows(criterion or next(iter(ratings.scales)))
    means = rows.join(ratings.items, on="output").group_by("system").agg(pl.mean("score").round(6))
    return dict(means.rows())


def get_readings(source, **options):
    with pytest.raises(MappingError) as raised:
        read_ratings(source, **options)
    return raised.value.interpretations


def read_with_suggestion(source, description, **options):
    """Expect a MappingError, then read `source` with the first suggestion that mentions `description`."""
    suggestion = next(
        candidate for candidate in get_readings(source, **options) if description in candidate.description
    )
    columns = {**options.pop("columns", {}), **suggestion.columns}
    return read_ratings(source, columns=columns, **options, **suggestion.options)
