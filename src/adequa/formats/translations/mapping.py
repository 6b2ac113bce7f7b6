"""Column mapping for crowdsourced translations: converts any layout to one row per translation."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import polars as pl

from adequa.errors import InputError, Message, Setting
from adequa.formats.items.text_columns import (
    TextColumn,
    build_ambiguity_error,
    check_text_columns,
    compute_profile,
    find_misnamed_columns,
    find_qualified_headers,
    get_header_ambiguity,
    has_sentences,
    is_known_reference,
    remove_placeholders,
)
from adequa.formats.ratings.item_ids import (
    has_multiple_values,
    number_distinct_rows,
    qualify_segment_ids,
    require_values,
)
from adequa.formats.tables.columns import (
    Synonyms,
    format_truncated_list,
    get_known_headers,
    normalize_header,
    split_header_words,
)
from adequa.formats.tables.mapping import (
    IGNORE,
    Interpretation,
    MappingError,
    Proposal,
    check_one_source,
    find_separating_columns,
    join_headers,
    propose_roles,
    split_headers,
)
from adequa.formats.tables.reader import UNNAMED, Table, TableSource, read_table
from adequa.formats.translations.effort import EFFORT_COLUMNS
from adequa.formats.translations.headers import (
    add_language_headers,
    match_language_headers,
    varies_in_most_groups,
)
from adequa.formats.translations.numbered_columns import (
    ColumnPair,
    find_column_pairs,
    find_sibling_headers,
    get_explicit_column_pairs,
)
from adequa.formats.translations.reader import (
    REFERENCE_COLUMNS,
    TRANSLATION_COLUMNS,
    filter_column_overrides,
    read_references,
)

TRANSLATORS = "translators"
_COLUMNS: Synonyms = {**TRANSLATION_COLUMNS, **EFFORT_COLUMNS}
_BRACKETED = re.compile(r"[(\[]([^()\[\]]+)[)\]]$")
# A header of only these words is ambiguous, since its cells resemble those of a translator's column.
_VERSION_WORDS = {
    *("gold", "standard", "final", "consensus", "best", "official", "professional", "back"),
    *("google", "deepl", "chatgpt", "translate", "translation", "version"),
}


@dataclass(frozen=True)
class CrowdSheet:
    """A table with one row per translation, its column mapping for `read_translations`, and warnings."""

    table: Table
    columns: dict[str, str]
    warnings: list[str]


def read_crowd_sheet(
    source: TableSource, columns: Mapping[str, str] | None, pair: tuple[str, str]
) -> CrowdSheet:
    """Read a table with a row per translation, a column per translator, or numbered translator and text
    columns.

    The language names of `pair` are accepted as headers, and the source text identifies a segment that has no
    id. Raises MappingError if the column mapping is ambiguous.
    """
    columns = {role.strip().lower(): value for role, value in (columns or {}).items()}
    synonyms = add_language_headers(_COLUMNS, pair)
    listed_headers = {header for value in columns.values() for header in value.split(",") if header}
    table = read_table(source, get_known_headers(synonyms, columns) | listed_headers)
    slots = get_explicit_column_pairs(table, columns)
    if not columns.keys() & {TRANSLATORS, "translator", "text"}:
        ignored = split_headers(table, columns.get(IGNORE, ""))
        slots = find_column_pairs(
            table, [h for h in table.visible_headers if h not in ignored], synonyms, ignored
        )
    proposal = _match_headers(table, columns, synonyms, pair, slots)
    _check_grouping(proposal)
    if slots:
        sheet = _stack_slots(proposal, slots)
    elif TRANSLATORS in proposal.lists:
        sheet = _stack_translators(proposal, proposal.lists[TRANSLATORS], [])
    elif {"translator", "text"} <= proposal.roles.keys():
        sheet = _read_long_table(proposal)
    else:
        sheet = _read_wide_table(proposal)
    return replace(sheet, warnings=[*table.warnings, *sheet.warnings])


def read_crowd_references(
    source: TableSource, columns: Mapping[str, str] | None, pair: tuple[str, str], translations: pl.DataFrame
) -> pl.DataFrame:
    """Read references as `read_references` does, but match rows without ids to `translations` by source.

    Raises InputError if such a row's source is not in `translations`.
    """
    synonyms = {**REFERENCE_COLUMNS, "source": _COLUMNS["source"]}
    table = read_table(source, get_known_headers(add_language_headers(synonyms, pair), columns))
    proposal = propose_roles(table, synonyms, filter_column_overrides(table, synonyms, columns))
    found = dict(match_language_headers(proposal, pair).roles)
    if "segment" not in found and normalize_header(found.get("source", "")) == "sentence":
        is_id = _get_sources(table, found).is_in(translations["segment"].implode())
        found |= {"segment": found["source"]} if is_id.any() else {}
    if "segment" not in found and "source" in found:
        known = translations.select(pl.col("source").str.strip_chars(), "segment").drop_nulls()
        sources = _get_sources(table, found)
        segments = sources.replace_strict(dict(known.rows()), default=None, return_dtype=pl.String)
        table.reject_rows(
            segments.is_null(), "no translation has the source '{}'. Correct it, or delete the row.", sources
        )
        table, found["segment"] = _add_segment_column(table, segments)
    return read_references(table, found)


def _match_headers(
    table: Table,
    columns: Mapping[str, str],
    synonyms: Synonyms,
    pair: tuple[str, str],
    slots: Sequence[ColumnPair],
) -> Proposal:
    """Return a Proposal from `columns`, the known headers and the language names of `pair`.

    Headers in `slots` get no role. Raises InputError if there is neither a segment nor a source column.
    """
    known_keys = {
        *map(normalize_header, get_known_headers({role: synonyms[role] for role in ("translator", "text")}))
    }
    qualified = find_qualified_headers(table.visible_headers, known_keys)
    if slots or TRANSLATORS in columns:
        columns = {**columns, "translator": "", "text": ""}
    unmatched = [*qualified, *(header for slot in slots for header in slot)]
    proposal = propose_roles(table, _COLUMNS, columns, [TRANSLATORS], unmatched)
    if "translator" in proposal.roles:
        proposal, unmatched = propose_roles(table, _COLUMNS, columns), []
    proposal = match_language_headers(proposal, pair, unmatched)
    if not {"segment", "source"} & proposal.roles.keys():
        raise InputError(
            Message(
                f"{table.name} has no 'segment' column, nor 'source'. Its columns are: "
                f"{format_truncated_list(header[:40] for header in table.frame.columns)}. Name one ",
                Setting("columns", {"segment": "HEADER"}, "with"),
                " or ",
                Setting("columns", {"source": "HEADER"}),
                ". A language's name serves as a header if you give ",
                Setting("pair"),
                ".",
            )
        )
    return proposal


def _check_grouping(proposal: Proposal) -> None:
    """Raise MappingError if the segment ids would separate translations of one source, or merge different
    sources.
    """
    table, roles = proposal.table, proposal.roles
    source, segment = roles.get("source"), roles.get("segment")
    if not source or not table.frame[source].count() or (segment and "segment" in proposal.explicit):
        return
    rows, is_long = table.frame.drop_nulls(source), {"translator", "text"} <= roles.keys()

    def is_merged() -> bool:
        return is_long and varies_in_most_groups(
            rows.select(source, roles["translator"]), rows[roles["text"]]
        )

    if not segment and "source" not in proposal.explicit:
        if is_merged() or (not has_sentences(rows[source]) and normalize_header(source) == "source"):
            texts = [header for header in proposal.get_unassigned_headers() if has_sentences(rows[header])]
            raise MappingError(
                f"{table.name}: {source!r} seems to say where the sentences came from, and would merge "
                "different ones.",
                source,
                [
                    Interpretation(f"{each!r} holds the sentences", {"source": each})
                    for each in (*texts[:6], source)
                ],
            )
    elif segment and is_long:
        ids = table.frame.select(roles[role] for role in ("document", "segment") if role in roles)
        if (
            ids.is_unique().all()
            and has_sentences(rows[source])
            and varies_in_most_groups(rows.select(source), rows[roles["translator"]])
            and not is_merged()
        ):
            raise MappingError(
                f"{table.name}: {segment!r} numbers the rows, while the sentences under {source!r} repeat, "
                "so no translations would be compared.",
                segment,
                [
                    Interpretation("rows with the same source are one segment", {"segment": ""}),
                    Interpretation("each row is a segment of its own", {"segment": segment}),
                ],
            )


def _build_segment_ids(proposal: Proposal) -> pl.Series:
    """Return each row's segment id, after checking that one segment has one source."""
    table, roles = proposal.table, proposal.roles
    if "segment" not in roles:
        require_values(table, sources := _get_sources(table, roles), roles["source"])
        return number_distinct_rows(sources.to_frame())
    require_values(table, segment := table.get_numeric_ids(roles["segment"]), roles["segment"])
    segment = qualify_segment_ids(segment, table.get_ids(roles.get("document")), table.build_null_column())
    if "source" in roles:
        sources = table.get_texts(roles["source"])
        if has_multiple_values(
            pl.DataFrame({"segment": segment, "source": sources}), "source", within="segment"
        ):
            sources = sources.str.normalize("NFKC").str.replace_all(r"\s+", "")
            by_source = Interpretation("rows with the same source are one segment", {"segment": ""})
            check_one_source(proposal, segment, sources, [by_source])
    elif "translator" in roles and "document" not in (*roles, *proposal.explicit):
        keys = pl.DataFrame({"segment": segment, "translator": table.frame[roles["translator"]]})
        texts = table.frame[roles["text"]].alias("text")
        if varies_in_most_groups(keys, texts) and (headers := find_separating_columns(proposal, keys, texts)):
            interpretations = [
                Interpretation(f"{h!r} names groups with ids of their own", {"document": h}) for h in headers
            ]
            raise MappingError(
                f"{table.name}: most translators have several texts for one segment, which differ under "
                f"{headers[0]!r}.",
                headers[0],
                [*interpretations, Interpretation("they translated those segments again", {"document": ""})],
            )
    return segment


def _get_sources(table: Table, roles: Mapping[str, str]) -> pl.Series:
    return table.get_texts(roles["source"]).str.strip_chars().replace("", None)


def _add_segment_column(table: Table, segments: pl.Series) -> tuple[Table, str]:
    header = table.get_unique_column_name("segment", table.frame.columns)
    return replace(table, frame=table.frame.with_columns(segments.alias(header))), header


def _check_columns(proposal: Proposal) -> tuple[dict[str, TextColumn], dict[str, str]]:
    """Return the candidate translator columns, and the reason why each ambiguous one is ambiguous."""
    table, roles = proposal.table, proposal.roles
    skipped = {roles.get("source"), roles.get("mt"), *proposal.lists.get(IGNORE, ())}
    headers = [
        header for header in table.visible_headers if header not in skipped and not is_known_reference(header)
    ]
    unassigned_headers = [
        header for header in headers if header not in roles.values() or header == roles.get("text")
    ]
    header_ambiguities = {
        header: ambiguity
        for header in unassigned_headers
        if (ambiguity := _describe_header_ambiguity(header))
    }
    columns = check_text_columns(proposal, headers, header_ambiguities, is_crowd=True)
    ambiguities = {
        header: each.ambiguity
        for header, each in columns.items()
        if header in unassigned_headers and each.ambiguity
    }
    ambiguities |= find_misnamed_columns(proposal, columns)
    return {
        header: columns[header] for header in columns if header in (*unassigned_headers, *ambiguities)
    }, ambiguities


def _describe_header_ambiguity(header: str) -> str | None:
    parts = {*split_header_words(header.replace("(", " ").lower())}
    if parts <= _VERSION_WORDS and parts - {"translation", "version"}:
        return "has the header of a final version or an engine"
    return get_header_ambiguity(header)


def _read_long_table(proposal: Proposal) -> CrowdSheet:
    table, roles = proposal.table, dict(proposal.roles)
    if (
        "translator" not in proposal.explicit
        and compute_profile(table.frame[roles["translator"]]).has_phrases
    ):
        columns, ambiguities = _check_columns(proposal)
        if roles["translator"] in ambiguities and columns[roles["translator"]].shares_words:
            raise build_ambiguity_error(
                proposal, TRANSLATORS, [h for h in columns if h not in ambiguities], ambiguities
            )
    segments = _build_segment_ids(proposal)
    if "segment" not in roles:
        table, roles["segment"] = _add_segment_column(table, segments)
    siblings = find_sibling_headers(roles["text"], [*proposal.get_unassigned_headers(), roles["text"]])
    unused_headers = [header for header in siblings if table.frame[header].count()]
    warnings = [
        f"The translations are read from '{roles['text']}'. Not read: "
        f"{format_truncated_list(unused_headers)}."
    ]
    table = replace(table, frame=table.frame.drop({*proposal.lists.get(IGNORE, ())} - {*roles.values()}))
    effort_roles = EFFORT_COLUMNS.keys() & {*proposal.explicit}
    headers = {role: roles.get(role, "") for role in (*TRANSLATION_COLUMNS, *effort_roles)}
    return CrowdSheet(table, headers, warnings if unused_headers else [])


def _read_wide_table(proposal: Proposal) -> CrowdSheet:
    """Read a table without a known translator or text header. Raises MappingError if it is ambiguous."""
    table, roles = proposal.table, proposal.roles
    if "segment" not in roles:
        require_values(table, _get_sources(table, roles), roles["source"])
    columns, ambiguities = _check_columns(proposal)
    translators = [header for header in columns if header not in ambiguities]
    ids = table.frame.select({roles[role] for role in ("document", "segment", "source") if role in roles})
    is_long = 2 * ids.is_unique().sum() <= ids.height or roles.get("translator") not in (None, *ambiguities)
    if is_long or len(columns) < 2 or {"translator", "text"} & {*proposal.explicit}:
        error = table.build_missing_column_error("text" if "translator" in roles else "translator")
        interpretation = Interpretation(
            "each translator has a column", {TRANSLATORS: join_headers(translators)}
        )
        raise MappingError(str(error), None, [interpretation] if len(translators) > 1 and not is_long else [])
    if "source" not in (*roles, *proposal.explicit):
        interpretations = [
            Interpretation(f"{header!r} holds the source texts", {"source": header}) for header in columns
        ]
        raise MappingError(
            f"{table.name} has no 'source' column, and seems to have a column for each translator: "
            f"{format_truncated_list(columns)}.",
            next(iter(columns)),
            [*interpretations[:6], Interpretation("no column holds them", {"source": ""})],
        )
    if roles.get("text") in translators:
        translators.remove(roles["text"])
        ambiguities[roles["text"]] = "has the header of the text column, but no column names its translator"
    if ambiguities:
        raise build_ambiguity_error(proposal, TRANSLATORS, translators, ambiguities)
    if unnamed := [header for header in translators if header.startswith(UNNAMED)]:
        raise InputError(
            f"{table.name}: {format_truncated_list(unnamed)} has no header. Name its translator, or delete "
            "it."
        )
    used_headers = (roles.get("segment"), roles.get("source"), *translators, *proposal.lists.get(IGNORE, ()))
    others = [column.name for column in table.frame if column.count() and column.name not in used_headers]
    warning = f"Each of these columns is read as one translator: {format_truncated_list(translators)}."
    warning += f" These are not: {format_truncated_list(others)}." if others else ""
    return _stack_translators(
        proposal,
        translators,
        [Message(f"{warning} To choose, give ", Setting("columns", {TRANSLATORS: "HEADER,HEADER"}), ".")],
    )


def _stack_translators(proposal: Proposal, headers: Sequence[str], warnings: list[str]) -> CrowdSheet:
    """Unpivot `headers`, one column per translator, to one row per translation. Empty cells are skipped."""
    table = proposal.table
    # If headers differ only in brackets, as in "Translation (Ann)", those hold the translator names.
    names = [match[1].strip() for header in headers if (match := _BRACKETED.search(header))]
    is_bracketed = len({*names}) == len(headers) > 1 and len({*map(normalize_header, headers)}) == 1
    parts = []
    for name, header in zip(names if is_bracketed else headers, headers, strict=True):
        texts = table.get_texts(header)
        parts.append(
            (table.build_null_column().fill_null(name).set(remove_placeholders(texts).is_null(), None), texts)
        )
    return _stack_columns(proposal, parts, warnings)


def _stack_slots(proposal: Proposal, slots: Sequence[ColumnPair]) -> CrowdSheet:
    table, parts = proposal.table, []
    for name_header, text_header in slots:
        names, texts = table.get_numeric_ids(name_header), table.get_texts(text_header)
        has_text = remove_placeholders(texts).is_not_null()
        names = names.zip_with(has_text, remove_placeholders(names))
        require_values(table.filter(has_text), names.filter(has_text), name_header)
        parts.append((names, texts))
    used = {header for slot in slots for header in slot}
    unused_headers = [
        h for h in proposal.get_unassigned_headers() if h not in used and has_sentences(table.frame[h])
    ]
    warning = (
        f"The translations are read from {format_truncated_list(text for _, text in slots)}. Not read: "
        f"{format_truncated_list(unused_headers)}."
    )
    return _stack_columns(proposal, parts, [warning] if unused_headers else [])


def _stack_columns(
    proposal: Proposal, parts: Sequence[tuple[pl.Series, pl.Series]], warnings: list[str]
) -> CrowdSheet:
    """Return a CrowdSheet with one row per non-null translator in `parts`, a list of (translators, texts)
    columns.
    """
    table = proposal.table
    proposal = proposal.assign_roles(translator=None, text=None)
    shared = pl.DataFrame(
        {role: table.get_texts(proposal.roles[role]) for role in ("source", "mt") if role in proposal.roles}
        | {"segment": _build_segment_ids(proposal), "line": table.lines}
    )
    if "document" in proposal.roles:
        shared = shared.with_columns(document=table.get_ids(proposal.roles["document"]))
    rows = pl.concat(shared.with_columns(translator=names, text=texts) for names, texts in parts)
    rows = rows.drop_nulls("translator").sort("line", maintain_order=True)
    if (untranslated := ~table.lines.is_in(rows["line"].implode())).any():
        warnings = [
            *warnings,
            f"Left out for having no translation: {table.format_line_numbers(untranslated)}.",
        ]
    return CrowdSheet(Table(table.name, rows.drop("line"), rows["line"], table.unit), {}, warnings)
