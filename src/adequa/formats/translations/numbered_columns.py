"""Detects paired translator and text columns, such as "WorkerID_2" and "Crowd_Translation_2"."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence

import polars as pl

from adequa.errors import InputError
from adequa.formats.items.text_columns import compute_profile, compute_word_overlaps, remove_placeholders
from adequa.formats.tables.columns import (
    Synonyms,
    get_known_headers,
    is_metadata_header,
    normalize_header,
    split_header_words,
)
from adequa.formats.tables.mapping import IGNORE, Interpretation, MappingError, join_headers, split_headers
from adequa.formats.tables.reader import Table

_ORDINAL = re.compile(r"[a-z]|first|second|third|fourth|fifth")
_MAX_NAME_WORDS = 3

# Headers that differ only in a number or letter (their label), keyed by that label.
HeaderGroup = dict[str, str]
# The header of the translators' names, and the header of their translations.
ColumnPair = tuple[str, str]


def get_explicit_column_pairs(table: Table, columns: Mapping[str, str]) -> list[ColumnPair]:
    """Return the (translator, text) header pairs from the lists `columns["translator"]` and
    `columns["text"]`.

    Return [] if neither lists several headers. Raises InputError if the lists differ in length.
    """
    translators, texts = (split_headers(table, columns.get(role, "")) for role in ("translator", "text"))
    if max(len(translators), len(texts)) < 2:
        return []
    if len(translators) != len(texts):
        raise InputError(
            f"`translator` names {len(translators)} columns and `text` names {len(texts)}. Give the same "
            "number of headers for both, in the same order."
        )
    return list(zip(translators, texts, strict=True))


def find_column_pairs(
    table: Table, headers: Sequence[str], synonyms: Synonyms, ignored: Sequence[str]
) -> list[ColumnPair]:
    """Return the (translator, text) header pairs detected among `headers`, or [] if there are fewer than two.

    Raises MappingError if several pairings are possible, or a text column has no translator column.
    """
    known = {
        role: {*map(normalize_header, get_known_headers({role: synonyms[role]}))}
        for role in ("translator", "text")
    }
    families = _group_by_stem(headers, known)
    pairings: list[tuple[tuple[int, int], HeaderGroup, HeaderGroup]] = []
    for text_stem, texts in families.items():
        text_rank = _rank_stem(text_stem, "text", known)
        for name_stem, names in families.items():
            slots, name_rank = _pair_headers(names, texts), _rank_stem(name_stem, "translator", known)
            if (
                names is not texts
                and len(slots) > 1
                and (text_rank or all(compute_profile(table.frame[text]).has_words for _, text in slots))
                and (
                    name_rank
                    or not (is_metadata_header(" ".join(name_stem)) or _rank_stem(name_stem, "text", known))
                )
                and _has_translator_names(table, slots, is_header_known=bool(name_rank))
            ):
                pairings.append(((name_rank, text_rank), names, texts))
    if not pairings:
        return []
    best_rank = max(rank for rank, _, _ in pairings)
    best = [(names, texts) for rank, names, texts in pairings if rank == best_rank]
    names, texts = best[0]
    slots = _pair_headers(names, texts)
    # Numbers under an unknown header could be scores instead of translator ids.
    is_numeric = not best_rank[0] and not table.try_parse_numbers(slots[0][0])[1].any()
    if len(best) > 1 or is_numeric:
        interpretations = [_build_interpretation(_pair_headers(*each)) for each in best[:6]]
        if is_numeric:
            translators = {"translators": join_headers(texts.values())}
            interpretations.append(
                Interpretation("each column of translations is by one translator", translators)
            )
        problem = f"{table.name}: it is unclear which numbered columns name the translators of which texts."
        raise MappingError(problem, slots[0][0], interpretations)
    if unpaired_headers := [
        text for label, text in texts.items() if label not in names and table.frame[text].count()
    ]:
        raise MappingError(
            f"{table.name} has no translator's column to go with {unpaired_headers[0]!r}. Add one.",
            unpaired_headers[0],
            [
                Interpretation(
                    "it should be left unused", {IGNORE: join_headers([*ignored, *unpaired_headers])}
                )
            ],
        )
    return slots


def find_sibling_headers(header: str, headers: Sequence[str]) -> list[str]:
    """Return the other `headers` that differ from `header` only in a number or a letter."""
    families = _group_by_stem(headers, {}).values()
    return [
        each for family in families if header in family.values() for each in family.values() if each != header
    ]


def _group_by_stem(
    headers: Sequence[str], known: Mapping[str, set[str]]
) -> dict[tuple[str, ...], HeaderGroup]:
    """Group `headers` that differ only in a number, letter or ordinal, keyed by their remaining words (the
    stem).

    All synonyms of one role in `known` share a stem. Groups with a single header are omitted.
    """
    families: dict[tuple[str, ...], HeaderGroup] = {}
    occurrences: Counter[tuple[tuple[str, ...], str]] = Counter()
    for header in headers:
        # `read_table` appends the column's number to a repeated header.
        repeated = re.sub(r" \(\d+\)$", "", header)
        written = re.sub(r"[(\[](\d+|[A-Za-z])[)\]]$", r" \1", repeated if repeated in headers else header)
        parts = re.findall(r"\d+|[^\d ]+", " ".join(split_header_words(written)))
        labels = [part for part in parts if part.isdecimal()] or [*filter(_ORDINAL.fullmatch, parts)]
        stem = tuple(part for part in parts if part not in labels)
        stem = next(((role,) for role, keys in known.items() if "".join(stem) in keys), stem)
        label = ".".join(part.lstrip("0") or "0" for part in labels)
        occurrences[stem, label] += 1
        families.setdefault(stem, {})[f"{label}#{occurrences[stem, label]}"] = header
    return {stem: family for stem, family in families.items() if len(family) > 1}


def _rank_stem(stem: tuple[str, ...], role: str, known: Mapping[str, set[str]]) -> int:
    """Return 2 if `stem` is a known header of `role`, 1 if it is a prefix plus such a header, and otherwise
    0.
    """
    if stem == (role,):
        return 2
    return int(any("".join(stem[start:]) in known[role] for start in range(1, len(stem))))


def _pair_headers(names: HeaderGroup, texts: HeaderGroup) -> list[ColumnPair]:
    return [(names[label], text) for label, text in texts.items() if label in names]


def _has_translator_names(table: Table, slots: Sequence[ColumnPair], *, is_header_known: bool) -> bool:
    """Return whether the first column of each pair in `slots` plausibly holds translator names or ids."""
    frame = table.frame
    names, texts = (pl.concat(frame[slot[side]].alias("") for slot in slots) for side in (0, 1))
    profile = compute_profile(names)
    overlaps = compute_word_overlaps(frame.select(*slots[0]), slots[0])
    if profile.has_words and profile.mean_word_count > 1.5 and min(overlaps.values(), default=0) > 0.4:
        return False
    rows = pl.DataFrame({"name": remove_placeholders(names), "row": pl.concat([table.lines] * len(slots))})
    rows = rows.drop_nulls()
    is_recurring = rows.unique()["name"].is_duplicated().any()
    is_shorter = profile.has_words and 2 * profile.mean_word_count < compute_profile(texts).mean_word_count
    return is_header_known or (
        (profile.mean_word_count <= _MAX_NAME_WORDS or profile.has_codes)
        and rows.n_unique() >= 0.9 * rows.height  # a translator rarely occurs twice in one row
        and (is_recurring or is_shorter)
    )


def _build_interpretation(slots: Sequence[ColumnPair]) -> Interpretation:
    translators, texts = zip(*slots, strict=True)
    return Interpretation(
        f"{translators[0]!r} names the translator of {texts[0]!r}, and so on",
        {"translator": join_headers(translators), "text": join_headers(texts)},
    )
