"""Readers for XLIFF 1.2, XLIFF 2.x and TMX files."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from translate.storage.tmx import tmxfile
from translate.storage.xliff import xlifffile
from translate.storage.xliff2 import Xliff2File

from adequa.formats.external.converted_table import (
    ConvertedTable,
    WarningCollector,
    add_line_column,
    build_converted_table,
    build_partial_table,
)
from adequa.formats.external.inline_tags import TagWriter
from adequa.formats.external.input_file import InputFile
from adequa.formats.external.language_choice import (
    get_pair_settings,
    match_language,
    normalize_language,
    select_language_pair,
)
from adequa.formats.external.xml_files import find_root_tag, parse_xml
from adequa.text.inline_codes import remove_tags

Element = Any
Row = dict[str, Any]

_XML = "{http://www.w3.org/XML/1998/namespace}"
# Matches the root's `version` attribute (not `its:version`) or, if there is none, the XLIFF 2 namespace.
_XLIFF_2 = re.compile(r"""(?s)\sversion\s*=\s*["']2|\A(?!.*\sversion\s*=).*:xliff:document:2""")
# Inline tags that contain or represent the original file's markup.
_CODES = {"bpt", "ept", "it", "ut", "bx", "ex", "sc", "ec", "sm", "em"}
_PLACEHOLDERS = {"x", "ph"}
_SIZE_RESTRICTION = "{urn:oasis:names:tc:xliff:sizerestriction:2.0}sizeRestriction"
_UNTRANSLATED_STATES = {"new", "needs-translation", "initial"}


def read_items(file: InputFile) -> ConvertedTable:
    decoded = file.decoded
    root, attributes = find_root_tag(decoded)
    warnings = WarningCollector(decoded.name, "line")
    if root == "tmx":
        rows = list(_build_tmx_rows(decoded.name, parse_xml(decoded, tmxfile.parsestring), file.columns))
    elif _XLIFF_2.search(attributes):
        rows = list(_build_xliff2_rows(parse_xml(decoded, Xliff2File.parsestring), warnings))
    else:
        rows = list(_build_xliff1_rows(parse_xml(decoded, xlifffile.parsestring), warnings))
    select_rows = _select_review_rows if file.is_localisation else _select_translated_rows
    return _convert_rows(decoded.name, select_rows(rows, warnings), warnings)


def _select_translated_rows(rows: list[Row], warnings: WarningCollector) -> list[Row]:
    valid_rows = []
    for row in rows:
        texts = {side: _extract_text(row[side], warnings, row["line"]) for side in ("source", "translation")}
        if not texts["source"].strip() or not texts["translation"].strip():
            warnings.add("left out, as it has no translation or no source", row["line"])
        else:
            valid_rows.append(row | texts)
    return valid_rows


def _select_review_rows(rows: list[Row], warnings: WarningCollector) -> list[Row]:
    """Return `rows` with tagged texts, keys and length limits. An untranslated unit has an empty text.

    A limit applies to a whole unit, so `other_length` counts the characters of the unit's other segments.
    """
    rows_by_unit: dict[Element, list[Row]] = {}
    for row in rows:
        writer = TagWriter()
        source, translation = (
            _extract_text(row[side], warnings, row["line"], writer) for side in ("source", "translation")
        )
        if (
            translation == source
            and _get_inherited_attribute(row["translation"], "state") in _UNTRANSLATED_STATES
        ):
            translation = ""
        if not source.strip() or not (remove_tags(source) + translation).strip():
            warnings.add("left out, as it has no source text", row["line"])
            continue
        unit = next(row["source"].iterancestors("{*}trans-unit", "{*}unit", "{*}tu"))
        rows_by_unit.setdefault(unit, []).append(
            row
            | {
                "source": source,
                "translation": translation,
                "key": unit.get("resname") or unit.get("name") or row["segment"],
                "note": _join_notes(unit),
                "max_length": _get_length_limit(unit, warnings),
            }
        )
    for unit_rows in rows_by_unit.values():
        lengths = [len(remove_tags(row["translation"])) for row in unit_rows]
        for row, length in zip(unit_rows, lengths, strict=True):
            if row["max_length"] and len(unit_rows) > 1:
                row["other_length"] = sum(lengths) - length
    return [row for unit_rows in rows_by_unit.values() for row in unit_rows]


def _get_inherited_attribute(element: Element, attribute: str) -> str:
    """Return `attribute` of `element` or of its nearest ancestor that has it, or an empty string."""
    elements = () if element is None else (element, *element.iterancestors())
    return next(filter(None, (each.get(attribute) for each in elements)), "")


def _join_notes(unit: Element) -> str | None:
    """Return the notes of `unit` and of its groups, one a line."""
    notes = [
        "".join(note.itertext()).strip()
        for parent in (unit, *unit.iterancestors("{*}group"))
        for path in ("{*}note", "{*}notes/{*}note", "{*}tuv/{*}note")
        for note in parent.iterfind(path)
    ]
    return "\n".join(dict.fromkeys(filter(None, notes))) or None


def _get_length_limit(unit: Element, warnings: WarningCollector) -> str | None:
    """Return the maximum number of characters of `unit`, and warn about a limit in any other unit."""
    # XLIFF 2 writes "maximum" or "minimum,maximum", where "*" is no limit.
    limit = unit.get(_SIZE_RESTRICTION, "").rpartition(",")[2].strip()
    if _get_inherited_attribute(unit, "size-unit") == "char":
        limit = _get_inherited_attribute(unit, "maxwidth")
    elif _get_inherited_attribute(unit, "maxwidth") or _get_inherited_attribute(unit, "maxbytes"):
        warnings.add('its length limit is not checked, as it lacks size-unit="char"', unit.sourceline)
    return limit if re.fullmatch("[0-9]{1,9}", limit) else None


def _convert_rows(name: str, valid_rows: list[Row], warnings: WarningCollector) -> ConvertedTable:
    for row in valid_rows if len({row["segment"] for row in valid_rows}) < len(valid_rows) else ():
        row["segment"] = ":".join(filter(None, (row["document"], row["segment"]))) or None
    if len({row["segment"] for row in valid_rows} - {None}) < len(
        valid_rows
    ):  # ids are missing, or repeat in one file
        valid_rows = [row | {"segment": number} for number, row in enumerate(valid_rows, 1)]
    partial_table = build_partial_table(name, "line", valid_rows, warnings)
    settings = get_pair_settings(valid_rows[0]["source_language"], valid_rows[0]["target_language"])
    return replace(
        build_converted_table(partial_table, add_line_column(partial_table.table)), settings=settings
    )


def _extract_text(
    element: Element, warnings: WarningCollector, line: int, writer: TagWriter | None = None
) -> str:
    """Return the text of `element` with its placeholders and, if there is a `writer`, its formatting tags."""
    if element is None:
        return ""
    if writer:
        writer.start_text()
    text = _flatten_inline_tags(element, warnings, line, writer)
    spacing = _get_inherited_attribute(element, f"{_XML}space")
    # A file that was indented for reading has line breaks which are no part of the text.
    return text if spacing == "preserve" else re.sub(r"[ \t]*\n[ \t]+", " ", text).strip(" \t\n")


def _flatten_inline_tags(
    element: Element, warnings: WarningCollector, line: int, writer: TagWriter | None
) -> str:
    parts = [element.text or ""]
    for child in element:
        tag = child.tag.rpartition("}")[2] if isinstance(child.tag, str) else ""
        if writer and tag not in ("", "cp"):
            parts.append(
                writer.format_element(child, tag, _flatten_inline_tags(child, warnings, line, writer))
            )
        elif tag in _PLACEHOLDERS:
            display_text = child.get("equiv-text") or child.get("disp") or child.get("equiv")
            display_text = display_text or "".join(child.itertext())  # with the text of any <sub> inside
            parts.append(display_text or f"{{{child.get('id') or child.get('x') or ''}}}")
        elif tag == "cp":
            parts.append(_decode_code_point(child.get("hex", "")))
        elif not tag and repr(child).startswith("&"):  # keep entities verbatim, and drop comments
            parts.append(child.text)
        elif tag:
            if tag != "mrk":
                warnings.add("formatting tags are not shown to raters", line)
            parts.append("" if tag in _CODES else _flatten_inline_tags(child, warnings, line, None))
        parts.append(child.tail or "")
    return "".join(parts)


def _decode_code_point(code: str) -> str:
    number = int(code, 16) if re.fullmatch("[0-9A-Fa-f]{1,6}", code) else 0
    return chr(number) if 0 < number < 0xD800 or 0xE000 <= number <= 0x10FFFF else "\ufffd"


def _build_unit_row(unit: Any, warnings: WarningCollector) -> Row | None:
    element = unit.xmlelement
    if _get_inherited_attribute(element, "translate") == "no":
        warnings.add("left out, as it is marked as not to be translated", element.sourceline)
        return None
    file = next(element.iterancestors("{*}file"), element)
    return {
        "line": element.sourceline,
        "document": file.get("original") or file.get("id"),
        "source": element.find("{*}source"),
        "translation": element.find("{*}target"),
        "source_language": file.get("source-language"),
        "target_language": file.get("target-language"),
        "note": unit.getnotes() or None,
    }


def _build_xliff1_rows(store: Any, warnings: WarningCollector) -> Iterator[Row]:
    for unit in store.units:
        if (row := _build_unit_row(unit, warnings)) is None:
            continue
        element, target = unit.xmlelement, row["translation"]
        if element.find("{*}alt-trans") is not None:
            warnings.add("the suggestions under alt-trans are not rated", row["line"])
        if target is not None:
            row["target_language"] = row["target_language"] or target.get(f"{_XML}lang")
        sources, targets = _find_segment_markers(element.find("{*}seg-source")), _find_segment_markers(target)
        if not sources or not targets:
            yield row | {"segment": element.get("id")}
            continue
        for mid, source in sources.items():
            segment = f"{element.get('id')}:{mid}" if len(sources) > 1 else element.get("id")
            yield row | {"segment": segment, "source": source, "translation": targets.get(mid)}


def _find_segment_markers(element: Element) -> dict[str, Element]:
    marks = () if element is None else element.iter("{*}mrk")
    return {mark.get("mid"): mark for mark in marks if mark.get("mtype") == "seg"}


def _build_xliff2_rows(store: Any, warnings: WarningCollector) -> Iterator[Row]:
    root = store.document.getroot()
    languages = {"source_language": root.get("srcLang"), "target_language": root.get("trgLang")}
    for unit in store.units:
        if (row := _build_unit_row(unit, warnings)) is None:
            continue
        parent = unit.xmlelement.getparent()
        segments = parent.findall("{*}segment")
        segment = parent.get("id")
        if len(segments) > 1:
            segment = f"{segment}:{unit.xmlelement.get('id') or segments.index(unit.xmlelement) + 1}"
        yield row | languages | {"segment": segment}


def _build_tmx_rows(name: str, store: Any, columns: Mapping[str, str]) -> Iterator[Row]:
    units = [
        (unit, {_get_language(each): each.find("{*}seg") for each in unit.xmlelement.findall("{*}tuv")})
        for unit in store.units
    ]
    languages = list(dict.fromkeys(language for _, variants in units for language in variants))
    if len(languages) < 2:
        return
    header = store.document.getroot().find("{*}header")
    if header is not None and header.get("creationtool") == "adequa":  # which indents no text
        header.getparent().set(f"{_XML}space", "preserve")
    declared = match_language("" if header is None else header.get("srclang", ""), languages)
    sources = languages if columns.get("source") else declared or languages[:1]
    pairs = [(one, other) for one in sources for other in languages if other != one]
    source, target = select_language_pair(name, pairs, columns)
    for unit, variants in units:
        yield {
            "line": unit.xmlelement.sourceline,
            "segment": unit.xmlelement.get("tuid"),
            "document": None,
            "source": variants.get(source),
            "translation": variants.get(target),
            "source_language": source,
            "target_language": target,
            "note": unit.getnotes() or None,
        }


def _get_language(variant: Element) -> str:
    return normalize_language(variant.get(f"{_XML}lang") or variant.get("lang"))
