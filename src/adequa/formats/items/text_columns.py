"""Classifies a column, by its content, as translations, not translations, or ambiguous.

Translations of one source share words. This word overlap is compared with the evidence from the header and
the number of non-empty cells. If they disagree, the reader raises MappingError, so a header alone never
excludes a column.
"""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import polars as pl

from adequa.formats.tables.columns import (
    format_truncated_list,
    is_metadata_header,
    normalize_header,
    split_header_words,
)
from adequa.formats.tables.mapping import IGNORE, Interpretation, MappingError, Proposal, join_headers

_SAMPLE_SIZE, _MAX_SAMPLE_CHARS = 200, 300
# Fraction of a column's words that must recur in another translation of the same row.
_MIN_WORD_OVERLAP = 0.25
# If two columns each have this many words, a low overlap is evidence even if no column has a high one.
_MIN_WORD_COUNT = 50
# Known headers of further columns, which studies or their breakdowns read.
ANNOTATION_KEYS = {"note", "notes", "comment", "comments", "instructions", "media", "spans", "domain"}

_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}"
_WORD = rf"[{_UNSPACED}]|[\p{{L}}\p{{M}}--{_UNSPACED}]+"
_LETTER = r"(^|\D)\p{L}|\p{L}\D"  # The T and Z of a timestamp do not match.
_PATH = r"^[!-~]+(_|/[!-~]*/|\.[a-z])[!-~]+$"
_CODE = r"^[!-~]*[0-9][!-~]*$"
_PLACEHOLDER = r"(?i)^\s*(#?n/a|n\.a\.|na|[-–—?]+)?\s*$"
_REFERENCE_WORDS = {"reference", "approved", "human", "translation", "text"}
_REFERENCE_PATTERN = re.compile(
    r"(?i)(?<!with )(?<!without )(?<!no )\b(reference|approved)\b(?!.(free|based)|-\w+ed\b)"
)


@dataclass(frozen=True)
class ColumnProfile:
    """Content statistics of one column, computed from a sample of up to `_SAMPLE_SIZE` non-empty cells."""

    filled_count: int
    mean_word_count: float
    has_words: bool
    has_paths: bool
    has_codes: bool
    is_repetitive: bool
    copies_source: bool

    @property
    def has_labels(self) -> bool:
        return self.is_repetitive and self.mean_word_count <= 2

    @property
    def has_phrases(self) -> bool:
        return self.mean_word_count > 2 and not (self.is_repetitive or self.has_paths or self.copies_source)


@dataclass(frozen=True)
class TextColumn:
    """A column that may hold translations: its profile, any reason for ambiguity, and whether it shares
    words.

    The reason completes the sentence "The column ...", and is None if the column certainly holds
    translations.
    """

    profile: ColumnProfile
    ambiguity: str | None
    shares_words: bool


def remove_placeholders(cells: pl.Series) -> pl.Series:
    """Replace blank cells, "N/A" and dashes with null."""
    return cells.set(cells.str.contains(_PLACEHOLDER).fill_null(False), None)


def is_majority_match(cells: pl.Series, pattern: str) -> bool:
    return 2 * cells.str.contains(pattern).sum() > cells.count()


def count_characters(frame: pl.DataFrame) -> int:
    return int(sum(column.str.len_chars().sum() for column in frame))


def is_reference_header(header: str) -> bool:
    return bool(_REFERENCE_PATTERN.search(header.replace("_", " ")))


def is_known_reference(header: str) -> bool:
    """Return whether `header` unambiguously names a reference, as "EN Reference" and "Approved translation"
    do.
    """
    if normalize_header(header) in ("ref", "reftext"):
        return True
    return is_reference_header(header) and all(
        word in _REFERENCE_WORDS or len(word) <= 2 or _is_language_name(word)
        for word in split_header_words(header.replace("(", " "))
    )


def _is_language_name(word: str) -> bool:
    import langcodes

    try:
        return langcodes.find(word, "en").display_name().casefold() == word
    except LookupError:
        return False


def compute_profile(cells: pl.Series, source: pl.Series | None = None) -> ColumnProfile:
    """Return the ColumnProfile of `cells`, whose source texts are `source`. If None, all sources count as
    distinct.
    """
    indexes = cells.is_not_null().arg_true()
    step = 1 + len(indexes) // (10 * _SAMPLE_SIZE)
    indexes = indexes.gather_every(step)
    indexes = indexes.filter(remove_placeholders(cells.gather(indexes)).is_not_null())
    filled_count = step * len(indexes)
    indexes = indexes.gather_every(1 + len(indexes) // _SAMPLE_SIZE)
    sample = cells.gather(indexes).str.strip_chars()
    sources = None if source is None else source.gather(indexes).str.strip_chars()
    # The translation of a number or a date needs no words.
    translatable = sample if sources is None else sample.filter(sources.str.contains(_LETTER).fill_null(True))
    source_count = len(sample) if sources is None else sources.n_unique()
    return ColumnProfile(
        filled_count=filled_count,
        mean_word_count=int(sample.str.count_matches(_WORD).sum()) / max(1, len(sample)),
        has_words=2 * sample.str.contains(_LETTER).sum() >= max(1, len(translatable)),
        has_paths=is_majority_match(sample, _PATH),
        has_codes=is_majority_match(sample, _CODE),
        is_repetitive=source_count > 2 and 2 * sample.n_unique() <= source_count,
        copies_source=sources is not None and 2 * (sample == sources).sum() > len(sample),
    )


def has_sentences(cells: pl.Series) -> bool:
    """Return whether most of `cells` are text, as opposed to numbers, ids, file names or links."""
    profile = compute_profile(cells)
    return profile.has_words and not (profile.has_paths or profile.has_codes)


def compute_word_overlaps(frame: pl.DataFrame, peers: Collection[str]) -> dict[str, float]:
    """Return, for each column, the fraction of its words that occur in another of `peers` in the same row.

    A column that is never filled beside one of `peers` has no entry.
    """
    samples = [column.is_not_null().arg_true() for column in frame]
    if not samples:
        return {}
    indexes = pl.concat(each.gather_every(1 + 4 * len(each) // _SAMPLE_SIZE) for each in samples).unique()
    cells = pl.concat(
        remove_placeholders(column)
        .to_frame("word")
        .with_row_index()
        .drop_nulls()
        .with_columns(header=pl.lit(column.name), is_peer=column.name in peers)
        for column in frame[indexes]
    )
    is_peer, word = pl.col("is_peer").cast(pl.Int64), pl.col("word").str.head(_MAX_SAMPLE_CHARS)
    cells = cells.with_columns(has_neighbor=is_peer.sum().over("index") > is_peer)
    cells = cells.with_columns(word.str.to_lowercase().str.extract_all(_WORD).list.unique())
    cells = cells.filter(pl.col("word").list.len() > 0).explode("word")
    cells = cells.with_columns(is_shared=is_peer.sum().over("index", "word") > is_peer)
    return dict(cells.filter("has_neighbor").group_by("header").agg(pl.col("is_shared").mean()).rows())


def has_several_translations(frame: pl.DataFrame) -> bool:
    """Return whether two text columns of `frame` share words in the same rows."""
    headers = [
        column.name for column in frame if has_sentences(column) and not compute_profile(column).has_labels
    ]
    overlaps = compute_word_overlaps(frame.select(headers), headers)
    return sum(overlap >= _MIN_WORD_OVERLAP for overlap in overlaps.values()) > 1


def check_text_columns(
    proposal: Proposal,
    headers: Sequence[str],
    header_ambiguities: Mapping[str, str],
    *,
    is_crowd: bool = False,
) -> dict[str, TextColumn]:
    """Return a TextColumn for each of `headers` that may hold translations, in the same order.

    `header_ambiguities` maps a header to the reason why its name is ambiguous. With `is_crowd`, a mostly
    empty column is not ambiguous for that reason alone, since translators complete different numbers of
    segments.
    """
    frame, roles = proposal.table.frame, proposal.roles
    source = frame[roles["source"]] if "source" in roles else None
    profiles = {header: compute_profile(frame[header], source) for header in headers}
    profiles = {header: profile for header, profile in profiles.items() if profile.has_words}
    excluded = {*header_ambiguities, *(roles[role] for role in roles if role not in ("translation", "text"))}
    peers = [header for header in profiles if header not in excluded] or list(profiles)
    has_code_sources = source is not None and not is_majority_match(source, r"[^!-~]")
    ids = {h for h, each in profiles.items() if each.has_paths or (each.has_codes and not has_code_sources)}
    if {*peers} - ids:
        profiles = {header: profile for header, profile in profiles.items() if header not in ids}
    peers = [header for header in peers if header in profiles]
    # Two columns of labels must not confirm each other.
    peers = [header for header in peers if not profiles[header].is_repetitive] or peers
    overlaps = compute_word_overlaps(frame.select(list(profiles)), peers)
    related = {header for header in overlaps if overlaps[header] >= _MIN_WORD_OVERLAP}
    max_filled_count = max((profiles[header].filled_count for header in peers), default=0)
    max_word_count = max((profiles[header].mean_word_count for header in peers), default=0)
    if source is not None:
        max_word_count = min(max_word_count, compute_profile(source).mean_word_count)
    # Word overlap is inconclusive if no column has enough, or if each translator filled only a few rows.
    is_conclusive = related & {*peers} and not (is_crowd and 2 * max_filled_count < frame.height)
    prose = [
        each
        for each in map(profiles.__getitem__, peers)
        if each.has_phrases
        and 2 * each.filled_count >= max_filled_count
        and each.mean_word_count * each.filled_count >= _MIN_WORD_COUNT
    ]
    columns = {}
    for header, profile in profiles.items():
        is_sparse = 2 * profile.filled_count < max_filled_count
        is_unrelated = header in overlaps and header not in related and not profile.copies_source
        is_short = 3 * profile.mean_word_count < max_word_count
        cell_ambiguity = None
        if profile.is_repetitive and header not in peers:
            cell_ambiguity = "repeats a few values"
        elif is_unrelated and (
            is_conclusive
            or (not is_crowd and (is_sparse or is_short or len(prose) > 1))
            or (header not in peers and profile.has_phrases)
        ):
            cell_ambiguity = "shares few words with the other translations"
        ambiguity = header_ambiguities.get(header)
        if is_sparse and (cell_ambiguity or not is_crowd):
            ambiguity = ambiguity or "is mostly empty"
        # A crowd's column of repeated phrases may be a spammer's, which the audit must see.
        is_label = profile.has_labels or (is_short and not (is_crowd and profile.mean_word_count > 2))
        is_annotation = normalize_header(header) in ANNOTATION_KEYS or (cell_ambiguity and is_label)
        if not (cell_ambiguity and ambiguity) and (header in related or not is_annotation):
            columns[header] = TextColumn(profile, ambiguity or cell_ambiguity, header in related)
    return columns


def get_header_ambiguity(header: str) -> str | None:
    """Return the reason why `header` may not name translations (it suggests a reference or metadata), or
    None.
    """
    if is_reference_header(header):
        return "has the header of a reference"
    return "has the header of a note" if is_metadata_header(header) else None


def find_misnamed_columns(proposal: Proposal, columns: Mapping[str, TextColumn]) -> dict[str, str]:
    """Return a reason for ambiguity for each column with a known header, such as "document", that holds
    translations.
    """
    frame = proposal.table.frame
    return {
        header: f"has the header of the {role} column, but holds text like the translations"
        for role, header in proposal.roles.items()
        if role not in ("translation", "text", *proposal.explicit)
        and header not in ("segment", "item", "translator")  # adequa's own exports, whose ids may be any text
        and (column := columns.get(header))
        and not (column.ambiguity or column.profile.copies_source or column.profile.is_repetitive)
        and (column.shares_words or column.profile.has_phrases)
        # The id "save" shares a word with the translation "Save".
        and (role not in ("item", "segment") or is_majority_match(frame[header], r"[^!-~]"))
    }


def find_qualified_headers(headers: Sequence[str], known_keys: Collection[str]) -> list[str]:
    """Return the `headers` in `known_keys` that differ only in a bracketed suffix, such as "MT (a)" and "MT
    (b)".
    """
    keys = [normalize_header(header) for header in headers]
    return [h for h, each in zip(headers, keys, strict=True) if each in known_keys and keys.count(each) > 1]


def build_ambiguity_error(
    proposal: Proposal, list_role: str, accepted: Collection[str], ambiguities: Mapping[str, str]
) -> MappingError:
    """Return a MappingError that asks whether the columns in `ambiguities` belong to `list_role`, as
    `accepted` do.

    `list_role` is "systems" or "translators", and `ambiguities` maps each header to the reason why it is
    ambiguous.
    """
    headers = proposal.table.frame.columns
    role_by_header = {header: role for role, header in proposal.roles.items()}

    def build_selection(*added: str) -> dict[str, str]:
        return {list_role: join_headers(header for header in headers if header in (*accepted, *added))}

    names, is_single = format_truncated_list(map(repr, ambiguities)), len(ambiguities) == 1
    noun = list_role.removesuffix("s")
    interpretations = [
        Interpretation(
            f"{names} {f'is a {noun}' if is_single else f'are {list_role}'}", build_selection(*ambiguities)
        )
    ]
    if accepted:
        unused = {
            role_by_header[header]: ""
            for header in ambiguities
            if role_by_header.get(header) in ("metric", "gold")
        }
        description = f"{'it is not' if is_single else 'none of them is'} a {noun}"
        interpretations.append(Interpretation(description, build_selection() | unused))
    for header in list(ambiguities)[:6]:
        if list_role == "systems" and is_reference_header(header) and (accepted or not is_single):
            columns = {"reference": header} | (build_selection() if is_single else {})
            interpretations.append(Interpretation(f"{header!r} is the reference", columns))
        elif not is_single:
            ignored = join_headers([*proposal.lists.get(IGNORE, ()), header])
            columns = {role_by_header[header]: header} if header in role_by_header else {IGNORE: ignored}
            interpretations.append(Interpretation(f"only some are, and {header!r} is not", columns))
    causes = "; ".join(f"{header!r} {ambiguity}" for header, ambiguity in list(ambiguities.items())[:6])
    problem = f"{proposal.table.name}: it is unclear which columns are {list_role}. The column {causes}."
    return MappingError(problem, next(iter(ambiguities)), interpretations)
