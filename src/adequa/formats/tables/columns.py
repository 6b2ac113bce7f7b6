"""Header normalization, and matching of a table's headers to the column roles that a reader needs."""

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence

import polars as pl

from adequa.errors import InputError, Message, Setting

# Maps a column role to groups of space-separated header synonyms, in descending order of priority.
Synonyms = Mapping[str, Sequence[str]]

ITEM_COLUMNS: Synonyms = {
    "item": ("item_id item_no item_number",),
    "system": (
        "system_id system_name sys sys_id sys_name mt_system",
        "model model_name model_id engine mt_engine",
    ),
    "segment": (
        "segment_id segment_no segment_number seg seg_id seg_no sid sentence_id sentence_no sent_id",
        "string_id source_id src_id",
        "line line_no line_number",
    ),
    "document": ("doc document_name doc_name", "document_id doc_id"),
    "source": ("source_text src_text source_sentence source_segment original original_text", "src"),
    "translation": (
        "translation_text translated_text target_text tgt_text hypothesis hyp candidate machine_translation "
        "mt_output system_output",
        "target tgt trg mt",
    ),
    "reference": ("reference_text reference_translation ref ref_text",),
    "metric": ("metric_score",),
    "gold": ("gold_score known_score",),
    "pair": ("language_pair lang_pair lp",),
    "source_language": ("source_lang src_lang source_locale input.src",),
    "target_language": (
        "target_lang tgt_lang trg_lang target_locale input.trg",
        "locale language lang",
    ),
}

# In a table with a column for each system, a header that ends in one of these words holds metadata.
_METADATA_SUFFIXES = {
    *("id", "key", "index", "note", "notes", "comment", "comments", "remark", "remarks", "description"),
    *("status", "date", "filename", "url", "screenshot", "length", "count", "limit", "priority", "score"),
    "feedback",
}
# These mark metadata only if the header has no other word, since a system may be named "with context"
# or "domain-tuned".
_METADATA_WORDS = {
    *("nr", "context", "instruction", "instructions", "domain", "category", "genre", "topic", "type"),
    *("file", "name", "project", "author", "owner", "speaker", "tags", "content", "ref", "reference", "text"),
    "media",
}
_TRAILING_BRACKETS = re.compile(r"(?<=\S)\s*(\([^()]*\)|\[[^\[\]]*\])$")


def split_header_words(header: str) -> list[str]:
    """Return the lowercase words of `header`, without a trailing bracketed part such as "(1-5)"."""
    stripped = _TRAILING_BRACKETS.sub("", unicodedata.normalize("NFKC", header[:200]).strip())
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", stripped).casefold())


def normalize_header(header: str) -> str:
    """Return a comparison key for `header` that ignores letter case, whitespace and punctuation."""
    return "".join(split_header_words(header)) or header.strip()


def is_metadata_header(header: str) -> bool:
    """Return whether `header` names a metadata column, which therefore holds no translations."""
    parts = [word for word in split_header_words(header) if not word.isdigit()]
    return bool(parts) and (
        parts[-1] in _METADATA_SUFFIXES or set(parts) <= _METADATA_WORDS or parts == ["no"]
    )


def get_known_headers(synonyms: Synonyms, columns: Mapping[str, str] | None = None) -> set[str]:
    """Return all headers in `synonyms` and `columns`. Readers use them to locate the header row."""
    names = [*synonyms, *(name for groups in synonyms.values() for name in " ".join(groups).split())]
    return {*names, *(columns or {}).values()}


def format_truncated_list(names: Iterable[object], max_count: int = 12) -> str:
    texts = [str(name) for name in names]
    more = f" and {len(texts) - max_count:,} more" if len(texts) > max_count else ""
    return ", ".join(texts[:max_count]) + more


def find_header(name: str, headers: Sequence[str], requested: str) -> str:
    """Return the header that equals `requested`, or else the only one with the same normalized form.

    Raises InputError if there is no such header, or several.
    """
    if requested in headers:
        return requested
    matches = [header for header in headers if normalize_header(header) == normalize_header(requested)]
    if len(matches) != 1:
        raise InputError(
            f"{name} has no column named '{requested}'. Its columns are: {format_truncated_list(headers)}."
        )
    return matches[0]


def match_columns(
    name: str, frame: pl.DataFrame, synonyms: Synonyms, columns: Mapping[str, str] | None = None
) -> dict[str, str]:
    """Return a mapping from the roles in `synonyms` to the headers of `frame`.

    `columns` takes precedence, and an empty value in it leaves that role unassigned. Raises InputError if
    `columns` has an unknown role or header, or if several different columns match one role.
    """
    role_headers = {}
    for column_role, mapped_header in (columns or {}).items():
        if (role := "_".join(split_header_words(column_role))) not in synonyms:
            raise InputError(
                f"'{column_role}' is not a column that can be set. Choose from: {', '.join(synonyms)}."
            )
        role_headers[role] = mapped_header and find_header(name, frame.columns, mapped_header)
    keys = {header: normalize_header(header) for header in frame.columns}
    for column_role, groups in synonyms.items():
        for group in () if column_role in role_headers else (column_role, *groups):
            synonym_keys = {normalize_header(each) for each in group.split()}
            matches = [
                header
                for header in keys
                if keys[header] in synonym_keys and header not in role_headers.values()
            ]
            matches = [header for header in matches if frame[header].null_count() < frame.height] or matches[
                :1
            ]
            if any(not frame[other].equals(frame[matches[0]]) for other in matches[1:]):
                raise InputError(
                    Message(
                        f"{name}: the columns {' and '.join(map(repr, matches))} could each be "
                        f"the {column_role}. Rename one, or choose ",
                        Setting("columns", {column_role: matches[0]}, "with", is_quoted=True),
                        ".",
                    )
                )
            if matches:
                role_headers[column_role] = matches[0]
                break
    return {
        column_role: mapped_header for column_role, mapped_header in role_headers.items() if mapped_header
    }


def find_header_row(rows: Sequence[Sequence[str | None]], expected: set[str]) -> tuple[int, int]:
    """Return the index of the header row in `rows`, and the number of `expected` normalized headers in it."""
    filled = [[cell for cell in row if cell and cell.strip()] for row in rows]
    max_width = max(map(len, filled), default=0)
    first = 0
    for index, cells in reversed(list(enumerate(filled))):
        if 2 * len(cells) > max_width:
            first = index
    match_counts = [len({normalize_header(cell) for cell in cells[:200]} & expected) for cells in filled]
    # A data row may hold a word such as "source" by chance, so one known name does not move the header down.
    best = max(
        range(len(rows)), key=lambda i: (match_counts[i] - (i > first), len(filled[i]) > 1, -i), default=0
    )
    if not rows or match_counts[best] <= match_counts[first]:
        best = first
    return best, match_counts[best] if rows else 0
