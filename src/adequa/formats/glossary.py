"""Reads a glossary from a table or from TBX (2008 or version 3)."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from langcodes import Language
from translate.misc.xml_helpers import parse_xml as parse_xml_bytes

from adequa.errors import InputError, LimitError, Message, Setting
from adequa.formats.external.language_choice import match_language, normalize_language
from adequa.formats.external.xml_files import parse_xml, reject_entities
from adequa.formats.tables.columns import format_truncated_list, normalize_header, split_header_words
from adequa.formats.tables.reader import Table, load_source, read_table
from adequa.formats.tables.source import DecodedFile, Source, get_source_name
from adequa.limits import MAX_GLOSSARY_TERMS, MAX_ID_CHARS, MAX_TEXT_CHARS
from adequa.text.languages import get_language_name

_HEADERS = {
    "source": ("source", "sourceterm", "sourcetext", "src", "term", "original"),
    "target": ("target", "targetterm", "targettext", "tgt", "translation", "approvedtranslation"),
    "note": ("note", "notes", "definition", "description", "comment", "comments"),
    "status": ("status", "termstatus", "usage"),
    "forbidden": ("forbidden", "deprecated"),
}
_REJECTED_STATUS = re.compile(
    r"(?i)deprecated|superseded|forbidden|rejected|obsolete|not.?recommended|do.?not.?use"
)
_TERM_WORDS = {"term", "terms", "source", "target", "translation"}
_XML_LANGUAGE = "{http://www.w3.org/XML/1998/namespace}lang"


@dataclass(frozen=True)
class Term:
    source: str
    translation: str
    note: str = ""


def read_glossary(source: Source, languages: tuple[str, str]) -> tuple[list[Term], list[str]]:
    """Return the approved terms for the source and target language in `languages`, and warnings.

    Raises InputError if the file has no such terms, and LimitError if it has too many.
    """
    content, name = load_source(source), get_source_name(source)
    if isinstance(content, DecodedFile) and re.match(r"\s*<(\?xml|!|martif|tbx)", content.head):
        rows, warnings = list(_read_tbx(content, languages)), []
    else:
        names = [name for tag in languages for name in _get_language_names(tag)]
        table = read_table(content, [*names, *(header for group in _HEADERS.values() for header in group)])
        rows, warnings = list(_read_rows(table, languages)), list(table.warnings)
    entries = dict.fromkeys(Term(*(" ".join((text or "").split()) for text in row)) for row in rows)
    terms = [term for term in entries if term.source and term.translation]
    if not terms:
        raise InputError(f"{name} has no term with an approved translation.")
    if len(terms) > MAX_GLOSSARY_TERMS:
        raise LimitError(f"{name} has {len(terms):,} terms, and the limit is {MAX_GLOSSARY_TERMS:,}.")
    for term in terms:
        if max(len(term.source), len(term.translation)) > MAX_ID_CHARS or len(term.note) > MAX_TEXT_CHARS:
            raise LimitError(
                f"{name}: the entry {term.source[:40]!r} is too long. A term has at most {MAX_ID_CHARS} "
                f"characters, and a note {MAX_TEXT_CHARS:,}."
            )
    if untranslated := [repr(term.source) for term in entries if term.source and not term.translation]:
        warnings.append(
            f"{name}: left out, as they have no approved translation: "
            f"{format_truncated_list(untranslated, 5)}."
        )
    return terms, warnings


def _read_rows(table: Table, languages: tuple[str, str]) -> Iterator[tuple[str | None, ...]]:
    header_keys = [normalize_header(header) for header in table.visible_headers]
    # "Term [en]" and "Term [fr]" have the same key, and neither is known to be the source.
    headers = {
        key: header
        for key, header in zip(header_keys, table.visible_headers, strict=True)
        if key != "term" or header_keys.count(key) == 1
    }
    roles = {
        role: next((headers[key] for key in keys if key in headers), None) for role, keys in _HEADERS.items()
    }
    for role, tag in zip(("source", "target"), languages, strict=True):
        roles[role] = _find_language_header(table, tag, roles[role])
    if not roles["source"] or not roles["target"] or roles["source"] == roles["target"]:
        raise InputError(
            f"{table.name} has the headers {format_truncated_list(map(repr, table.visible_headers))}. "
            "A glossary needs a header row with 'source' and 'target', or with the study's two languages."
        )
    for source, target, note, status, forbidden in zip(*map(table.get_texts, roles.values()), strict=True):
        is_forbidden = (forbidden or "").strip().lower() in ("true", "yes", "1", "x")
        if not is_forbidden and not _REJECTED_STATUS.search(status or ""):
            yield source, target, note


def _get_language_names(tag: str) -> set[str]:
    """Return the code, English name and native name of the language of `tag`, without its region."""
    if not get_language_name(tag):
        return set()
    language = Language.make(Language.get(tag).language)
    return {str(language), language.display_name(), language.autonym()}


def _find_language_header(table: Table, tag: str, default: str | None) -> str | None:
    """Return the header that names the language `tag`, as "German", "de-DE" or "Term [de]" do, or `default`.

    Raises InputError if several do, and none of them names `tag` exactly.
    """
    if not (names := _get_language_names(tag)):
        return default
    other_words = {word for role in ("note", "status", "forbidden") for word in _HEADERS[role]}
    candidates = {}
    for header in table.visible_headers:
        words = [word for word in _split_words(header) if word not in _TERM_WORDS]
        if other_words.isdisjoint(words) and any(
            words[: len(name)] == name and len(words) <= len(name) + 2 for name in map(_split_words, names)
        ):
            candidates[header] = "".join(words)
    # "ID" and "No." usually number the rows, though they are also the codes of Indonesian and Norwegian.
    candidates = {header: key for header, key in candidates.items() if key not in ("id", "no")} or (
        {} if default else candidates
    )
    exact_keys = {"".join(_split_words(name)) for name in (tag, get_language_name(tag) or tag)}
    headers = [header for header, key in candidates.items() if key in exact_keys] or list(candidates)
    if len(headers) > 1:
        raise InputError(
            f"{table.name}: the columns {format_truncated_list(map(repr, headers))} could each hold "
            f"the terms in {get_language_name(tag)}. Keep one of them."
        )
    return headers[0] if headers else default


def _split_words(header: str) -> list[str]:
    """Return the lowercase words of `header`, including those in brackets."""
    return split_header_words(re.sub(r"[()\[\]]", " ", header))


def _read_tbx(file: DecodedFile, languages: tuple[str, str]) -> Iterator[tuple[str | None, ...]]:
    reject_entities(file, len(file.text))
    root = parse_xml(file, parse_xml_bytes)
    entries = [
        (
            entry,
            {
                normalize_language(each.get(_XML_LANGUAGE)): each
                for each in entry.iter("{*}langSet", "{*}langSec")
            },
        )
        for entry in root.iter("{*}termEntry", "{*}conceptEntry")
    ]
    if not entries:
        raise InputError(f"{file.name} is XML without TBX term entries. Export the glossary as TBX or CSV.")
    available = sorted({language for _, sections in entries for language in sections})
    source_tags, target_tags = (match_language(tag, available) for tag in languages)
    source_tags = source_tags or match_language(languages[0].partition("-")[0], available)
    if not source_tags or len(target_tags) != 1:
        raise InputError(
            Message(
                f"{file.name} has the languages {format_truncated_list(available, 40)}, and the study has "
                f"{' and '.join(languages)}. Name two of the glossary's ",
                Setting("pair", preposition="with"),
                ".",
            )
        )
    for entry, sections in entries:
        source_sections = [sections[tag] for tag in source_tags if tag in sections]
        target_sections = [sections[tag] for tag in target_tags if tag in sections]
        definitions = [
            each
            for parent in (entry, *source_sections, *target_sections)
            for each in (
                *parent.iterfind("{*}descrip"),
                *parent.iterfind("{*}descripGrp/{*}descrip"),
                *parent.iterfind("{*}note"),
            )
            if each.get("type", "definition") == "definition"
        ]
        note = "".join(definitions[0].itertext()) if definitions else ""
        translations = [text for text, is_approved in _list_terms(target_sections) if is_approved]
        # A deprecated source term still needs the approved translation.
        for source, _ in _list_terms(source_sections):
            yield from ((source, translation, note) for translation in translations or [""])


def _list_terms(sections: list[Any]) -> Iterator[tuple[str, bool]]:
    """Yield each term of the language `sections`, and whether its status allows its use."""
    for section in sections:
        for term in section.iter("{*}term"):
            notes = term.getparent().iter("{*}termNote", "{*}administrativeStatus", "{*}usageStatus")
            statuses = [
                note.text or ""
                for note in notes
                if re.search("(?i)status|authorization", note.get("type", "status"))
            ]
            yield "".join(term.itertext()), not any(map(_REJECTED_STATUS.search, statuses))
