"""Derives and validates the item id, system, segment and language pair of each row."""

import re
import unicodedata
from collections.abc import Mapping

import polars as pl

from adequa.formats.tables.reader import Table

# Missing-value markers. The ambiguous ones may also be real names: "nan" is the code of Min Nan.
_MISSING_MARKERS = ("NaN", "n/a", "N/A", "#N/A", "<NA>", "NaT")
_AMBIGUOUS_MISSING_MARKERS = ("nan", "null", "NULL", "None")


def build_item_ids(table: Table, role_headers: Mapping[str, str]) -> pl.DataFrame:
    """Return `item`, `system`, `segment` and, if the table has languages, `pair` for each row.

    Raises InputError if required ids are missing or conflict.
    """
    item, segment = (table.get_numeric_ids(role_headers.get(name)) for name in ("item", "segment"))
    system = table.get_ids(role_headers.get("system"))
    if "item" not in role_headers and "segment" not in role_headers:
        item, segment = _derive_ids_from_text(table, role_headers)
    ids = pl.DataFrame({"item": item, "system": system, "segment": segment})
    if item.null_count() == len(item):
        ids = _derive_ids_from_segment(table, ids, role_headers)
    else:
        require_values(table, item, role_headers.get("item", "item"))
        if "document" in role_headers and segment.null_count() == len(segment):
            ids = ids.with_columns(
                item=qualify_segment_ids(item, table.get_ids(role_headers["document"]), system)
            )
        if system.null_count() < len(system) or segment.null_count() < len(segment):
            ids = _derive_ids_from_item(table, ids, role_headers)
    if (pair := read_language_pairs(table, role_headers)) is not None:
        ids = ids.with_columns(pair=pair)
        if has_multiple_values(ids, "pair", within="item"):
            ids = ids.with_columns(item=pl.concat_str("pair", "item", separator=":"))
    return ids


def _derive_ids_from_text(table: Table, role_headers: Mapping[str, str]) -> tuple[pl.Series, pl.Series]:
    """Return item and segment ids for a table with only texts, numbered in order of first occurrence."""
    if "source" not in role_headers:
        raise table.build_missing_column_error("segment" if "system" in role_headers else "item")
    if "system" not in role_headers and "translation" not in role_headers:
        raise table.build_missing_column_error("system", ", nor 'translation' or 'item'")
    source = table.get_texts(role_headers["source"]).str.strip_chars().alias("source")
    require_values(table, source, role_headers["source"])
    if "system" in role_headers:
        return table.build_null_column(), number_distinct_rows(source.to_frame())
    texts = pl.DataFrame([source, table.get_texts(role_headers["translation"]).alias("translation")])
    return number_distinct_rows(texts), number_distinct_rows(source.to_frame())


def number_distinct_rows(frame: pl.DataFrame) -> pl.Series:
    """Return a string id for each row, numbering the distinct rows from 1 in order of first occurrence."""
    first = pl.col("#").min().over(frame.columns)
    return frame.with_row_index("#").select(first.rank("dense").cast(pl.String)).to_series()


def get_similar_id_warnings(**ids: pl.Series) -> list[str]:
    """Return warnings about near-duplicate ids. They stay separate, as real ids may differ only in case."""
    return [
        f"The {id_label}s {' and '.join(map(repr, names))} are counted apart. "
        "If they are one and the same, spell them alike."
        for id_label, column in ids.items()
        for names in find_similar_names(column)[:3]
    ]


def find_similar_names(names: pl.Series) -> list[list[str]]:
    """Return groups of `names` that differ only in letter case, character width or a trailing period."""
    if not names.str.contains(r"[^ -@\[-~]|\.$").any():
        return []
    names = names.drop_nulls().unique()
    normalized = names.str.normalize("NFKC").str.to_lowercase().str.strip_suffix(".")
    duplicates = pl.DataFrame({"name": names, "plain": normalized}).filter(normalized.is_duplicated())
    return sorted(duplicates.sort("name").group_by("plain").agg("name")["name"].to_list())


def has_missing_id_markers(*names: pl.Series) -> bool:
    """Return whether any name is a missing-value marker, with or without a document or pair prefix.

    This is a fast precheck for `check_missing_id_markers`.
    """
    pattern = f"(^|:)({'|'.join((*_MISSING_MARKERS, *_AMBIGUOUS_MISSING_MARKERS))})$"
    return any(each.str.contains(pattern).any() for each in names)


def check_missing_id_markers(
    table: Table, header: str, row_mask: pl.Series, *, as_written: bool
) -> list[str]:
    """Return warnings for ids in `row_mask` that may be missing-value markers, such as "null".

    Raises InputError for a definite marker such as "N/A", unless `as_written` is set, which is for tables
    that a program generated from real names.
    """
    ids = table.get_ids(header)
    is_marker = ids.is_in([*_MISSING_MARKERS, *_AMBIGUOUS_MISSING_MARKERS]).fill_null(False) & row_mask
    if not is_marker.any():
        return []
    others = ids.filter(~is_marker & row_mask).drop_nulls()
    if len(others) and not as_written:
        is_numbered = not others.cast(pl.Float64, strict=False).has_nulls()
        table.reject_rows(
            is_marker & (ids.is_in(_MISSING_MARKERS) | is_numbered),
            f"'{{}}' under '{header}' stands for a missing value. Fill it in, or delete the row. "
            "If it is a name, write it another way.",
            ids,
        )
    return [
        f"{table.name}: {name!r} under '{header}' was read as a name, "
        f"on {table.format_line_numbers(is_marker & (ids == name))}. "
        "If it stands for a missing value, fill it in or delete those rows."
        for name in ids.filter(is_marker).unique(maintain_order=True)
    ]


def require_values(table: Table, ids: pl.Series, header: str) -> None:
    table.reject_rows(ids.is_null(), f"the cell under '{header}' is empty. Fill it in, or delete the row.")


def has_multiple_values(frame: pl.DataFrame, column: str, within: str) -> bool:
    """Return whether any value of the column `within` occurs with several values of `column`."""
    if frame[column].null_count() == frame.height:
        return False
    pairs = frame.select(key=within, value=column).drop_nulls()
    return pairs.select((pl.col("value") != pl.col("value").first().over("key")).any()).item() is True


def reject_conflicts(table: Table, keys: pl.Series, values: pl.Series, problem: str) -> None:
    """Raise InputError for a row whose value differs from that of the first row with the same key.

    `problem` has a {} for the key, and may have {earlier} for the location of that first row.
    """
    frame = pl.DataFrame({"key": keys, "value": values, "line": table.lines})
    if has_multiple_values(frame, "value", within="key"):
        first = frame.select(
            pl.col("value", "line").filter(pl.col("value").is_not_null()).first().over("key")
        )
        problem = problem.replace("{earlier}", f"{table.unit} {{}}")
        table.reject_rows((values != first["value"]) & keys.is_not_null(), problem, keys, first["line"])


def join_ids(table: Table, system: pl.Series, segment: pl.Series) -> pl.Series:
    item = pl.select(
        pl.concat_str(system.alias("system"), segment.alias("segment"), separator=":")
    ).to_series()
    if system.str.contains(":", literal=True).any():
        reject_conflicts(
            table, item, system, "the item id '{}' also stands for another system on {earlier}. Rename one."
        )
    return item


def _derive_ids_from_segment(
    table: Table, ids: pl.DataFrame, role_headers: Mapping[str, str]
) -> pl.DataFrame:
    require_values(table, ids["segment"], role_headers.get("segment") or role_headers.get("item", "segment"))
    ids = ids.with_columns(
        segment=qualify_segment_ids(
            ids["segment"], table.get_ids(role_headers.get("document")), ids["system"]
        )
    )
    if ids["system"].null_count() == ids.height:
        return ids.with_columns(item="segment")
    require_values(table, ids["system"], role_headers["system"])
    return ids.with_columns(item=join_ids(table, ids["system"], ids["segment"]))


def qualify_segment_ids(
    segment: pl.Series, document: pl.Series, system: pl.Series | None = None
) -> pl.Series:
    """Return `segment`, prefixed with the document name if segment numbers restart in each document."""
    if document.null_count() == len(document):
        return segment
    frame = pl.DataFrame({"segment": segment, "document": document, "system": system})
    frame = frame.with_columns(item=pl.struct("system", "segment"))
    # The first condition is several times faster, and is nearly always false.
    if not (
        has_multiple_values(frame, "document", within="segment")
        and has_multiple_values(frame, "document", within="item")
    ):
        return segment
    return frame.select(pl.concat_str("document", "segment", separator=":", ignore_nulls=True)).to_series()


def _derive_ids_from_item(table: Table, ids: pl.DataFrame, role_headers: Mapping[str, str]) -> pl.DataFrame:
    if has_multiple_values(ids, "segment", within="item"):  # the id is only a position in a task
        return _derive_ids_from_segment(table, ids, role_headers)
    has_segments = ids["segment"].count() > 0
    if has_multiple_values(ids, "system", within="item"):
        return _derive_ids_from_segment(
            table, ids.with_columns(segment="segment" if has_segments else "item"), role_headers
        )
    segment = pl.col("item").str.strip_prefix(pl.col("system") + ":")
    if not has_segments and ids.select((segment != pl.col("item")).fill_null(False).all()).item():
        return ids.with_columns(segment=segment)
    return ids


def read_language_pairs(table: Table, role_headers: Mapping[str, str]) -> pl.Series | None:
    names = ("pair",) if "pair" in role_headers else ("source_language", "target_language")
    if names[-1] not in role_headers:
        return None
    parts = [table.get_ids(role_headers[name]).alias(name) for name in names if name in role_headers]
    pair_texts = (
        pl.DataFrame(parts).select(pl.concat_str(pl.all(), separator=">", ignore_nulls=True)).to_series()
    )
    pairs = {each: _normalize_pair(each, "pair" in role_headers) or None for each in pair_texts.unique()}
    pair = pair_texts.replace_strict(pairs, return_dtype=pl.String)
    if pair.null_count() == len(pair):
        return None
    if pair.drop_nulls().n_unique() == 1:
        return pair.fill_null(pair.drop_nulls()[0])
    require_values(table, pair, role_headers[names[-1]])
    return pair


def _normalize_pair(pair_text: str, is_single_cell: bool) -> str:
    import langcodes

    pair_text = unicodedata.normalize("NFKC", pair_text)
    languages = [language.removesuffix(".") for language in re.split(r"\s*(?:-*>|→|\sto\s)\s*", pair_text)]
    if len(languages) == 1 and is_single_cell:
        languages = re.split(r"\s*[-_/–\s]\s*", languages[0])
    if len(languages) > 2:
        return "-".join(languages).lower()
    return "-".join(
        langcodes.standardize_tag(language) if langcodes.tag_is_valid(language) else language.lower()
        for language in languages
    )
