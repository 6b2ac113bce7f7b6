"""Reads, stores and loads automatic metric scores for the items of a rating study."""

from collections.abc import Sequence
from dataclasses import replace

import polars as pl
import sqlalchemy as sa

from adequa.formats.metrics.parser import MetricFile
from adequa.formats.metrics.reader import (
    align_files,
    check_pairs,
    get_coverage_warnings,
    merge_files,
    read_metric_files,
)
from adequa.formats.tables.source import get_source_name
from adequa.stats.ratings import METRIC_KEYS
from adequa.studies.input_files import InputFiles
from adequa.studies.kinds.rating.items import insert_items
from adequa.studies.kinds.rating.tables import items, metric_scores
from adequa.studies.queries import fetch_dataframe
from adequa.studies.spec import StudySpec
from adequa.studies.store import Transaction
from adequa.studies.store.schema import units
from adequa.studies.study import AddItemsResult, Study
from adequa.text.languages import get_language_name

_KEYS = list(METRIC_KEYS)


def read_new_scores(
    input_files: InputFiles, table: pl.DataFrame, spec: StudySpec
) -> tuple[pl.DataFrame, list[str]]:
    """Return the scores in `input_files.metrics` for the items in `table` of a new study, and warnings."""
    files = _align_with_items(
        read_metric_files(input_files.metrics, input_files.columns), table, input_files, spec
    )
    metrics = merge_files(files)
    return metrics, [
        *(text for file in files for text in file.warnings),
        *get_coverage_warnings(metrics, table),
    ]


def add_items_with_scores(
    tx: Transaction,
    study: Study,
    table: pl.DataFrame | None,
    files: Sequence[MetricFile],
    input_files: InputFiles,
) -> AddItemsResult:
    """Add the items in `table`, if any, and then the scores in `files` for all the study's items."""
    added, segment_ids = AddItemsResult(0, 0, 0), {}
    if table is not None:
        added, stored_ids = insert_items(tx, study, table)
        segment_ids = dict(zip(table["segment"], stored_ids, strict=True))
    stored = _load_items(
        tx.connection, study.id, with_texts=any("translation" in f.keys or "source" in f.keys for f in files)
    )
    files = [_align_added_file(file, stored, segment_ids, input_files, study.spec) for file in files]
    metrics = merge_files(files)
    warnings = [*added.warnings, *(text for file in files for text in file.warnings)]
    if replaced_count := store_scores(tx, study.id, metrics):
        warnings.append(f"Stored metric scores were replaced by different ones: {replaced_count:,}.")
    warnings += get_coverage_warnings(load_scores(tx.connection, study.id), stored)
    return replace(added, metric_scores=count_scores(metrics), warnings=warnings)


def count_scores(metrics: pl.DataFrame) -> int:
    return sum(column.count() for column in metrics.drop(_KEYS))


def _align_added_file(
    file: MetricFile,
    stored: pl.DataFrame,
    segment_ids: dict[str, str | None],
    input_files: InputFiles,
    spec: StudySpec,
) -> MetricFile:
    """Return `file` aligned with the `stored` items.

    `segment_ids` maps the input ids of the added segments to their stored ids. If these differ, `file` is
    assumed to use the input ids, unless it has other ids too and contains all the stored ids in
    `segment_ids`.
    """
    file_ids = set(file.keys["segment"].unique())
    is_renumbered = any(own_id != stored_id for own_id, stored_id in segment_ids.items())
    if not is_renumbered or (file_ids - segment_ids.keys() and file_ids >= set(segment_ids.values())):
        return _align_with_items([file], stored, input_files, spec)[0]
    ids = pl.DataFrame({"own_id": list(segment_ids), "segment": list(segment_ids.values())})
    added = ids.join(stored, on="segment", maintain_order="left").with_columns(segment="own_id")
    (file,) = _align_with_items([file], added, input_files, spec)
    return replace(file, keys=file.keys.with_columns(pl.col("segment").replace_strict(segment_ids)))


def _align_with_items(
    files: Sequence[MetricFile], table: pl.DataFrame, input_files: InputFiles, spec: StudySpec
) -> list[MetricFile]:
    languages = (spec.source_language, spec.target_language)
    pair = "-".join(languages) if all(map(get_language_name, languages)) else None
    check_pairs(files, [pair or ""])
    paths = {system: get_source_name(source) for system, source in input_files.systems.items()}
    return align_files(files, table, pair, is_complete=True, system_files=paths)


def _load_items(connection: sa.Connection, study_id: int, *, with_texts: bool = False) -> pl.DataFrame:
    schema = {"id": pl.Int64(), **METRIC_KEYS, "metric": pl.Float64()}
    query = sa.select(*items.c[tuple(schema)]).where(items.c.study_id == study_id).order_by(items.c.id)
    if not with_texts:
        return fetch_dataframe(connection, query, schema)
    table = fetch_dataframe(
        connection, query.add_columns(units.c.content).join(units), schema | {"content": pl.String()}
    )
    texts = pl.Struct({"source": pl.String, "translation": pl.String})
    return table.with_columns(pl.col("content").str.json_decode(texts)).unnest("content")


def _load_score_rows(connection: sa.Connection, study_id: int) -> pl.DataFrame:
    query = sa.select(metric_scores).join(items).where(items.c.study_id == study_id)
    return fetch_dataframe(
        connection, query, {"item_id": pl.Int64(), "metric": pl.String(), "score": pl.Float64()}
    )


def store_scores(tx: Transaction, study_id: int, metrics: pl.DataFrame) -> int:
    """Store `metrics`, in the layout of `Ratings.metrics`. Return how many stored scores it changed."""
    item_ids = _load_items(tx.connection, study_id).select(*_KEYS, item_id="id")
    rows = pl.concat(
        metrics.select(*_KEYS, metric=pl.lit(column.name), score=column) for column in metrics.drop(_KEYS)
    )
    rows = rows.drop_nulls().join(item_ids, on=_KEYS).select("item_id", "metric", "score")
    stored = _load_score_rows(tx.connection, study_id)
    rows = rows.join(stored, on=rows.columns, how="anti").sort("item_id", "metric")
    replaced = stored.join(rows, on=["item_id", "metric"], how="semi").drop("score")
    is_row = sa.and_(*(metric_scores.c[name] == sa.bindparam(name) for name in replaced.columns))
    for statement, frame in (
        (sa.delete(metric_scores).where(is_row), replaced),
        (sa.insert(metric_scores), rows),
    ):
        for batch in frame.iter_slices():
            tx.execute(statement, batch.to_dicts())
    return replaced.height


def has_metric_scores(connection: sa.Connection, study_id: int) -> bool:
    query = sa.select(metric_scores.c.item_id).join(items).where(items.c.study_id == study_id)
    return connection.execute(query.limit(1)).first() is not None


def load_scores(connection: sa.Connection, study_id: int) -> pl.DataFrame:
    """Return the study's scores in the layout of `Ratings.metrics`: items in order, metrics by name."""
    rows = _load_score_rows(connection, study_id)
    if rows.is_empty():
        return pl.DataFrame(schema=METRIC_KEYS)
    stored = _load_items(connection, study_id).join(
        rows, left_on="id", right_on="item_id", how="semi", maintain_order="left"
    )
    return stored.select(_KEYS).with_columns(
        stored["id"].replace_strict(metric_rows["item_id"], metric_rows["score"], default=None).alias(name)
        for (name,), metric_rows in rows.sort("metric").group_by("metric", maintain_order=True)
    )
