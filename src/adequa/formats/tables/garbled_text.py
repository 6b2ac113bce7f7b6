"""Detection of mojibake (wrongly decoded text), caused by adequa's decoding or by an earlier program."""

import re
from collections.abc import Callable

import polars as pl

from adequa.errors import InputError, Message, Setting

_NON_ASCII = r"[^\x00-\x7f]"
_NON_ASCII_WORD = rf"[A-Za-z]*(?:{_NON_ASCII}+[A-Za-z]*)+"
# Characters lost in decoding, or another script displayed as Latin-1, as in "Ïðèâåò". ftfy repairs neither.
_UNREPAIRABLE = re.compile("\ufffd|^[\xc0-\xff]{4,}$")
# Mojibake needs two adjacent characters of a single-byte code page, a C1 control or a replacement character.
_SUSPECT = r"[\x80-\u25ff\uf8ff\ufb01\ufb02]{2}|[\x80-\x9f\ufffd]"
_MAX_CHECKED_ROWS = 50_000
_MAX_CHECKED_WORDS = 300
# Above one half by more than the sampling error, so that one garbled system of two passes.
_MAX_GARBLED_SHARE = 0.6
_HEADER_BYTES = 16_384
# An export repeats what a study has stored, and must stay readable.
_EXPORT_MARKER = "adequa_settings"


def check_text_not_garbled(name: str, utf8: bytes) -> None:
    """Raise InputError, with a line number, if most of the non-ASCII text in `utf8` is garbled."""
    if not utf8.isascii() and _EXPORT_MARKER.encode() not in utf8[:_HEADER_BYTES]:
        lines = pl.scan_lines(utf8).rename({"line": "text"}).with_row_index()
        _check_rows(lines, lambda index: f"{name}, line {index + 1}")


def check_cells_not_garbled(frame: pl.DataFrame, describe_row: Callable[[int], str]) -> None:
    """Check text cells as `check_text_not_garbled` does. `describe_row` formats a row index for errors."""
    if frame.width and _EXPORT_MARKER not in frame.columns:
        _check_rows(pl.concat(each.to_frame("text").lazy().with_row_index() for each in frame), describe_row)


def _check_rows(rows: pl.LazyFrame, describe_row: Callable[[int], str]) -> None:
    text = pl.col("text")
    # Comparing lengths finds non-ASCII text several times faster than a regular expression.
    non_ascii_rows = rows.filter(text.str.len_bytes() > text.str.len_chars())
    texts = _sample_rows(non_ascii_rows.head(_MAX_CHECKED_ROWS).collect(engine="streaming"))
    if not texts["text"].str.contains(_SUSPECT).any():
        return
    import ftfy  # takes 0.1 s

    words = texts.with_columns(text.str.head(100_000).str.extract_all(_NON_ASCII_WORD)).explode("text")
    words = _sample_rows(words.drop_nulls())
    words = words.with_columns(text.str.head(60))
    repairs = {word: ftfy.fix_encoding(word) for word in words["text"].unique()}
    # Characters are counted after repair, since mojibake turns each one into two to four.
    words = words.with_columns(weight=text.replace(repairs).str.count_matches(_NON_ASCII))
    garbled_words = [
        word
        for word, repair in repairs.items()
        # U+0085 is a line separator in its own right, which ftfy takes for an ellipsis.
        if repair not in (word, word.replace("\x85", "…")) or _UNREPAIRABLE.search(word)
    ]
    garbled = words.filter(text.is_in(garbled_words))
    if garbled["weight"].sum() > _MAX_GARBLED_SHARE * float(words["weight"].sum()):
        index, word, _ = garbled.row(0)
        example = f"{word!r} for {repairs[word]!r}" if repairs[word] != word else repr(word)
        raise InputError(
            Message(
                f"{describe_row(index)}: the text is garbled, as in {example}, and so is most of the "
                "file's non-ASCII text. Export the original again as UTF-8. If an editor shows this "
                "file correctly, name its encoding ",
                Setting("encoding", preposition="with"),
                ". To keep such text on purpose, name UTF-8.",
            )
        )


def _sample_rows(rows: pl.DataFrame) -> pl.DataFrame:
    """Return a seeded random sample in file order. A fixed stride could select one system only."""
    sample = rows.sample(_MAX_CHECKED_WORDS, seed=0) if rows.height > _MAX_CHECKED_WORDS else rows
    return sample.sort("index", maintain_order=True)


def check_no_stray_bytes(name: str, content: bytes) -> None:
    """Raise InputError, with a line number, if `content` is UTF-8 except for a minority of its characters."""
    as_utf8 = content.decode(errors="replace")
    invalid_count = as_utf8.count("\ufffd")
    if 0 < 2 * invalid_count <= len(as_utf8) - len(as_utf8.encode("ascii", "ignore")):
        line = as_utf8.partition("\ufffd")[0].count("\n") + 1
        raise InputError(
            Message(
                f"{name}, line {line}: this is not UTF-8 text, although most of the file is. Retype "
                "the accents and quotation marks on that line, or name the file's encoding ",
                Setting("encoding", preposition="with"),
                ".",
            )
        )
