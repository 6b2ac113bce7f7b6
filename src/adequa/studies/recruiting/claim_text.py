"""Parses submitted completion codes, and the ids of the participants who claim them."""

import re
import unicodedata
from collections.abc import Container, Sequence
from typing import NamedTuple

# The lookahead also finds a code that follows another word of four letters.
_CODE = re.compile(r"(?=(?<![\w-])(([A-Z0-9]{4})( ?- ?| |)([A-Z0-9]{4}))(?![\w-]))")
# Text that may accompany a code without being an id: list numbers, timestamps, amounts and labels.
_NOT_AN_ID = re.compile(
    r"^\s*\d{1,4}[.)]\s"
    r"|\b\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}(?:T(?=\d)|\b)"
    r"|(?<![\d:])\d{1,2}:\d\d(?::\d\d(?:\.\d+)?)?(?:Z| ?[AP]M| UTC)?\b"
    r"|[$£€] ?\d[\d.,]*|\b\d+\.\d\d\b"
    r"|\b(?:CODE|CÓDIGO|COMPLETION|SURVEY|DONE|HERE|IS|MY|YOUR|THE|THANKS|THANK YOU)\b"
)
_ID_HEADER_WORDS = {"id", "pid", "worker", "participant", "user", "name", "email", "code"}
_METADATA_HEADER_WORDS = {
    *("time", "timestamp", "date", "duration", "started", "submitted", "status", "reward", "amount"),
    *("note", "notes", "comment", "comments", "feedback"),
}
# Normalized headers of the column in which a marketplace records who submitted a row.
_WORKER_HEADERS = ("workerid", "participantid", "prolificpid")


class TableClaim(NamedTuple):
    """A row of an uploaded table of completion codes: its tab-joined `text` and its `cells` by header."""

    text: str
    cells: dict[str, str | None]

    def get_worker_id(self, id_parameter: str | None) -> str | None:
        """Return the worker id from the column `id_parameter` or a standard worker id column, or None."""
        cells = {_normalize_header(header): (cell or "").strip() for header, cell in self.cells.items()}
        headers = (_normalize_header(id_parameter), *_WORKER_HEADERS) if id_parameter else _WORKER_HEADERS
        return next(filter(None, map(cells.get, headers)), None)


def _normalize_header(header: str) -> str:
    return "".join(filter(str.isalnum, header.casefold()))


def normalize_claim(text: str) -> str:
    """Return `text` NFKC-normalized and upper-cased, with ASCII hyphens and no Unicode format characters."""
    visible_text = "".join(character for character in text if unicodedata.category(character) != "Cf")
    return re.sub("[\u2010-\u2015\u2212]", "-", unicodedata.normalize("NFKC", visible_text)).upper()


def find_codes(row: str, issued: Container[str] = ()) -> dict[str, str]:
    """Return the completion codes in `row`, as a map from canonical form (`ABCD-EFGH`) to matched text.

    A code whose separator is not a single hyphen is returned only if it is in `issued`.
    """
    return {
        f"{left}-{right}": spelling
        for spelling, left, separator, right in _CODE.findall(normalize_claim(row))
        if separator == "-" or f"{left}-{right}" in issued
    }


def contains_id(row: str, worker_id: str) -> bool:
    """Return whether `row` contains `worker_id` as a whole token, ignoring case."""
    pattern = rf"(?<![\w@+-])(?<!\w\.){re.escape(normalize_claim(worker_id))}(?![\w@+-]|\.\w)"
    return re.search(pattern, normalize_claim(row)) is not None


def contains_any_id(row: str, issued: Container[str]) -> bool:
    """Return whether `row` contains a possible marketplace id besides the codes that are in `issued`."""
    remainder = normalize_claim(row)
    for code, spelling in find_codes(row, issued).items():
        if code in issued:
            remainder = remainder.replace(spelling, " ")
    return any(map(str.isalnum, _NOT_AN_ID.sub(" ", remainder)))


def split_words(row: str) -> set[str]:
    return set(re.findall(r"[\w@+.-]*\w", normalize_claim(row)))


def parse_table_claims(headers: Sequence[str], rows: Sequence[Sequence[str | None]]) -> list[TableClaim]:
    """Convert each of `rows` to a TableClaim.

    Metadata columns (times, amounts, comments) contribute only their completion codes to the claim's `text`.
    """
    is_metadata = [_is_metadata_header(header) for header in headers]
    return [
        TableClaim(
            "\t".join(
                " ".join(find_codes(cell or "")) if is_skipped else cell or ""
                for cell, is_skipped in zip(row, is_metadata, strict=True)
            ),
            dict(zip(headers, row, strict=True)),
        )
        for row in rows
    ]


def _is_metadata_header(header: str) -> bool:
    words = {word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", header)}
    return bool(words & _METADATA_HEADER_WORDS) and not words & _ID_HEADER_WORDS
