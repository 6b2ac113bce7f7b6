"""Reading a file that is added to an existing rating study."""

from dataclasses import replace

import numpy as np
import polars as pl
import sqlalchemy as sa

from adequa.errors import InputError, Message, Setting
from adequa.formats.items.multiple_files import find_translation_header, read_file_settings
from adequa.formats.tables.reader import cache_loaded_sources
from adequa.formats.tables.source import Upload
from adequa.studies.input_files import InputFiles
from adequa.studies.kinds.rating.item_reader import read_items
from adequa.studies.kinds.rating.spec import get_rating_spec
from adequa.studies.kinds.rating.tables import items
from adequa.studies.queries import fetch_dataframe
from adequa.studies.store import Store
from adequa.studies.store.schema import units
from adequa.studies.study import Study


@cache_loaded_sources()
def read_added_items(store: Store, study: Study, input_files: InputFiles) -> tuple[pl.DataFrame, list[str]]:
    """Return the items of `input_files`, and warnings about how they were read.

    If the study's items have systems, a single translation column is read as a system named by its header.
    Without a source file, the systems' lines correspond to the study's segments.
    """
    spec = get_rating_spec(study)
    if input_files.systems and input_files.source is None and input_files.table is None:
        input_files = replace(input_files, source=_load_source_lines(store, study))
        # The items inherit the stored segments' documents and references, so the files need none.
        spec = spec.model_copy(update={"in_order": False, "against": "source"})
    table = read_items(input_files, spec)
    if input_files.table is None:
        return table, []
    warnings = read_file_settings(input_files.tables, input_files.columns, spec.localisation)["notes"]
    if table["system"].count() or _has_items_without_system(store, study):
        return table, warnings
    if spec.localisation:
        raise InputError(
            Message(
                "The study has vendors. Name the vendor of these files ",
                Setting("vendor", preposition="with"),
                ".",
            )
        )
    if (header := find_translation_header(input_files.tables, input_files.columns)) is None:
        raise InputError(
            "The study compares systems, and these translations name none. "
            "Give them in a table with a column 'system'."
        )
    # Without a system, rows with one source share a segment. A system has one item in each.
    segment = table["item" if table["segment"].is_duplicated().any() else "segment"]
    table = table.with_columns(system=pl.lit(header), segment=segment, item=f"{header}:" + segment)
    return table, [*warnings, f"The column {header!r} was read as a system of that name."]


def _load_source_lines(store: Store, study: Study) -> Upload:
    """Return the source text of each segment in order, with a blank line wherever the first file had one."""
    first_items = sa.select(sa.func.min(items.c.id)).where(items.c.study_id == study.id)
    query = (
        sa.select(units.c.segment, units.c.content)
        .join_from(items, units)
        .where(items.c.id.in_(first_items.group_by(sa.func.coalesce(items.c.segment, items.c.item))))
        .order_by(items.c.id)
    )
    with store.read() as connection:
        segments = fetch_dataframe(connection, query, {"segment": pl.String(), "content": pl.String()})
    sources = segments["content"].str.json_path_match("$.source").fill_null("")
    numbers = segments["segment"].cast(pl.Int64, strict=False).fill_null(0).to_numpy()
    # Line numbers start near 1 and have few gaps, unlike most other numeric ids.
    if 0 < numbers[0] <= 2 and (np.diff(numbers) > 0).all() and numbers[-1] <= 2 * len(numbers):
        sources = pl.repeat("", int(numbers[-1]), eager=True).scatter(numbers - 1, sources)
    return Upload.from_lines("the study's source", sources)


def _has_items_without_system(store: Store, study: Study) -> bool:
    query = sa.select(items.c.id).where(items.c.study_id == study.id, items.c.system.is_(None))
    with store.read() as connection:
        return connection.execute(query.limit(1)).first() is not None
