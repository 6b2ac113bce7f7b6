"""Correction of typos from the other translations of a segment.

The expected score cannot correct them: a typo in the highest-weight translation outweighs the correct word in
a lower-weight one.
"""

from collections.abc import Callable

from rapidfuzz.distance import OSA

from adequa.text.consensus.cohort import TWO_AUTHOR_THRESHOLD, Cohort, EncodedText, add_boundary_markers

_MIN_WORD_LENGTH = 4
_MIN_LENGTH_FOR_TWO_EDITS = 6
_INFLECTIONS = "s", "ed", "ing"  # another inflection would require changes to the context


def correct_typos(cohort: Cohort, path: EncodedText, is_known: Callable[[str], bool]) -> EncodedText:
    """Return `path` with each unknown single-author word replaced by a similar one in the same context."""
    for index, code in enumerate(path):
        word = cohort.tokens[code]
        is_unknown = len(word) >= _MIN_WORD_LENGTH and word.isalpha() and not is_known(word)
        if is_unknown and cohort.compute_support(code).author_count < TWO_AUTHOR_THRESHOLD:
            path = path[:index] + _find_correction(cohort, path, index, is_known) + path[index + 1 :]
    return path


def _find_correction(cohort: Cohort, path: EncodedText, index: int, is_known: Callable[[str], bool]) -> str:
    before, code, after = list(add_boundary_markers(path)[index + 1 : index + 4])
    word = cohort.tokens[code]
    max_edits = 1 if len(word) < _MIN_LENGTH_FOR_TWO_EDITS else 2
    # Names are not in the dictionary, so correcting one requires two independent authors.
    is_name = _is_always_capitalized(cohort, code)
    candidates = []
    for other, token in cohort.tokens.items():
        if other in path or not token.isalpha() or (edit_count := OSA.distance(word, token)) > max_edits:
            continue
        if any(token.endswith(ending) != word.endswith(ending) for ending in _INFLECTIONS):
            continue
        context_support = (
            cohort.compute_support(before + other).author_count
            or cohort.compute_support(other + after).author_count
        )
        author_count = cohort.compute_support(other).author_count
        is_supported = author_count > TWO_AUTHOR_THRESHOLD
        if context_support and (
            is_supported and _is_always_capitalized(cohort, other)
            if is_name
            else is_supported or is_known(token)
        ):
            candidates.append((author_count, -edit_count, other))
    return max(candidates)[-1] if candidates else code


def _is_always_capitalized(cohort: Cohort, code: str) -> bool:
    return not any(
        raw_token.islower()
        for raw_token, token_code in cohort.codes_by_raw_token.items()
        if token_code == code
    )
