"""The default consensus method: hill climbing on the expected score, from the best whole translation.

Each step is a phrase substitution, which replaces the text between two tokens that the current path shares
with another translation (the donor).
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from rapidfuzz.distance import Levenshtein

from adequa.text.consensus.cohort import (
    THREE_AUTHOR_THRESHOLD,
    TWO_AUTHOR_THRESHOLD,
    Cohort,
    EncodedText,
    add_boundary_markers,
)
from adequa.text.consensus.expected_score import ExpectedScore
from adequa.text.consensus.grammar import ARTICLES, extract_skeleton, is_paired_mark
from adequa.text.consensus.spelling import correct_typos
from adequa.text.consensus.tagging import Tagger

_MAX_ROUNDS = 4
_STEM_LENGTH = 5
_MAX_DONORS = 16  # only the highest-weight variants supply phrases; all count in the score
_MIN_GAIN = 0.002
# The skeleton check is skipped for a phrase with majority support, or with three independent authors whose
# share exceeds both _MIN_MINORITY_SHARE and that of the current phrase.
_MAJORITY_SHARE = 0.5
_MIN_MINORITY_SHARE = 0.2
_REFERENCE_WEIGHT = 0.7  # the total weight of a segment's references among the targets


class _Substitution(NamedTuple):
    """A replacement of `path[start:end]` by `phrase`, which comes from `donor`."""

    start: int
    end: int
    phrase: EncodedText
    donor: EncodedText

    def apply_to_path(self, path: EncodedText) -> EncodedText:
        return path[: self.start] + self.phrase + path[self.end :]

    def adjust_offsets(self, others: Sequence["_Substitution"]) -> "_Substitution | None":
        """Return this substitution shifted for `others`, or None if one changed its context."""
        start, end = self.start, self.end
        for other in others:
            if other.end + 2 <= start:
                shift = len(other.phrase) - (other.end - other.start)
                start, end = start + shift, end + shift
            elif other.start < end + 2:
                return None
        return self._replace(start=start, end=end)


def search_best_path(
    cohort: Cohort, references: Sequence[EncodedText], tagger: Tagger | None
) -> tuple[EncodedText, EncodedText]:
    """Return the best whole translation, and the best path reached from it by substitutions."""
    if len(cohort.variants) == 1:
        (only_variant,) = cohort.variants
        return only_variant, only_variant
    cohort_weight = 1 - _REFERENCE_WEIGHT if references else 1.0
    targets = {coded: cohort_weight * variant.share for coded, variant in cohort.variants.items()}
    for reference in references:
        targets[reference] = targets.get(reference, 0.0) + _REFERENCE_WEIGHT / len(references)
    hypothesis = ExpectedScore(cohort, targets).select_best_hypothesis(list(cohort.variants))
    initial_path, lattice = hypothesis.path, _Lattice(cohort, tagger)
    for _ in range(_MAX_ROUNDS):
        gains = [
            (hypothesis.compute_gain(*substitution[:3]), substitution)
            for substitution in lattice.iter_new_substitutions(hypothesis.path)
        ]
        applied: list[_Substitution] = []
        for gain, candidate in sorted(gains, reverse=True):
            if gain <= _MIN_GAIN:
                break
            if (substitution := candidate.adjust_offsets(applied)) is None or (
                applied and hypothesis.compute_gain(*substitution[:3]) <= _MIN_GAIN
            ):
                continue
            if lattice.is_safe_substitution(
                hypothesis.path, substitution, substitution.apply_to_path(hypothesis.path)
            ):
                hypothesis.apply_substitution(*substitution[:3])
                applied.append(substitution)
        if not applied:
            break
    path = hypothesis.path
    if tagger and (is_known_word := tagger.knows):
        reference_words = set(cohort.decode("".join(references)))
        path = correct_typos(cohort, path, lambda word: word in reference_words or is_known_word(word))
    return initial_path, path


class _Lattice:
    """A generator and validator of phrase substitutions from a segment's other translations."""

    def __init__(self, cohort: Cohort, tagger: Tagger | None) -> None:
        self._cohort, self._tagger = cohort, tagger
        self._attested_text = "".join(map(add_boundary_markers, cohort.variants))
        self._tried: set[tuple[EncodedText, EncodedText]] = set()
        self._skeletons: dict[EncodedText, tuple[str, ...]] = {}

    def iter_new_substitutions(self, path: EncodedText) -> Iterator[_Substitution]:
        """Yield the untried substitutions whose boundary trigrams occur in a translation."""
        padded_path, attested_text = add_boundary_markers(path), self._attested_text
        for donor in islice(self._cohort.variants, _MAX_DONORS):
            blocks = Levenshtein.editops(path, donor).as_matching_blocks()
            start = donor_start = 0
            for end, donor_end, size in blocks:
                phrase = donor[donor_start:donor_end]
                if phrase or start < end:
                    window = padded_path[start : start + 2] + phrase + padded_path[end + 2 : end + 4]
                    change = padded_path[start : end + 4], phrase
                    if (
                        window[:3] in attested_text
                        and window[-3:] in attested_text
                        and change not in self._tried
                    ):
                        self._tried.add(change)
                        yield _Substitution(start, end, phrase, donor)
                start, donor_start = end + size, donor_end + size

    def is_safe_substitution(
        self, path: EncodedText, substitution: _Substitution, result: EncodedText
    ) -> bool:
        """Return whether `substitution` is unlikely to make `result` ungrammatical."""
        start, end, phrase, donor = substitution
        dropped = path[start:end]
        # If path and donor have a word at different positions, the substitution could duplicate or drop it.
        path_stems, donor_stems, result_stems = map(self._extract_stems, (path, donor, result))
        for stem in self._extract_stems(phrase + dropped):
            counts = path_stems.count(stem), donor_stems.count(stem)
            if not min(counts) <= result_stems.count(stem) <= max(counts):
                return False
        if self._extract_paired_marks(phrase) != self._extract_paired_marks(dropped):
            return False
        if self._has_number_mismatch(dropped, phrase) and self._has_number_mismatch(result, donor):
            return False  # number agreement would require a change outside the phrase
        # The donor may have a different verb outside the phrase, so the result could lack one.
        if (
            self._has_verb(dropped)
            and not self._has_verb(phrase)
            and not self._has_matching_skeleton(result, self._cohort.variants)
        ):
            return False
        share, author_count = self._cohort.compute_support(
            add_boundary_markers(result)[start : start + len(phrase) + 4]
        )
        if share > _MAJORITY_SHARE:
            return True
        article_count = self._count_articles(phrase)
        if article_count < self._count_articles(dropped):
            return False  # omitting articles is the most common error, so translators may share it
        current_share = self._cohort.compute_support(add_boundary_markers(path)[start : end + 4]).share
        if author_count > THREE_AUTHOR_THRESHOLD and share > max(_MIN_MINORITY_SHARE, current_share):
            return True
        if any(self._cohort.compute_support(code).author_count < TWO_AUTHOR_THRESHOLD for code in phrase):
            return False  # a word with a single author may be a typo or a mistranslation
        # A word inserted by a single translator often duplicates content of the path.
        if self._tagger is None or (not dropped and article_count < len(phrase)):
            return False
        # Another variant's skeleton may be ungrammatical, so it counts only if the phrase has two authors.
        templates = (path, *self._cohort.variants) if author_count > TWO_AUTHOR_THRESHOLD else (path,)
        return self._has_matching_skeleton(result, templates)

    def _has_matching_skeleton(self, result: EncodedText, templates: Iterable[EncodedText]) -> bool:
        return any(self._get_skeleton(result) == self._get_skeleton(coded) for coded in templates)

    def _has_verb(self, coded: EncodedText) -> bool:
        tags = self._tagger(self._cohort.decode(coded)) if self._tagger else ()
        return any(tag.startswith(("VB", "VERB", "AUX")) for tag in tags)

    def _get_skeleton(self, coded: EncodedText) -> tuple[str, ...]:
        if coded not in self._skeletons and self._tagger:
            self._skeletons[coded] = extract_skeleton(self._cohort.decode(coded), self._tagger)
        return self._skeletons[coded]

    def _has_number_mismatch(self, first: EncodedText, second: EncodedText) -> bool:
        first_words, second_words = (set(self._cohort.decode(coded)) for coded in (first, second))
        return any(
            f"{word}s" in second_words or word.removesuffix("s") in second_words
            for word in first_words - second_words
        )

    def _count_articles(self, coded: EncodedText) -> int:
        return sum(token in ARTICLES or token == "one" for token in self._cohort.decode(coded))

    def _extract_stems(self, coded: EncodedText) -> list[str]:
        return [token[:_STEM_LENGTH] for token in self._cohort.decode(coded)]

    def _extract_paired_marks(self, coded: EncodedText) -> list[str]:
        return list(filter(is_paired_mark, self._cohort.decode(coded)))
