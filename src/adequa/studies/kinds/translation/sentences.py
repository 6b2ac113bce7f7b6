"""Reading a translation study's sentences, and storing them as units."""

import json
from collections.abc import Mapping, Sequence
from itertools import count
from typing import Any

import polars as pl
import sqlalchemy as sa

from adequa.errors import InputError, LimitError, Message, Setting
from adequa.formats.items.multiple_files import align_segments, select_columns
from adequa.formats.items.reader import read_items_from_lines
from adequa.formats.ratings.item_ids import qualify_segment_ids, reject_conflicts, require_values
from adequa.formats.tables.columns import ITEM_COLUMNS, Synonyms, get_known_headers
from adequa.formats.tables.reader import Table, read_table
from adequa.formats.tables.source import Source
from adequa.formats.translations.reader import TRANSLATION_COLUMNS
from adequa.studies import machine_translation
from adequa.studies.input_files import InputFiles
from adequa.studies.kinds.translation.spec import TranslationSpec, get_translation_spec
from adequa.studies.kinds.translation.tables import BENCHMARK, IS_PAIR, SENTENCE
from adequa.studies.matching import MIN_SHARED_FRACTION, normalize_text
from adequa.studies.participants import pool
from adequa.studies.store import Store, Transaction
from adequa.studies.store.schema import units
from adequa.studies.study import AddItemsResult, Study, adjust_study_size
from adequa.text.consensus.candidates import MAX_CHARS
from adequa.text.languages import UNKNOWN

TEXT_COLUMNS = ("source", "mt", "reference")
_COLUMNS: Synonyms = {
    **{name: TRANSLATION_COLUMNS[name] for name in ("segment", "document", "mt")},
    "source": (*ITEM_COLUMNS["source"], "sentence text"),
    "reference": ITEM_COLUMNS["reference"],
}


def read_sentences(input_files: InputFiles, spec: TranslationSpec) -> pl.DataFrame:
    """Return the sentences as `segment`, the `TEXT_COLUMNS` and `numbered`, true for generated ids.

    Raises InputError for invalid input, and LimitError for a text longer than `MAX_CHARS`.
    """
    if input_files.systems or input_files.documents:
        raise InputError(
            Message(
                "A translation study takes no systems or documents. Give machine output ",
                Setting("mt", preposition="with"),
                ".",
            )
        )
    if input_files.table is not None and (input_files.source or input_files.reference or input_files.files):
        raise InputError("Give either a table of sentences or text files, not both.")
    table = (
        _read_line_files(input_files)
        if input_files.table is None
        else _read_tables(input_files.tables, input_files.columns)
    )
    table = table.with_columns(pl.col(TEXT_COLUMNS).cast(pl.String).str.strip_chars().replace("", None))
    _check_lengths(table)
    if spec.engines:
        table = _add_engine_output(table, spec)
    return table


def _read_line_files(input_files: InputFiles) -> pl.DataFrame:
    if input_files.source is None:
        raise InputError(
            "Give the sentences: a source file with one a line, or a table with a source column."
        )
    mt = input_files.files.get("mt")
    items = read_items_from_lines(input_files.source, {"mt": mt or input_files.source}, input_files.reference)
    return items.select("segment", "source", "reference", "numbered", mt="translation" if mt else None)


def _read_tables(files: Sequence[Source], columns: Mapping[str, str]) -> pl.DataFrame:
    tables = [read_table(file, get_known_headers(_COLUMNS, columns)) for file in files]
    if len(tables) == 1:
        return _parse_table(tables[0], columns)
    frames = [(table.name, _parse_table(table, select_columns(table, tables, columns))) for table in tables]
    sentences = pl.concat(align_segments(frames)).with_columns(pl.col("numbered").all())
    return sentences.group_by("segment", maintain_order=True).agg(pl.all().drop_nulls().first())


def _parse_table(table: Table, columns: Mapping[str, str]) -> pl.DataFrame:
    headers = table.match_headers(_COLUMNS, columns)
    if "source" not in headers:
        raise table.build_missing_column_error("source")
    texts = {name: table.get_texts(headers.get(name)) for name in TEXT_COLUMNS}
    table.reject_rows(
        texts["source"].fill_null("").str.strip_chars() == "",
        "the source is empty. Fill it in, or delete the row.",
    )
    segment = pl.int_range(1, table.frame.height + 1, eager=True).cast(pl.String)
    if "segment" in headers:
        require_values(table, segment := table.get_numeric_ids(headers["segment"]), headers["segment"])
        segment = qualify_segment_ids(
            segment, table.get_ids(headers.get("document")), table.build_null_column()
        )
        problem = "segment '{}' is already on {earlier}. Delete one, or give it its own id."
        reject_conflicts(table, segment, table.lines, problem)
    return pl.DataFrame({"segment": segment, **texts}).with_columns(numbered="segment" not in headers)


def _check_lengths(table: pl.DataFrame) -> None:
    if table.is_empty():
        raise InputError("There is no sentence to translate.")
    for name in TEXT_COLUMNS:
        if len(long_segments := table.filter(pl.col(name).str.len_chars() > MAX_CHARS)["segment"]):
            raise LimitError(
                f"The {name} of segment {long_segments[0]!r} is longer than the limit of "
                f"{MAX_CHARS:,} characters. Split the text into sentences or paragraphs."
            )


def _add_engine_output(table: pl.DataFrame, spec: TranslationSpec) -> pl.DataFrame:
    pair = (spec.source_language, spec.target_language)
    if table["mt"].count():
        raise InputError("Take the machine output either from an engine or from a file, not both.")
    if UNKNOWN in pair:
        raise InputError(
            Message("An engine needs the language pair, ", Setting("pair", "ja-en", "as in"), ".")
        )
    with Store() as store:
        outputs = machine_translation.translate_texts_with_cache(
            store, spec.engines[0], table["source"].to_list(), pair
        )
    return table.with_columns(mt=pl.Series([output.strip()[:MAX_CHARS] or None for output in outputs]))


def add_items(tx: Transaction, study: Study, table: pl.DataFrame) -> AddItemsResult:
    query = sa.select(units.c.segment, units.c.content).where(units.c.study_id == study.id, ~IS_PAIR)
    stored = {segment: json.loads(content)["source"] for segment, content in tx.execute(query)}
    new_rows = _select_new_rows(table.to_dicts(), stored)
    benchmark_indices = (
        set() if stored else _select_benchmark_indices(new_rows, get_translation_spec(study).benchmark)
    )
    rows = [
        {"study_id": study.id, "name": row["segment"], "segment": row["segment"], "open": True}
        | {"content": json.dumps({name: row[name] for name in TEXT_COLUMNS}, ensure_ascii=False)}
        | {"weight": BENCHMARK if index in benchmark_indices else SENTENCE, "variance": 0}
        | {"priority": 0, "shuffle": pool.shuffler.random()}
        for index, row in enumerate(new_rows)
    ]
    if rows:
        tx.execute(sa.insert(units), rows)
        adjust_study_size(tx, study.id, len(rows))
    return AddItemsResult(len(rows), 0, table.height - len(rows))


def _select_new_rows(rows: list[dict[str, Any]], stored: dict[str, str]) -> list[dict[str, Any]]:
    """Return the `rows` that the study lacks. `stored` maps its segment ids to their sources.

    A row is identified by its source, unless the table uses the study's own ids for the known sources.
    Rows without ids are numbered after the study's.
    """
    source_keys = {segment: normalize_text(source) for segment, source in stored.items()}
    known_keys = set(source_keys.values())
    keyed_rows = [(normalize_text(row["source"]), row) for row in rows]
    unknown_source_rows = [row for key, row in keyed_rows if key not in known_keys]
    if stored and rows[0]["numbered"]:
        max_id = max((int(id_) for id_ in stored if id_.isascii() and id_.isdigit()), default=0)
        return [
            row | {"segment": str(number)}
            for row, number in zip(unknown_source_rows, count(max_id + 1), strict=False)
        ]
    unmatched_rows = [row for key, row in keyed_rows if source_keys.get(row["segment"]) != key]
    repeat_count = len(unmatched_rows) - len(unknown_source_rows)
    has_other_ids = repeat_count >= MIN_SHARED_FRACTION * min(len(rows), len(stored))
    new_rows = (
        unknown_source_rows
        if has_other_ids and repeat_count > len(rows) - len(unmatched_rows)
        else unmatched_rows
    )
    for row in new_rows:
        if row["segment"] in stored:
            raise InputError(
                f"The study's segment {row['segment']!r} has another source text. Give new segments new ids."
            )
    return new_rows


def _select_benchmark_indices(rows: list[dict[str, Any]], size: int) -> set[int]:
    """Return `size` evenly spaced indices of `rows`, preferring sentences that have a reference.

    Raises InputError if `size` exceeds the number of rows.
    """
    if size > len(rows):
        raise InputError(f"A benchmark of {size:,} is more than the study's {len(rows):,} sentences.")
    selected_indices: set[int] = set()
    for has_reference in (True, False):
        indices = [index for index, row in enumerate(rows) if bool(row["reference"]) == has_reference]
        needed_count = min(size - len(selected_indices), len(indices))
        selected_indices |= {indices[n * len(indices) // needed_count] for n in range(needed_count)}
    return selected_indices
