"""Matches column headers that are language names, such as "German", or the word "Sentence"."""

from collections.abc import Sequence
from dataclasses import replace

import polars as pl
from langcodes import Language

from adequa.formats.items.text_columns import get_header_ambiguity, has_sentences, is_majority_match
from adequa.formats.tables.columns import Synonyms, normalize_header
from adequa.formats.tables.mapping import Proposal
from adequa.limits import MAX_ID_CHARS
from adequa.text.languages import get_language_name


def add_language_headers(synonyms: Synonyms, pair: tuple[str, str]) -> Synonyms:
    sides = zip(("source", "text"), pair, strict=True)
    return {**synonyms, **{role: (*synonyms[role], " ".join(_get_language_keys(tag))) for role, tag in sides}}


def _get_language_keys(tag: str) -> set[str]:
    if not get_language_name(tag):
        return set()
    language = Language.make(Language.get(tag).language)
    names = {tag, str(language), language.display_name(), language.autonym()}
    endings = ("", "text", "sentence", "translation", "source", "original")
    return {normalize_header(f"{name} {ending}") for name in names for ending in endings}


def match_language_headers(
    proposal: Proposal, pair: tuple[str, str], unmatched: Sequence[str] = ()
) -> Proposal:
    """Return `proposal` with `source` and `text` assigned to text columns named after the languages of
    `pair`.

    Headers in `unmatched` are skipped.
    """
    table, roles = proposal.table, proposal.roles
    source_keys, text_keys = map(_get_language_keys, pair)
    is_long = {"translator", "text"} <= roles.keys()
    unassigned_headers = [
        h for h in proposal.get_unassigned_headers() if h in table.visible_headers and h not in unmatched
    ]
    # If the column "id" or "no" holds sentences, its header is a language code (Indonesian, Norwegian).
    ids = roles.get("segment")
    if (
        ids
        and not is_long
        and "segment" not in proposal.explicit
        and is_majority_match(table.frame[ids], r"\S \S")
    ):
        unassigned_headers.append(ids)
    source_keys |= {"sentence"} if "source" in roles else set()
    sources = [
        header
        for header in unassigned_headers
        if normalize_header(header) in source_keys and _is_source_text_column(proposal, header)
    ]
    if sources and "source" not in proposal.explicit:
        proposal = proposal.assign_roles(source=sources[0])
    texts = [
        header
        for header in unassigned_headers
        if normalize_header(header) in text_keys
        and header != proposal.roles.get("source")
        and is_majority_match(table.frame[header], r"\p{L}")
    ]
    if texts and "text" not in (*roles, *proposal.explicit):
        texts = [header for header in texts if not get_header_ambiguity(header)] or texts
        candidates = replace(table, frame=table.frame.select(texts))
        proposal = proposal.assign_roles(**candidates.match_headers({"text": (" ".join(text_keys),)}))
    return _match_sentence_header(proposal, is_long)


def _match_sentence_header(proposal: Proposal, is_long: bool) -> Proposal:
    """Give a column headed "Sentence" the role `segment` if it holds ids, and otherwise `source`."""
    found = proposal.roles
    for header in proposal.get_unassigned_headers():
        if normalize_header(header) == "sentence" and header in proposal.table.visible_headers:
            cells = proposal.table.frame[header]
            roles = {"segment" if "source" in found or is_majority_match(cells, r"\d") else "source"}
            if is_long and "segment" not in found and (cells.str.len_chars() <= MAX_ID_CHARS).all():
                # Votes and references name their segments by the same cells.
                roles = {"segment", *(roles if is_majority_match(cells, r"[^!-~]") else ())}
            elif "source" in roles and not _is_source_text_column(proposal, header):
                continue
            return replace(proposal, roles=dict.fromkeys(roles - {*proposal.explicit}, header) | dict(found))
    return proposal


def _is_source_text_column(proposal: Proposal, header: str) -> bool:
    """Return whether the column `header` holds source texts, rather than ids or translators' proficiency
    levels.
    """
    frame, roles = proposal.table.frame, proposal.roles
    if not has_sentences(cells := frame[header]):
        return False
    if "source" in roles:  # that column may hold provenance labels instead of texts
        other = frame[roles["source"]].drop_nulls()
        if has_sentences(other) and other.n_unique() >= cells.drop_nulls().n_unique():
            return False
    if "translator" not in roles or not {"segment", "source"} & roles.keys():
        return True
    rows = pl.DataFrame({"translator": frame[roles["translator"]], "value": cells}).drop_nulls()
    counts = rows.group_by("translator").agg(pl.len(), pl.col("value").n_unique()).filter(pl.col("len") > 1)
    if counts.height:  # A level is constant for a translator, and a source is not.
        return 2 * (counts["value"] > 1).sum() > counts.height
    return "segment" not in roles or not varies_in_most_groups(frame.select(roles["segment"]), cells)


def varies_in_most_groups(groups: pl.DataFrame, values: pl.Series) -> bool:
    """Return whether most rows are in a group, keyed by `groups`, with several distinct `values`."""
    varies = pl.col(values.name).drop_nulls().n_unique().over(groups.columns) > 1
    return values.name not in groups and bool(groups.with_columns(values).select(varies.mean() > 0.5).item())
