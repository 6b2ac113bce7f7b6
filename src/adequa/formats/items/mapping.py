"""Column mapping for a table of items: finds the source, translation and id columns."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

import polars as pl

from adequa.errors import InputError
from adequa.formats.items.text_columns import (
    ANNOTATION_KEYS,
    TextColumn,
    build_ambiguity_error,
    check_text_columns,
    compute_profile,
    find_misnamed_columns,
    find_qualified_headers,
    get_header_ambiguity,
    has_sentences,
    is_known_reference,
)
from adequa.formats.tables.columns import (
    ITEM_COLUMNS,
    Synonyms,
    format_truncated_list,
    get_known_headers,
    normalize_header,
    split_header_words,
)
from adequa.formats.tables.mapping import Interpretation, MappingError, Proposal, join_headers, propose_roles
from adequa.formats.tables.reader import UNNAMED, Table

SYSTEMS = "systems"
SYNONYMS: Synonyms = {**ITEM_COLUMNS, "translation": (*ITEM_COLUMNS["translation"], "output text")}

_POST_EDIT_KEYS = {"postedit", "postedited", "pe", "mtpe", "edited", "correction", "corrected", "revised"}


@dataclass(frozen=True)
class ItemMapping:
    """The proposed column mapping for a table of items.

    `systems` lists the headers that each hold one system's translations, and is empty if the table has a row
    per translation. `error` is set if the mapping is ambiguous; the upload form displays it with the
    proposal, and the reader raises it. The last field maps each header that may be an additional system to
    the reason why it is ambiguous.
    """

    proposal: Proposal
    systems: Sequence[str] = ()
    error: InputError | None = None
    ambiguities: Mapping[str, str] = field(default_factory=dict)


def propose_item_mapping(table: Table, columns: Mapping[str, str]) -> ItemMapping:
    """Return the ItemMapping for `table`, from `columns`, the known headers and the content of the other
    columns.

    Raises InputError if there is no source or translation column, and MappingError if the source column is
    ambiguous.
    """
    proposal = _match_known_headers(table, columns)
    if "source" not in proposal.roles:
        raise table.build_missing_column_error("source")
    _check_source_column(proposal)
    if SYSTEMS in proposal.lists:
        systems = proposal.lists[SYSTEMS]
        if len(systems) == 1 and normalize_header(systems[0]) in get_known_keys("translation"):
            return ItemMapping(proposal.assign_roles(translation=systems[0]))
        return _select_systems(proposal, systems)
    if "translation" in proposal.roles:
        return (
            ItemMapping(proposal)
            if "translation" in proposal.explicit
            else _check_competing_columns(proposal)
        )
    return _propose_systems(proposal)


def find_selectable_systems(mapping: ItemMapping, selected: Collection[str]) -> list[str]:
    """Return the headers to offer as systems: `selected`, and columns of text without another role."""
    proposal = mapping.proposal
    frame, unassigned = proposal.table.frame, proposal.get_unassigned_headers()
    if ("translation" in proposal.roles and "translation" in proposal.explicit) or (
        "system" in proposal.roles and not (mapping.error and selected)
    ):
        return []
    return [
        header
        for header in frame.columns
        if header in (*selected, *mapping.systems, *mapping.ambiguities, proposal.roles.get("translation"))
        or (
            (header in unassigned or header == proposal.roles.get("reference"))
            and normalize_header(header) not in ANNOTATION_KEYS
            and compute_profile(frame[header]).has_words
        )
    ]


def _match_known_headers(table: Table, columns: Mapping[str, str]) -> Proposal:
    headers = table.visible_headers
    translation_keys = get_known_keys("translation")
    unmatched = find_qualified_headers(headers, translation_keys | get_known_keys("system"))
    # Two columns of sentences under "model" and "engine" are systems, not synonyms of one role.
    for keys in (get_known_keys("system"), {"id", "key"}):
        sentences = [
            header for header in headers if normalize_header(header) in keys and _has_phrases(table, header)
        ]
        unmatched += sentences if len(sentences) > 1 else []
    # "MT" beside "MT v2" or "System B" is one of several systems, and not the table's only translation.
    known = [header for header in headers if normalize_header(header) in translation_keys]
    stems = {*translation_keys, "system"}
    system_like_headers = [
        h for h in headers if h in known or (stems & {*split_header_words(h)} and not get_header_ambiguity(h))
    ]
    proposal = propose_roles(table, SYNONYMS, columns, [SYSTEMS], [*unmatched, *known])
    system_like_headers = [
        header for header in system_like_headers if header in proposal.get_unassigned_headers()
    ]
    is_wide = len(system_like_headers) > 1 and [*map(normalize_header, headers)].count("translation") != 1
    system = proposal.roles.get("system")
    if system and SYSTEMS not in proposal.lists and not (is_wide and _has_phrases(table, system)):
        proposal = propose_roles(table, SYNONYMS, columns, [SYSTEMS])
    elif not is_wide:
        proposal = propose_roles(table, SYNONYMS, columns, [SYSTEMS], unmatched)
    if not {"segment", "item"} & proposal.roles.keys() and "item" not in proposal.explicit:
        unassigned = replace(
            table, frame=table.frame.select(proposal.get_unassigned_headers()).drop(unmatched, strict=False)
        )
        proposal = proposal.assign_roles(**unassigned.match_headers({"item": ("id key",)}))
    references = [h for h in proposal.get_unassigned_headers() if h in headers and is_known_reference(h)]
    if references and "reference" not in (*proposal.roles, *proposal.explicit):
        proposal = proposal.assign_roles(reference=min(references))
    return proposal


def _has_phrases(table: Table, header: str) -> bool:
    return compute_profile(table.frame[header]).has_phrases


def get_known_keys(role: str) -> set[str]:
    return {*map(normalize_header, get_known_headers({role: SYNONYMS[role]}))}


def _get_unassigned_headers(proposal: Proposal) -> list[str]:
    """Return the visible headers that have no role and do not name a further reference."""
    visible = set(proposal.table.visible_headers)
    return [h for h in proposal.get_unassigned_headers() if h in visible and not is_known_reference(h)]


def _check_source_column(proposal: Proposal) -> None:
    """Raise MappingError if the matched source column may hold provenance labels and another column the
    texts.
    """
    frame, source = proposal.table.frame, proposal.roles["source"]
    if (
        "source" in proposal.explicit
        or "system" in proposal.roles
        or "media" in map(normalize_header, frame.columns)
    ):
        return
    profile, unassigned_headers = compute_profile(frame[source]), _get_unassigned_headers(proposal)
    candidate_headers = [
        h
        for h in unassigned_headers
        if normalize_header(source) != "source" and normalize_header(h) in get_known_keys("source")
    ]
    problem = "is not the only header that may name the source texts"
    if profile.has_paths or profile.is_repetitive:
        others = {h: compute_profile(frame[h]) for h in proposal.table.visible_headers if h != source}
        min_word_count = 0 if profile.has_paths else 2 * profile.mean_word_count
        texts = [h for h, p in others.items() if p.mean_word_count > min_word_count and not p.is_repetitive]
        if sum(has_sentences(frame[header]) for header in texts) > 1:
            candidate_headers, problem = (
                [h for h in texts if h in unassigned_headers],
                "holds labels, and other columns hold texts",
            )
    if candidate_headers := [header for header in candidate_headers if has_sentences(frame[header])]:
        raise MappingError(
            f"{proposal.table.name}: {source!r} {problem}.",
            source,
            [
                Interpretation(f"{each!r} holds the source texts", {"source": each})
                for each in (*candidate_headers[:6], source)
            ],
        )


def _check_columns(proposal: Proposal) -> dict[str, TextColumn]:
    """Return `check_text_columns` for all visible columns except source, reference and ignored ones."""
    unassigned_headers = _get_unassigned_headers(proposal)
    assigned = [header for role, header in proposal.roles.items() if role not in ("source", "reference")]
    headers = [
        header for header in proposal.table.frame.columns if header in (*unassigned_headers, *assigned)
    ]
    return check_text_columns(
        proposal,
        headers,
        {h: ambiguity for h in unassigned_headers if (ambiguity := get_header_ambiguity(h))},
    )


def _propose_systems(proposal: Proposal) -> ItemMapping:
    """Return an ItemMapping with one system per text column, if no translation header is known."""
    unassigned_headers, columns = _get_unassigned_headers(proposal), _check_columns(proposal)
    ambiguities = {
        header: each.ambiguity
        for header, each in columns.items()
        if header in unassigned_headers and each.ambiguity
    }
    ambiguities |= find_misnamed_columns(proposal, columns)
    systems = [header for header in columns if header in unassigned_headers and header not in ambiguities]
    table, system = proposal.table, proposal.roles.get("system")
    if not systems and not ambiguities:
        error = table.build_missing_column_error("translation", ", nor one column for each system")
        if system or not (
            filled := [
                h for h in unassigned_headers if table.frame[h].count() and not get_header_ambiguity(h)
            ]
        ):
            raise error
        interpretation = Interpretation(
            f"the systems are {format_truncated_list(map(repr, filled))}", {SYSTEMS: join_headers(filled)}
        )
        return ItemMapping(proposal, error=MappingError(str(error), filled[0], [interpretation]))
    if system and system not in ambiguities:
        candidates = [*systems, *ambiguities]
        interpretations = [
            Interpretation(f"{each!r} holds the translations", {"translation": each}) for each in candidates
        ]
        wide = [*systems, system] if system in columns else systems
        interpretations += [
            Interpretation(
                f"the systems are {format_truncated_list(map(repr, each))}", {SYSTEMS: join_headers(each)}
            )
            for each in dict.fromkeys((tuple(systems), tuple(wide)))
            if each and "system" not in proposal.explicit
        ]
        problem = f"{table.name} has no 'translation' column to go with {system!r}."
        return ItemMapping(proposal, error=MappingError(problem, candidates[0], interpretations))
    if ambiguities:
        return ItemMapping(
            proposal, systems, build_ambiguity_error(proposal, SYSTEMS, systems, ambiguities), ambiguities
        )
    return _select_systems(proposal, systems)


def _check_competing_columns(proposal: Proposal) -> ItemMapping:
    """Return an ItemMapping whose `error` is set if a column besides the matched `translation` holds
    translations.
    """
    table, translation_header, unassigned_headers = (
        proposal.table,
        proposal.roles["translation"],
        _get_unassigned_headers(proposal),
    )
    # A score or span column refers to one translation, so such a table has a single translation column.
    scores = [table.frame[header] for role, header in proposal.roles.items() if role in ("metric", "gold")]
    if "spans" in map(normalize_header, unassigned_headers) or not all(map(has_sentences, scores)):
        return ItemMapping(proposal)
    system = proposal.roles.get("system")
    if system and not _has_phrases(table, system):
        return ItemMapping(proposal)
    # "MT" could name one system among others, whose translations of single words may share none with it.
    is_generic_header = normalize_header(translation_header) in (
        "mt",
        "target",
        "output",
    ) and not _has_phrases(table, translation_header)
    columns = _check_columns(proposal)
    misnamed = find_misnamed_columns(proposal, columns)
    if system and system not in misnamed:
        return ItemMapping(proposal)
    candidate_headers = [
        header
        for header, column in columns.items()
        if header in misnamed
        or (
            header in unassigned_headers
            and not compute_profile(table.frame[header]).is_repetitive
            and normalize_header(header).removesuffix("text").removesuffix("translation")
            not in _POST_EDIT_KEYS
            and (column.shares_words or (is_generic_header and not column.ambiguity))
        )
    ]
    if not candidate_headers:
        return ItemMapping(proposal)
    systems = [header for header in table.frame.columns if header in (translation_header, *candidate_headers)]
    interpretations = [
        Interpretation(
            f"{format_truncated_list(map(repr, systems))} are systems to compare",
            {SYSTEMS: join_headers(systems)},
        ),
        Interpretation(f"only {translation_header!r} is to be rated", {"translation": translation_header}),
    ]
    problem = (
        f"{table.name}: {translation_header!r} and {candidate_headers[0]!r} both look like translations."
    )
    return ItemMapping(proposal, systems, MappingError(problem, candidate_headers[0], interpretations))


def _select_systems(proposal: Proposal, systems: Sequence[str]) -> ItemMapping:
    table, roles = proposal.table, proposal.roles
    if not systems:
        raise InputError("Choose at least one system to rate.")
    error = None
    if unnamed := [header for header in systems if header.startswith(UNNAMED)]:
        error = InputError(
            f"{table.name}: {format_truncated_list(unnamed)} has no header. Name its system, or delete it."
        )
    elif len(systems) > 1 and (header := roles.get("metric") or roles.get("gold")):
        error = InputError(
            f"{table.name}: '{header}' cannot hold for several systems at once. "
            "Use one row for each translation, with a 'system' column."
        )
    return ItemMapping(proposal.assign_roles(translation=None, system=None), systems, error)


def check_system_column(proposal: Proposal, segment: pl.Series) -> None:
    """Raise MappingError if most `segment` ids repeat and an unassigned column could hold system names."""
    frame = proposal.table.frame
    if "system" in (*proposal.roles, *proposal.explicit) or 2 * segment.is_duplicated().sum() <= len(segment):
        return
    candidates = []
    for header in _get_unassigned_headers(proposal):
        cells, profile = frame[header], compute_profile(frame[header])
        # Scores and lengths also differ within a segment, but numbered systems recur in every segment.
        max_value_count = frame.height // 2 if profile.has_words else segment.unique_counts().max()
        if (
            not cells.has_nulls()
            and 1 < cells.n_unique() <= max_value_count  # type: ignore[operator]
            and 2 * pl.DataFrame({"segment": segment, "value": cells}).is_unique().sum() > frame.height
        ):
            candidates.append(header)
    if candidates:
        interpretations = [
            Interpretation(f"{header!r} names the systems", {"system": header}) for header in candidates
        ]
        raise MappingError(
            f"{proposal.table.name}: a source has several translations, which differ under "
            f"{candidates[0]!r}, and no column names the systems.",
            candidates[0],
            [
                *interpretations,
                Interpretation("the translations are to be rated without systems", {"system": ""}),
            ],
        )
