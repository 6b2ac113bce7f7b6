"""Reads the items of a study from line-aligned text files or from a table."""

from collections.abc import Mapping
from dataclasses import replace

import polars as pl

from adequa.errors import InputError, Message, Setting
from adequa.formats.external import read_items_table
from adequa.formats.external.converted_table import ConvertedTable
from adequa.formats.items.mapping import SYNONYMS, check_system_column, propose_item_mapping
from adequa.formats.items.text_columns import count_characters, has_several_translations
from adequa.formats.ratings.item_ids import (
    find_similar_names,
    has_multiple_values,
    join_ids,
    number_distinct_rows,
    qualify_segment_ids,
    read_language_pairs,
    reject_conflicts,
    require_values,
)
from adequa.formats.tables.columns import find_header_row, get_known_headers, normalize_header
from adequa.formats.tables.grid import HEADER_ROWS
from adequa.formats.tables.mapping import (
    IGNORE,
    Interpretation,
    MappingError,
    Proposal,
    check_one_source,
    check_one_translation,
)
from adequa.formats.tables.reader import Table, TableSource, load_source
from adequa.formats.tables.source import Source, Upload, get_source_name, read_lines

COLUMNS = ("item", "system", "segment", "document", "source", "translation", "reference", "metric", "gold")


def read_items_from_lines(
    source: Source,
    systems: Mapping[str, Source],
    reference: Source | None = None,
    documents: Source | None = None,
) -> pl.DataFrame:
    """Return one item per system and line, with the line number as the segment id.

    Raises InputError if `systems` is empty, the line counts differ or a source is blank.
    """
    if not systems or not all(name.strip() for name in systems):
        raise InputError(
            Message("Give at least one system, with a name and a file: ", Setting("system", "NAME=FILE"), ".")
        )
    files = [source, *systems.values(), *(each for each in (reference, documents) if each is not None)]
    tables = _read_aligned_lines(files)
    blank = pl.select(pl.all_horizontal(_is_blank(each.frame["text"]) for each in tables)).to_series()
    sources, *others = (each.filter(~blank) for each in tables)
    text = _read_source_texts(sources, "text")
    segment = sources.lines.cast(pl.String)
    outputs, others = others[: len(systems)], others[len(systems) :]
    shared = pl.DataFrame({"segment": segment, "source": text})
    if reference is not None:
        shared = shared.with_columns(reference=others[0].get_texts("text").replace("", None))
    if documents is not None:
        shared = shared.with_columns(document=others[-1].get_ids("text"))
    items = _stack_system_outputs(
        shared, {name: each.get_texts("text") for name, each in zip(systems, outputs, strict=True)}
    )
    return _finalize_item_columns(items, numbered=True)


def get_expected_headers(columns: Mapping[str, str] | None) -> set[str]:
    """Return the headers used to locate the header row and the sheet of a table of items."""
    return {*get_known_headers(SYNONYMS, columns), "id", "key"}


def load_item_table(
    source: TableSource, columns: Mapping[str, str] | None = None, is_localisation: bool = False
) -> ConvertedTable:
    """Read `source` as a ConvertedTable. Its `settings` are set if an external format's reader mapped the
    columns.
    """
    source_file = load_source(source)  # once only, since it may be a pipe
    converted = read_items_table(source_file, get_expected_headers(columns), columns, is_localisation)
    if isinstance(source_file, Upload) and not source_file.sheet:
        _check_not_glossary(source_file, converted.table, columns or {})
    return converted


def read_items(source: TableSource, *, columns: Mapping[str, str] | None = None) -> pl.DataFrame:
    """Return one row per item, from a table with a row per translation or a column per system.

    The column `numbered` is true if the ids were generated from row positions, and may be renumbered to
    follow earlier items. Raises MappingError if the column mapping is ambiguous.
    """
    converted = load_item_table(source, columns)
    return (
        build_items(converted.table, columns or {})
        if converted.settings is None
        else build_converted_items(converted.table)
    )


def build_converted_items(table: Table) -> pl.DataFrame:
    """Return the items of a `table` that an external format's reader has converted to adequa's column names.

    Raises InputError instead of MappingError, since no option can remap these columns.
    """
    headers = table.frame.columns
    if "translation" in headers:  # A file for review may be wholly untranslated.
        table = replace(table, frame=table.frame.with_columns(pl.col("translation").fill_null("")))
    try:
        return build_items(
            table, {role: role if role in headers else "" for role in ("source", "translation", "system")}
        )
    except MappingError as error:
        raise InputError(error.problem) from None


def build_items(table: Table, columns: Mapping[str, str]) -> pl.DataFrame:
    """Map the columns of `table`, check its ids, and return one row for each item."""
    mapping = propose_item_mapping(table, columns)
    if mapping.error:
        raise mapping.error
    proposal, systems = mapping.proposal, list(mapping.systems)
    table = _drop_heading_rows(table, proposal.roles, systems)
    proposal = replace(proposal, table=table)
    if (
        "segment" not in proposal.roles
        and "item" in proposal.roles
        and (systems or _has_segment_ids(proposal))
    ):
        proposal = proposal.assign_roles(segment=proposal.roles["item"])
    role_headers = proposal.roles
    rows = pl.DataFrame(
        {
            "source": _read_source_texts(table, role_headers["source"]),
            "reference": table.get_texts(role_headers.get("reference")),
            "document": table.get_ids(role_headers.get("document")),
            "metric": table.parse_numbers(role_headers.get("metric")),
            "gold": table.parse_numbers(role_headers.get("gold")),
        }
    )
    if (pair := read_language_pairs(table, role_headers)) is not None:
        table.reject_rows(
            pair != pair[0],
            f"the language pair is {{}}, but earlier rows have {pair[0]}. Make one study for each pair.",
            pair,
        )
    extra_columns = [
        table.get_texts(header, strict=False).alias(
            table.get_unique_column_name(header, (*COLUMNS, "numbered", "output"))
        )
        for header in table.frame.columns
        if header not in (*role_headers.values(), *systems, *proposal.lists.get(IGNORE, ()))
    ]
    rows = rows.with_columns(*extra_columns, segment=_build_segment_ids(proposal, rows, bool(systems)))
    numbered = "segment" not in role_headers and "item" not in role_headers
    if systems:
        _reject_duplicate_ids(table, rows["segment"], "segment")
        return _finalize_item_columns(
            _stack_system_outputs(rows, {header: table.get_texts(header) for header in systems}), numbered
        )
    check_system_column(proposal, rows["segment"])
    return _finalize_item_columns(_build_long_items(proposal, rows), numbered)


def _check_not_glossary(file: Upload, table: Table, columns: Mapping[str, str]) -> None:
    """Raise InputError if `table` has one translation per source while a larger sheet of `file` has several.

    `table` may then be a glossary: its headers "Source" and "Target" are known, so it is selected over a
    sheet whose headers are engine names.
    """
    from adequa.formats.tables.workbooks import read_sheet_cells

    keys = {*map(normalize_header, table.frame.columns)}
    source_keys = keys & {*map(normalize_header, get_known_headers({"source": SYNONYMS["source"]}, columns))}
    if (
        keys & {*map(normalize_header, get_known_headers({"system": SYNONYMS["system"]}))}
        or "system" in columns
    ):
        return
    for title, cells in ({} if has_several_translations(table.frame) else read_sheet_cells(file)).items():
        if (
            count_characters(cells) > count_characters(table.frame)
            and find_header_row(cells.head(HEADER_ROWS).rows(), source_keys)[1]
            and not keys
            <= {normalize_header(cell) for row in cells.head(HEADER_ROWS).rows() for cell in row if cell}
            and has_several_translations(cells)
        ):
            raise InputError(
                f"{table.name}: one sheet has a single translation of each text, and the larger '{title}' "
                "has several. Save the one you want as a file of its own."
            )


def _is_blank(text: pl.Series) -> pl.Series:
    return text.fill_null("").str.contains(r"^[\s\ufeff\x1a]*$")


def _drop_heading_rows(table: Table, role_headers: Mapping[str, str], systems: list[str]) -> Table:
    """Drop section headings, totals and footnotes: rows with no text, or with no id and no translation."""
    frame, source = table.frame, role_headers["source"]
    texts = [*systems, *(role_headers[name] for name in ("translation", "reference") if name in role_headers)]

    def are_all_blank(headers: list[str]) -> pl.Series:
        return pl.select(pl.all_horizontal(_is_blank(frame[header]) for header in headers)).to_series()

    is_heading = are_all_blank([source, *texts])
    ids = [role_headers[name] for name in ("segment", "item") if name in role_headers]
    if ids and (has_no_id := are_all_blank(ids)).any():
        blank_or_numeric = (
            _is_blank(frame[text]) | table.try_parse_numbers(text)[0].is_not_null() for text in texts
        )
        is_heading |= has_no_id & pl.select(pl.all_horizontal(blank_or_numeric)).to_series()
    return table.filter(~is_heading) if is_heading.any() and not is_heading.all() else table


def _read_source_texts(table: Table, header: str) -> pl.Series:
    text = table.get_texts(header)
    table.reject_rows(_is_blank(text), "the source is empty. Fill it in, or remove its translations too.")
    return text


def _read_aligned_lines(files: list[Source]) -> list[Table]:
    """Return one table of lines per file, ignoring trailing blank lines.

    Raises InputError if the line counts differ.
    """
    texts = [read_lines(file) for file in files]
    last_text_lines = [
        next((n for n in range(len(lines), 0, -1) if lines[n - 1].strip()), 0) for lines in texts
    ]
    expected_count = last_text_lines[0]
    for file, lines, last in zip(files, texts, last_text_lines, strict=True):
        if not last <= expected_count <= len(lines):
            actual_count = last if last > expected_count else len(lines)
            raise InputError(
                f"{get_source_name(file)} has {actual_count:,} line{'s' * (actual_count != 1)}, "
                f"but {get_source_name(files[0])} has {expected_count:,}, "
                f"so line {min(actual_count, expected_count) + 1:,} has no counterpart. "
                "Every file needs one line for each segment: "
                "look for a missing line, or a line break inside a segment."
            )
    numbers = pl.int_range(1, expected_count + 1, eager=True)
    return [
        Table(
            get_source_name(file),
            pl.DataFrame({"text": lines[:expected_count]}, schema={"text": pl.String}),
            numbers,
        )
        for file, lines in zip(files, texts, strict=True)
    ]


def _has_segment_ids(proposal: Proposal) -> bool:
    """Return whether the `item` ids repeat across systems or documents, and so are segment ids."""
    table, role_headers = proposal.table, proposal.roles
    return (
        bool(role_headers.keys() & {"system", "document"})
        and table.get_numeric_ids(role_headers["item"]).is_duplicated().any()
    )


def _build_segment_ids(proposal: Proposal, rows: pl.DataFrame, is_wide: bool) -> pl.Series:
    table, role_headers = proposal.table, proposal.roles
    if "segment" in role_headers:
        segment = table.get_numeric_ids(role_headers["segment"])
        require_values(table, segment, role_headers["segment"])
        segment = qualify_segment_ids(segment, rows["document"], table.get_ids(role_headers.get("system")))
        unused = Interpretation(
            f"{role_headers['segment']!r} holds no segment ids", {"segment": "", "item": ""}
        )
        check_one_source(proposal, segment, rows["source"], [unused])
        return segment
    if "item" in role_headers:
        unused = Interpretation(f"{role_headers['item']!r} holds no item ids", {"item": ""})
        check_one_source(proposal, table.get_numeric_ids(role_headers["item"]), rows["source"], [unused])
    if is_wide:
        return pl.int_range(1, rows.height + 1, eager=True).cast(pl.String)
    # Rows with one source and recording share a segment. A system that has the source again starts another.
    media = table.get_ids(table.match_headers({"media": ()}).get("media"))
    rows = rows.select("source", "document", media=media, system=table.get_ids(role_headers.get("system")))
    rows = rows.with_row_index("#").with_columns(source=pl.col("#").min().over("source"))
    keys = ["source", *(name for name in ("document", "media") if rows[name].count())]
    if "media" in keys:
        rows = rows.with_columns(pl.col("media").forward_fill().backward_fill().over("source"))
    if "system" in role_headers and rows.select(*keys, "system").hash_rows().n_unique() < rows.height:
        rows = rows.with_columns(occurrence=pl.int_range(pl.len()).over(*keys, "system"))
        keys.append("occurrence")
    number = number_distinct_rows(rows.select(keys))
    if "item" not in role_headers:
        return number
    # Each segment takes the id of its first item, to avoid collisions with the segments of a later file.
    unprefixed_id = pl.col("item").str.strip_prefix(pl.col("system").fill_null("") + ":")
    rows = rows.with_columns(item=table.get_numeric_ids(role_headers["item"]), number=number)
    rows = rows.with_columns(segment=unprefixed_id.first().over("number"))
    return number if has_multiple_values(rows, "number", within="segment") else rows["segment"]


def _reject_duplicate_ids(table: Table, ids: pl.Series, id_label: str) -> None:
    reject_conflicts(
        table,
        ids,
        table.lines,
        f"{id_label} '{{}}' is already on {{earlier}}. Delete one, or give it its own id.",
    )


def _check_unique_items(
    proposal: Proposal, ids: pl.Series, translation: pl.Series, *fallback: Interpretation
) -> None:
    if ids.n_unique() < len(ids):
        check_one_translation(proposal, ids, translation, fallback)
        _reject_duplicate_ids(proposal.table, ids, "item")


def _build_long_items(proposal: Proposal, rows: pl.DataFrame) -> pl.DataFrame:
    table, role_headers = proposal.table, proposal.roles
    translation = table.get_texts(role_headers["translation"])
    system, segment = table.get_ids(role_headers.get("system")), rows["segment"]
    has_systems = system.null_count() < len(system)
    if has_systems:
        require_values(table, system, role_headers["system"])
        joined_ids = join_ids(table, system, segment)
        _check_unique_items(proposal, joined_ids, translation)
        for names in find_similar_names(system):
            if not segment.filter(system.is_in(names)).is_duplicated().any():
                raise InputError(
                    f"{table.name}: the systems {' and '.join(map(repr, names))} look like one; see "
                    f"{table.format_line_numbers(system.is_in(names) & system.is_first_distinct())}. Spell "
                    "them alike."
                )
    if "item" in role_headers:
        item = table.get_numeric_ids(role_headers["item"])
        require_values(table, item, role_headers["item"])
        if has_systems and item.is_duplicated().any():
            item = joined_ids
    elif has_systems:
        item = joined_ids
    else:
        item = (
            segment
            if "segment" in role_headers
            else pl.int_range(1, len(segment) + 1, eager=True).cast(pl.String)
        )
    unnamed = Interpretation("each row is an item of its own, without ids", {"segment": "", "item": ""})
    _check_unique_items(proposal, item, translation, unnamed)
    if not translation.count():
        raise InputError(
            f"{table.name} has no text under '{role_headers['translation']}'. Fill in the translations."
        )
    return rows.with_columns(item=item, system=system, translation=translation)


def _stack_system_outputs(shared: pl.DataFrame, outputs: Mapping[str, pl.Series]) -> pl.DataFrame:
    items = pl.concat(
        shared.with_columns(system=pl.lit(name.strip()), translation=text) for name, text in outputs.items()
    ).with_columns(item=pl.concat_str("system", "segment", separator=":"))
    if len(duplicate_ids := items["item"].filter(items["item"].is_duplicated())):
        raise InputError(f"Two items would both have the id '{duplicate_ids[0]}'. Rename one of the systems.")
    return items


def _finalize_item_columns(items: pl.DataFrame, numbered: bool) -> pl.DataFrame:
    null_columns = {
        name: pl.lit(None, pl.Float64 if name in ("metric", "gold") else pl.String)
        for name in COLUMNS
        if name not in items.columns
    }
    items = items.with_columns(pl.col("translation").fill_null(""), numbered=pl.lit(numbered), **null_columns)
    return items.select(*COLUMNS, "numbered", pl.exclude(*COLUMNS, "numbered"))
