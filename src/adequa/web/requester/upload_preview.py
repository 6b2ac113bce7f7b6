"""The preview of uploaded item tables in the creation form: column mapping controls and sample items."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any
from urllib.parse import urlencode

import polars as pl
from starlette.datastructures import FormData

from adequa.errors import InputError
from adequa.formats.items.mapping import (
    SYSTEMS,
    ItemMapping,
    find_selectable_systems,
    get_known_keys,
    propose_item_mapping,
)
from adequa.formats.items.multiple_files import select_columns
from adequa.formats.items.reader import load_item_table
from adequa.formats.items.text_columns import (
    compute_profile,
    count_characters,
    has_sentences,
    has_several_translations,
)
from adequa.formats.tables.columns import is_metadata_header, normalize_header, split_header_words
from adequa.formats.tables.mapping import MappingError, join_headers, split_names
from adequa.formats.tables.reader import UNNAMED, Table
from adequa.formats.tables.source import Upload
from adequa.formats.tables.workbooks import read_sheet_cells
from adequa.studies.kinds.rating.protocols import resolve_setting
from adequa.text.languages import get_language_name
from adequa.web.dependencies import get_form_text
from adequa.web.requester.form_parsing import (
    NO_COLUMN,
    get_suggested_languages,
    parse_input_files,
    resolve_language_tag,
)

SAMPLE_ROWS, SAMPLE_SYSTEMS = 3, 6


@dataclass(frozen=True)
class ItemSummary:
    sentences: int
    translations: int
    # For each system, how many of its translations are empty.
    systems: dict[str, int]
    unrated: list[str]
    has_reference: bool
    columns: list[str]
    rows: list[list[str]]


def build_preview(form: FormData) -> dict[str, Any]:
    """Return the context of the template sheet.html for the tables uploaded in `form`.

    It holds the column mapping controls and one of `summary` (the parsed items), `question` (an ambiguous
    mapping) and `problem` (an error). Raises InputError if `form` has no table.
    """
    input_files = parse_input_files(form, get_form_text(form, "kind"))
    if not (uploads := [each for each in input_files.tables if isinstance(each, Upload)]):
        raise InputError("Choose a table first.")
    sheets = read_sheet_cells(uploads[0])
    if sheets and uploads[0].sheet not in sheets:
        uploads[0] = replace(uploads[0], sheet=_choose_sheet(sheets, _get_language_names(form, "target")))
    columns = dict(input_files.columns)
    tables = _load_tables(uploads, columns)
    headers = list(dict.fromkeys(header for table in tables for header in table.frame.columns))
    # A source column that the reader detects is not passed explicitly, so that its checks still apply.
    known_source = _find_known_source(tables[0]) if tables else None
    ignored = [header for header in uploads[0].ignored if header != columns.get("source", known_source)]
    problem: InputError | None = None
    summary, checkboxes, roles = None, {}, {}
    try:
        if tables:
            if (
                not set(split_names(columns.get("source", ""))) & set(headers)
                and columns.get("source") not in headers
            ):
                columns.pop("source", None)
                if not known_source:
                    columns["source"] = _choose_source(tables[0], _get_language_names(form, "source"))
            filtered_tables = [
                replace(table, frame=table.frame.drop(ignored, strict=False)) for table in tables
            ]
            selection = columns.pop(SYSTEMS, None)
            mappings = [
                propose_item_mapping(table, select_columns(table, filtered_tables, columns))
                for table in filtered_tables
            ]
            roles = dict(mappings[0].proposal.roles)
            if checkboxes := _build_system_checkboxes(mappings, selection, form):
                columns[SYSTEMS] = join_headers(header for header in checkboxes if checkboxes[header])
        first, *others = (replace(upload, ignored=tuple(ignored)) for upload in uploads)
        items = replace(input_files, table=first, more_tables=others, columns=columns).read_translations(
            bool(resolve_setting(form, "localisation"))
        )
        summary = _summarize_items(items, headers)
    except InputError as error:
        problem = error
    question = problem if isinstance(problem, MappingError) and problem.interpretations else None
    source = columns.get("source", known_source)
    if question and sum(checkboxes.values()) < 2:
        checkboxes = {}
    # When reading fails, any column may be the cause, so each can be left out.
    removable_headers = [
        candidate
        for candidate in headers
        if candidate != source and ((problem and not question) or candidate in ignored)
    ]
    values = {f"column_{role}": header or NO_COLUMN for role, header in columns.items()}
    return {
        "sheets": list(sheets),
        "headers": headers,
        "hidden": {header for table in tables for header in table.hidden_columns},
        "known_source": known_source,
        "roles": {role: header for role, header in roles.items() if not checkboxes.get(header)},
        "chosen_roles": list(columns),
        "no_column": NO_COLUMN,
        "values": {"sheet": uploads[0].sheet, **values},
        "system_checkboxes": checkboxes,
        "kept": {header: header not in ignored for header in removable_headers},
        "summary": summary,
        "question": question,
        "answers": {urlencode(each.columns): each.description for each in question.interpretations}
        if question
        else {},
        "problem": None if question else problem,
    }


def _load_tables(uploads: Sequence[Upload], columns: dict[str, str]) -> list[Table]:
    """Return the tables in `uploads` whose columns the user can map.

    Files in another tool's format are omitted. The list is empty if any upload cannot be read.
    """
    try:
        converted_tables = [load_item_table(replace(upload, ignored=()), columns) for upload in uploads]
    except InputError:
        return []
    return [converted.table for converted in converted_tables if converted.settings is None]


def _build_system_checkboxes(
    mappings: Sequence[ItemMapping], selection: str | None, form: FormData
) -> dict[str, bool]:
    """Return the checkbox state of each column that may hold a system's translations.

    The state comes from `selection`, or else from the proposal in `mappings`. The result is empty while a
    column is ambiguous, so that the form cannot be submitted until the user resolves it.
    """
    if selection is None and any(mapping.ambiguities for mapping in mappings):
        return {}
    selected, offered = split_names(selection or ""), form.getlist("offered")
    is_answered = selection is not None and "answer" in form
    checkboxes = {}
    for mapping in mappings:
        for header in find_selectable_systems(mapping, selected):
            is_proposed = header in (mapping.systems or [mapping.proposal.roles.get("translation", "")])
            checkboxes[header] = header in selected if is_answered or header in offered else is_proposed
    return checkboxes if len(checkboxes) > 1 or (checkboxes and selection) else {}


def _get_language_names(form: FormData, side: str) -> list[str]:
    """Return the lowercase name and code of the `side` language in `form`, such as "german" and "de".

    The list is empty if the field is empty or invalid.
    """
    language_text = get_form_text(form, f"{side}_language")
    try:
        code = resolve_language_tag(language_text).partition("-")[0] if language_text else None
    except InputError:
        return []
    return [(get_language_name(code) or code).casefold(), code.casefold()] if code else []


def _choose_sheet(sheets: dict[str, pl.DataFrame], language_names: list[str]) -> str:
    """Return the title of the worksheet in `sheets` that most likely holds the items.

    Sheets with several translations per row are preferred to glossaries and translation memories. The largest
    is chosen, unless one of similar size has one of `language_names` in its title.
    """
    matching_titles = [
        title for title in sheets if not set(language_names).isdisjoint(split_header_words(title))
    ]
    # "MT" in a title is not Maltese.
    languages = {
        word for entry in get_suggested_languages().items() for word in split_header_words(" ".join(entry))
    } - {"mt"}
    stems = {title: set(split_header_words(title)) - languages for title in sheets}
    # If "EN-ES" matches, skip titles that differ only in language, such as "EN-DE", regardless of size.
    titles = [
        title
        for title in sheets
        if title in matching_titles
        or all(stems[title] != stems[matching_title] for matching_title in matching_titles)
    ]
    titles = [title for title in titles if has_several_translations(sheets[title])] or titles
    sizes = {title: count_characters(sheets[title]) for title in titles}
    return max(
        titles,
        key=lambda title: (title in matching_titles and 4 * sizes[title] > max(sizes.values()), sizes[title]),
    )


def _find_known_source(table: Table) -> str | None:
    """Return the header that the mapping step takes as the source by default, if any."""
    headers = [
        header for header in table.visible_headers if normalize_header(header) in get_known_keys("source")
    ]
    try:
        propose_item_mapping(table, {})
    except MappingError:
        return None
    except InputError:
        pass
    return headers[0] if len(headers) == 1 else None


def _choose_source(table: Table, language_names: list[str]) -> str:
    """Return the header of the text column to preselect as the source.

    A header that starts with one of `language_names` is preferred, then one that starts with any language's
    name. Raises InputError if there is none.
    """
    text_headers = [
        header_name
        for header_name in table.visible_headers
        if not is_metadata_header(header_name) and has_sentences(table.frame[header_name])
    ]
    text_headers.sort(key=lambda header: compute_profile(table.frame[header]).has_labels)
    for names in (
        language_names[:1],
        language_names[1:],
        [name.casefold() for name in get_suggested_languages()],
    ):
        for header in text_headers:
            if not set(names).isdisjoint(split_header_words(header)[:1]):
                return header
    raise InputError("Choose the column that holds the source texts.")


def _summarize_items(items: pl.DataFrame, headers: list[str]) -> ItemSummary:
    items = items.with_columns(
        pl.col("system").fill_null("Translation"), segment=pl.coalesce("segment", "item")
    )
    is_empty = pl.col("translation").str.strip_chars() == ""
    systems = dict(items.group_by("system", maintain_order=True).agg(is_empty.sum()).rows())
    segments, sample_systems = items["segment"].unique(maintain_order=True), list(systems)[:SAMPLE_SYSTEMS]
    sample = items.filter(pl.col("segment").is_in(segments.head(SAMPLE_ROWS).implode()))
    rows = []
    for segment_items in sample.partition_by("segment"):
        texts = dict(segment_items.select("system", "translation").rows())
        rows.append([segment_items["source"][0], *(texts.get(system, "") for system in sample_systems)])
    extra_columns = items.columns[items.columns.index("numbered") + 1 :]
    unrated = [header for header in extra_columns if header in headers and not header.startswith(UNNAMED)]
    has_reference = bool(items["reference"].count())
    return ItemSummary(
        len(segments), items.height, systems, unrated, has_reference, ["Source", *sample_systems], rows
    )
