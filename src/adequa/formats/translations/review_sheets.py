"""Review sheets that a reviewer edits and returns: translators to exclude, and corrected translations."""

import hashlib
import io
import os
from dataclasses import replace
from pathlib import Path
from zipfile import BadZipFile, ZipFile

import polars as pl

from adequa.errors import InputError, Message, Setting
from adequa.formats.ratings.item_ids import reject_conflicts, require_values
from adequa.formats.tables.columns import (
    Synonyms,
    format_truncated_list,
    get_known_headers,
    is_metadata_header,
    normalize_header,
)
from adequa.formats.tables.reader import Table, TableSource, read_table
from adequa.formats.tables.source import Upload, read_bytes
from adequa.formats.tables.writer import serialize_table, write_file
from adequa.formats.translations.reader import TRANSLATION_COLUMNS

KEEP, REVIEW, DROP = "keep", "review", "drop"
SPOT_CHECK = "random spot check"

_IS_DROPPED = {
    **dict.fromkeys(("", KEEP, REVIEW, "accept", "approve", "ok"), False),
    **dict.fromkeys((DROP, "exclude", "remove", "reject"), True),
}
_DECISION_COLUMNS: Synonyms = {"translator": TRANSLATION_COLUMNS["translator"], "decision": ()}
_CORRECTION_COLUMNS: Synonyms = {
    "fix": (
        "fixes fixed correction corrections corrected revision revised edited final",
        " ".join(
            f"{how}_{what}"
            for how in ("fixed", "corrected", "revised", "edited", "final")
            for what in ("text", "translation")
        ),
    ),
    **{name: TRANSLATION_COLUMNS[name] for name in ("segment", "text", "source")},
    "reviewed": ("checked",),
    "reason": (),
    "shown": (),
}
# The additional columns that adequa writes in a review sheet or a corpus.
_GENERATED_HEADERS = r"alternative \d+|seal|confidence|review|composed|translators|spans|best"
_APPROVAL_MARKS = r"(?i)^\s*(ok|done|checked|[✓✔✅☑]\x{fe0f}?)\s*$"
# FALSE and 0 are not rejections, because an unchecked checkbox is saved as one of them.
_REJECTION_MARKS = r"(?i)^\s*(no?|wrong|bad|[✗✘❌]\x{fe0f}?)\.?\s*$"
_OTHER_MARKS = r"(?i)^\s*(y|yes|x|true|false|n/a|same|[-–—])\s*$"
_CHECKSUM_COLUMN = "seal"
_HASH_LENGTH = 8  # characters


def read_dropped_translators(source: TableSource, translators: pl.Series) -> list[str]:
    """Return the translators whose `decision` is to drop them.

    Raises InputError for an unknown decision, or a dropped translator who is not in `translators`.
    """
    table, role_headers = _read_sheet(source, _DECISION_COLUMNS, "translator", "decision")
    decisions = table.get_ids(role_headers["decision"]).fill_null("")
    is_dropped = decisions.str.to_lowercase().str.strip_suffix(".").replace_strict(_IS_DROPPED, default=None)
    table.reject_rows(is_dropped.is_null(), f"'{{}}' is not a decision. Write {KEEP} or {DROP}.", decisions)
    table = table.filter(is_dropped)
    return (
        _resolve_ids(table, role_headers["translator"], translators, "translator")
        .unique(maintain_order=True)
        .to_list()
    )


def write_sheet(sheet: pl.DataFrame, path: str | os.PathLike[str], *, protect_any_file: bool = False) -> Path:
    """Write a review sheet whose last column holds a checksum of all cells, and return its path.

    Raises InputError if `path` is a sheet that has been edited. With `protect_any_file`, it also raises if
    `path` is any other kind of file.
    """
    target = Path(path).expanduser()

    def serialize_with_checksum(checksum: str) -> bytes:
        first_row = pl.when(pl.int_range(pl.len()) == 0).then(pl.lit(checksum))
        return serialize_table(sheet.with_columns(first_row.alias(_CHECKSUM_COLUMN)), target.suffix)

    content = serialize_with_checksum(
        _compute_table_checksum(
            read_table(Upload(target.name, serialize_with_checksum(_CHECKSUM_COLUMN)), sheet.columns)
        )
    )
    if target.is_file() and _has_user_edits(target, content, sheet.columns, protect_any_file):
        raise _build_overwrite_error(path)
    return write_file(target, content)


def check_not_review_sheet(path: str | os.PathLike[str]) -> None:
    """Raise InputError if `path` is a sheet written by `write_sheet`, which no other output may replace."""
    try:
        headers = read_table(Path(path).expanduser(), [_CHECKSUM_COLUMN]).frame.columns
    except InputError:  # no file, or no table
        return
    if _CHECKSUM_COLUMN in headers[1:]:
        raise _build_overwrite_error(path)


def _build_overwrite_error(path: str | os.PathLike[str]) -> InputError:
    return InputError(
        f"{path} already exists, and may contain a reviewer's edits. Delete it, or choose another name."
    )


def _has_user_edits(path: Path, new_content: bytes, headers: list[str], protect_any_file: bool) -> bool:
    try:
        content = read_bytes(path)
        table = read_table(Upload(path.name, content), headers)
    except InputError:
        return protect_any_file or path.suffix.lower() == ".xlsx"
    cells = table.frame
    if _CHECKSUM_COLUMN not in cells.columns:
        return protect_any_file or "decision" in map(normalize_header, cells.columns)
    has_reviews = "reviewed" in cells.columns and cells["reviewed"].count() > 0
    # Colours, comments and added sheets are edits too, so a workbook that was saved again is protected.
    return (
        has_reviews
        or cells[_CHECKSUM_COLUMN][0] != _compute_table_checksum(table)
        or _read_app_properties(content) != _read_app_properties(new_content)
    )


def _read_app_properties(content: bytes) -> bytes | None:
    try:
        return ZipFile(io.BytesIO(content)).read("docProps/app.xml")
    except (BadZipFile, KeyError):
        return None


def _compute_table_checksum(table: Table) -> str:
    return _hash_text(table.frame.drop(_CHECKSUM_COLUMN).write_csv())


def _hash_text(text: str) -> str:
    """Return a short hash of `text`. It starts with a letter, so that spreadsheets keep it as text."""
    return "h" + hashlib.sha256(text.encode()).hexdigest()[: _HASH_LENGTH - 1]


def _hash_texts(texts: pl.Series) -> pl.Series:
    return pl.Series(
        [_hash_text(text) for text in _normalize_whitespace(texts.fill_null(""))], dtype=pl.String
    )


def compute_row_checksums(segments: pl.Series, texts: pl.Series) -> pl.Series:
    """Return the concatenated hashes of each row's segment id and text.

    They identify the text that the reviewer received, and are unaffected by a spreadsheet's Replace All.
    """
    return _hash_texts(segments) + _hash_texts(texts)


def read_fixes(source: TableSource, corpus: pl.DataFrame) -> tuple[pl.DataFrame, list[str]]:
    """Read an edited review sheet. Return a frame with one row per segment, and warnings.

    The columns are `segment`, `text`, `changed`, `reviewed`, `rejected`, `spot` and `drawn`. A row is
    `reviewed` if it was changed or approved (all rows are, if the sheet has no column for approvals or
    fixes), and `rejected` if it was marked wrong without a fix. For a random spot check, `spot` is its number
    and `drawn` is the sample size. Raises InputError if the sheet does not match `corpus`.
    """
    table, role_headers = _read_sheet(source, _CORRECTION_COLUMNS, "segment")
    if not {"text", "fix"} & role_headers.keys():
        raise _build_missing_column_error(table, "text")
    warnings = _check_unmapped_columns(table, role_headers)
    segment = _resolve_ids(table, role_headers["segment"], corpus["segment"], "segment")
    current = segment.to_frame("segment").join(corpus, on="segment", how="left", maintain_order="left")
    sheet = {
        name: table.get_texts(role_headers.get(name)) for name in ("fix", "text", "source", "shown", "reason")
    }
    table.reject_rows(
        _strip_non_word_characters(sheet["source"]) != _strip_non_word_characters(current["source"]),
        "segment '{}' has another source in the translations. Check that this sheet was made from them, that "
        "its sources were not edited, and that no column was sorted without the others.",
        segment,
    )
    table.reject_rows(
        sheet["fix"].str.contains(f"{_APPROVAL_MARKS}|{_REJECTION_MARKS}|{_OTHER_MARKS}"),
        f"'{{}}' under '{role_headers.get('fix')}' looks like a mark, not a wording. "
        "Marks go under 'reviewed'. If it is the translation, type it under 'text'.",
        sheet["fix"],
    )
    edited_text = (sheet["text"] if "text" in role_headers else current["text"]).fill_null("")
    has_fix = (sheet["fix"].str.strip_chars() != "").fill_null(False)
    text = sheet["fix"].zip_with(has_fix, edited_text).str.strip_chars()
    changed = _find_changed_rows(table, current, text, sheet["shown"].str.strip_chars())
    is_rejected = (
        table.get_texts(role_headers.get("reviewed")).str.contains(_REJECTION_MARKS).fill_null(False)
    )
    is_approved = (
        _parse_approvals(table, role_headers["reviewed"])
        if "reviewed" in role_headers
        else has_fix | ("fix" not in role_headers)
    )
    reviewed = changed | is_approved
    reject_conflicts(
        table,
        segment,
        text.set(~reviewed, None),
        "segment '{}' has another wording on {earlier}. Delete one of the two rows.",
    )
    numbers = sheet["reason"].str.extract_groups(
        rf"(?i){SPOT_CHECK}\D+(?<spot>[0-9]{{1,4}})\D+(?<drawn>[0-9]{{1,4}})"
    )
    rows = pl.DataFrame(
        {"segment": segment, "text": text, "changed": changed, "reviewed": reviewed},
    ).with_columns(*numbers.struct.unnest().cast(pl.Int64), rejected=is_rejected & ~changed)
    rows = rows.with_columns(pl.col("spot", "drawn").max().over("segment"))
    return rows.sort("changed", "reviewed", "rejected").unique("segment", keep="last"), warnings


def _check_unmapped_columns(table: Table, role_headers: dict[str, str]) -> list[str]:
    """Return a warning about added metadata columns. Raises InputError for any other added text column.

    An added column may hold the reviewer's corrections, so none is ignored silently.
    """
    added = pl.Series(
        [
            c.name
            for c in table.frame
            if c.name not in role_headers.values() and c.str.contains(r"\p{L}").any()
        ],
        dtype=pl.String,
    )
    headers = added.filter(~added.str.contains(f"(?i)^({_GENERATED_HEADERS})$")).to_list()
    if unknown := [header for header in headers if not is_metadata_header(header)]:
        raise InputError(
            f"{table.name} has text under '{unknown[0]}', a column that would not be read. Head it "
            "'correction' if it holds the right wordings, 'reviewed' if it holds marks, or else 'notes'."
        )
    warning = (
        f"{table.name}: not read: {format_truncated_list(headers)}. A fix counts only under 'text' or "
        "'correction'."
    )
    return [warning] if headers else []


def _find_changed_rows(
    table: Table, current: pl.DataFrame, text: pl.Series, row_checksums: pl.Series
) -> pl.Series:
    """Return a mask of the texts that the reviewer changed. Raises InputError if rows are misaligned.

    `current` holds the computed texts, which may have changed since the sheet was written.
    """
    segment_hashes, text_hashes, current_hashes = (
        _hash_texts(current["segment"]),
        _hash_texts(text),
        _hash_texts(current["text"]),
    )
    stored_segment_hashes = row_checksums.str.head(_HASH_LENGTH)
    is_same_segment = (stored_segment_hashes == segment_hashes).fill_null(False)
    original_hashes = row_checksums.str.tail(_HASH_LENGTH).zip_with(is_same_segment, current_hashes)
    changed = (text_hashes != original_hashes) & (text_hashes != current_hashes)
    # Two segments may be corrected to the same text, but swapped texts indicate moved cells.
    is_moved = changed & (text != "") & text_hashes.is_in(original_hashes.filter(changed).implode())
    if is_moved.sum() > 1:
        table.reject_rows(
            is_moved,
            "segment '{}' has the text of another row, as if cells were sorted or moved without the rest of "
            "their rows.",
            current["segment"],
            remedy=Message(" Undo that, or copy the fixes into a new sheet from ", Setting("review"), "."),
        )
    table.reject_rows(
        ~is_same_segment & stored_segment_hashes.is_in(segment_hashes.implode()),
        "segment '{}' has another row's code under 'shown', as if only some columns were sorted. Undo that "
        "or, if each row's text, mark and reason are its own, delete the column 'shown'.",
        current["segment"],
    )
    return changed


def _read_sheet(
    source: TableSource, synonyms: Synonyms, *required_roles: str
) -> tuple[Table, dict[str, str]]:
    table = read_table(source, get_known_headers(synonyms))
    role_headers = table.match_headers(synonyms)
    for name in required_roles:
        if name not in role_headers:
            raise _build_missing_column_error(table, name)
    return table, role_headers


def _build_missing_column_error(table: Table, name: str) -> InputError:
    return InputError(
        f"{table.name} has no '{name}' column. Its columns are: "
        f"{format_truncated_list(header[:40] for header in table.frame.columns)}. Check that it is the right "
        "sheet."
    )


def _resolve_ids(table: Table, header: str, known_ids: pl.Series, id_label: str) -> pl.Series:
    """Return the ids under `header` as spelled in `known_ids`, since a spreadsheet converts 007 to 7.

    Raises InputError for an empty or unknown id.
    """
    ids = table.get_numeric_ids(header)
    require_values(table, ids, header)
    known_ids = known_ids.unique()
    unpadded_ids = known_ids.str.replace(r"^0+([0-9]+)$", "$1")
    is_unambiguous = ~unpadded_ids.is_duplicated()
    ids = ids.replace(unpadded_ids.filter(is_unambiguous), known_ids.filter(is_unambiguous))
    table.reject_rows(
        ~ids.is_in(known_ids.implode()), f"there is no {id_label} '{{}}'. Correct it, or delete the row.", ids
    )
    return ids


def _parse_approvals(table: Table, header: str) -> pl.Series:
    normalized = table.frame.with_columns(
        table.frame[header].str.replace(_APPROVAL_MARKS, "yes").str.replace(_REJECTION_MARKS, "no")
    )
    return replace(table, frame=normalized).parse_flags(header)


def _normalize_whitespace(texts: pl.Series) -> pl.Series:
    return texts.str.normalize("NFC").str.replace_all(r"\s+", " ").str.strip_chars()


def _strip_non_word_characters(texts: pl.Series) -> pl.Series:
    return texts.str.normalize("NFKC").str.replace_all(r"\W+", "").str.to_lowercase()
