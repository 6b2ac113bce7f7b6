"""Serializes a translation corpus as a table, TMX or line-aligned text."""

import os
import re
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, indent, tostring

import polars as pl

from adequa.errors import InputError, Message, Setting
from adequa.formats.tables import writer
from adequa.formats.tables.formula_guard import EXECUTABLE_FORMULA, FORMULA_PREFIX
from adequa.text.languages import UNKNOWN
from adequa.version import __version__

SUFFIXES = (".tsv", ".jsonl", ".tmx", ".txt", ".csv", ".xlsx")

_INVALID_XML_CHARS = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
_LINE_BREAKS = r"\s*[\n\r\x0b\x0c\x1c-\x1e\x85\u2028\u2029]\s*"
_LANG = "{http://www.w3.org/XML/1998/namespace}lang"


def write_corpus(segments: pl.DataFrame, path: str | os.PathLike[str], pair: tuple[str, str]) -> list[Path]:
    """Write `segment`, `source`, `text` and any extra columns in the format given by the suffix of `path`.

    Return the paths written. Line-aligned text is two files: the translations in NAME.txt and their sources
    in NAME.source.txt.
    """
    target, *others = get_corpus_paths(path)
    written = [writer.write_file(target, serialize_corpus(segments, target.suffix, pair))]
    if segments["source"].count():
        written += [writer.write_file(other, serialize_lines(segments["source"])) for other in others]
    return written


def get_corpus_paths(path: str | os.PathLike[str]) -> list[Path]:
    """Return the paths that `write_corpus` may write. Raises InputError for an unsupported suffix."""
    target = Path(path).expanduser()
    return (
        [target, target.with_suffix(".source.txt")] if _validate_suffix(target.suffix) == ".txt" else [target]
    )


def serialize_corpus(segments: pl.DataFrame, suffix: str, pair: tuple[str, str]) -> bytes:
    """Return the content of one corpus file.

    For .txt, this is the translations only; use `serialize_lines` for the sources.
    """
    suffix = _validate_suffix(suffix)
    if suffix == ".tmx":
        return _serialize_tmx(segments, pair)
    if suffix == ".txt":
        return serialize_lines(segments["text"])
    column_names = [
        name for name, dtype in segments.schema.items() if suffix == ".jsonl" or not dtype.is_nested()
    ]
    # TSV is training data, in which dialogue such as "- Where to?" must stay unchanged.
    formula_pattern = EXECUTABLE_FORMULA if suffix == ".tsv" else FORMULA_PREFIX
    return writer.serialize_table(segments.select(column_names), suffix, formula_pattern)


def serialize_lines(texts: pl.Series) -> bytes:
    """Return one UTF-8 line per text, including empty texts, so that parallel files stay aligned."""
    return "".join(texts.fill_null("").str.replace_all(_LINE_BREAKS, " ") + "\n").encode()


def _validate_suffix(suffix: str) -> str:
    if suffix.lower() not in SUFFIXES:
        raise InputError(f"A corpus file's name must end in {', '.join(SUFFIXES[:-1])} or {SUFFIXES[-1]}.")
    return suffix.lower()


def _serialize_tmx(segments: pl.DataFrame, pair: tuple[str, str]) -> bytes:
    """Serialize `segments` as TMX 1.4, omitting those without a translation.

    Raises InputError if a language of `pair` is unknown or no segment has a source.
    """
    if UNKNOWN in pair:
        raise InputError(
            Message(
                "TMX names its languages. Give the language pair, ",
                Setting("pair", "ja-en", "as in"),
                ", or write TSV.",
            )
        )
    if not segments["source"].count():
        raise InputError("TMX pairs each translation with its source. Add a 'source' column, or write TSV.")
    root = Element("tmx", version="1.4")
    header = {"creationtool": "adequa", "creationtoolversion": __version__, "segtype": "sentence"}
    header |= {"o-tmf": "adequa", "adminlang": "en", "srclang": pair[0], "datatype": "plaintext"}
    SubElement(root, "header", header)
    body = SubElement(root, "body")
    for row in segments.filter(pl.col("text") != "", pl.col("source") != "").iter_rows(named=True):
        unit = SubElement(body, "tu", tuid=_INVALID_XML_CHARS.sub("", row["segment"]))
        for name in ("confidence", "review"):
            if row.get(name) is not None:
                SubElement(unit, "prop", type=f"x-{name}").text = str(row[name]).lower()
        for language, text in zip(pair, (row["source"], row["text"]), strict=True):
            SubElement(SubElement(unit, "tuv", {_LANG: language}), "seg").text = _INVALID_XML_CHARS.sub(
                " ", text
            )
    indent(root)
    content: bytes = tostring(root, encoding="utf-8", xml_declaration=True)
    return content.replace(b"\r", b"&#13;") + b"\n"  # a parser would read a bare CR as LF
