"""Detokenization of a path: letter case, spacing and the attribution of each span."""

from collections import Counter
from typing import TypedDict

from rapidfuzz.distance import Indel

from adequa.text.consensus.cohort import Cohort, EncodedText
from adequa.text.tokenization import is_word

_ALL_CAPS_WEIGHT = 0.01  # the relative weight of a text written entirely in upper case
_MARKED_FORM_FACTOR = 2.0  # translators omit capitals and spaces more often than they add them
_CURRENT_FORM_FACTOR = 2.5  # favours one author's style, unless that text has a single letter case


class Span(TypedDict):
    text: str
    translators: list[str]


def render_spans(cohort: Cohort, path: EncodedText, best: EncodedText) -> list[Span]:
    """Return the text of `path` as the fewest spans that each occur in a translation.

    Letter case and spacing mainly follow `best`.
    """
    phrases = _split_into_attested_phrases(cohort, path)
    raw_tokens: list[str] = []
    for phrase, variants in phrases:
        start = _find_phrase_index(variants[0], phrase, path, len(raw_tokens))
        raw_tokens += cohort.variants[variants[0]].raw_tokens[start : start + len(phrase)]
    for index, start, size in Indel.editops(path, best).as_matching_blocks():
        # A block's first token may have a different predecessor in `best`, and so different spacing.
        first = 1 if index or start else 0
        raw_tokens[index + first : index + size] = cohort.variants[best].raw_tokens[
            start + first : start + size
        ]
    if len(cohort.tokenizations) > 1:
        _normalize_surface_forms(cohort, path, raw_tokens, _is_space_delimited(cohort))
    spans, start = [], 0
    for phrase, variants in phrases:
        translators = (entry.translator for coded in variants for entry in cohort.variants[coded].entries)
        spans.append(
            Span(
                text="".join(raw_tokens[start : start + len(phrase)]),
                translators=[*dict.fromkeys(translators)],
            )
        )
        start += len(phrase)
    return spans


def _is_space_delimited(cohort: Cohort) -> bool:
    """Return whether the cohort's script separates words with spaces."""
    words = [
        raw_token for raw_token in next(iter(cohort.variants.values())).raw_tokens[1:] if is_word(raw_token)
    ]
    return (
        2 * sum(raw_token[0].isspace() for raw_token in words) >= len(words) > 0
        or max(cohort.tokens.values()) < "\u0e00"
    )


def _split_into_attested_phrases(
    cohort: Cohort, path: EncodedText
) -> list[tuple[EncodedText, list[EncodedText]]]:
    if path in cohort.variants:
        return [(path, [path])]
    phrases, start = [], 0
    while start < len(path):
        variants, end = list(cohort.variants), start
        while end < len(path) and (
            matching := [variant for variant in variants if path[start : end + 1] in variant]
        ):
            variants, end = matching, end + 1
        phrases.append((path[start:end], variants))
        start = end
    return phrases


def _find_phrase_index(variant: EncodedText, phrase: EncodedText, path: EncodedText, start: int) -> int:
    """Return the index of `phrase` in `variant`, preferring one with the same predecessor as in `path`."""
    return (
        index + 1
        if start and (index := variant.find(path[start - 1] + phrase)) >= 0
        else variant.find(phrase)
    )


def _normalize_surface_forms(
    cohort: Cohort, path: EncodedText, raw_tokens: list[str], is_spaced: bool
) -> None:
    """Set each of `raw_tokens`, in place, to its highest-weight form after the same preceding token."""
    current_factor = (
        1.0 if (text := "".join(raw_tokens)).islower() or text.isupper() else _CURRENT_FORM_FACTOR
    )
    form_counts = Counter(cohort.codes_by_raw_token.values())
    surface_texts = [
        (
            f"\0{coded}",
            cohort.tokenizations[entry.text][1],
            entry.share * (_ALL_CAPS_WEIGHT if entry.text.isupper() else 1),
        )
        for coded, variant in cohort.variants.items()
        for entry in variant.entries
    ]
    for index, (before, code) in enumerate(zip(f"\0{path}", path, strict=False)):
        if form_counts[code] == 1 and raw_tokens[index][0].isspace() == is_spaced:
            continue
        if path.count(before + code) > 1:  # a repeated bigram cannot be matched unambiguously
            continue
        forms: dict[str, float] = {}
        for coded, variant_tokens, share in surface_texts:
            if (match_index := coded.find(before + code)) >= 0:
                forms[variant_tokens[match_index]] = forms.get(variant_tokens[match_index], 0.0) + share
        if forms:
            raw_tokens[index] = _select_surface_form(
                forms, raw_tokens[index], cohort.tokens.get(before, ""), current_factor
            )
        elif index:
            raw_tokens[index] = _select_form_at_boundary(cohort, code, raw_tokens[index], is_spaced)
    raw_tokens[0] = raw_tokens[0].lstrip()
    if raw_tokens[0].islower() and any(
        variant_tokens[0][0].isupper() for _, variant_tokens, _ in surface_texts
    ):
        raw_tokens[0] = raw_tokens[0][0].title() + raw_tokens[0][1:]
    if is_spaced:
        _fix_punctuation_spacing(raw_tokens)


def _select_surface_form(forms: dict[str, float], current: str, before: str, current_factor: float) -> str:
    def compute_support(form: str) -> float:
        has_capital = form != form.lower()
        has_required_space = form[0].isspace() and (form[-1] == "(" or before in (")", ":", ";"))
        return (
            forms[form]
            * (_MARKED_FORM_FACTOR if has_capital or has_required_space else 1)
            * (current_factor if form == current else 1)
        )

    best_form = max(forms, key=compute_support)
    # Punctuation changes only its spacing, so that quotation marks stay paired.
    return best_form if is_word(current) else best_form.removesuffix(best_form.lstrip()) + current.lstrip()


def _select_form_at_boundary(cohort: Cohort, code: str, current: str, is_spaced: bool) -> str:
    """Return a sentence-medial form of the token, for a bigram that occurs in no translation."""
    if not is_word(current):
        return current
    medial_forms = (
        variant.raw_tokens[index]
        for coded, variant in cohort.variants.items()
        if (index := coded.find(code, 1)) > 0
    )
    word = next(medial_forms, current)
    return f" {word.lstrip()}" if is_spaced else word


def _fix_punctuation_spacing(raw_tokens: list[str]) -> None:
    """Remove spaces before a comma or final full stop, and add one between punctuation and a word."""
    for index, raw_token in enumerate(raw_tokens):
        mark, is_last = raw_token.strip(), index == len(raw_tokens) - 1
        if mark == "," or (mark == "." and is_last):
            raw_tokens[index] = mark
        following = "" if is_last else raw_tokens[index + 1][0]
        if (mark == "," and following.isalpha()) or (mark in ("?", "!") and following.isupper()):
            raw_tokens[index + 1] = f" {raw_tokens[index + 1]}"
