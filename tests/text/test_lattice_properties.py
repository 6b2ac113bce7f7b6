"""Invariants of the aligner, the lattice, the search and the pairwise sums behind the weights."""

from collections import Counter
from itertools import permutations, product
from math import exp, prod
from unittest.mock import patch

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from rapidfuzz.distance import Levenshtein

from adequa.text import pairwise_scores
from adequa.text.consensus import METHODS, alignment
from adequa.text.consensus.alignment import align_sentences
from adequa.text.consensus.cohort import Cohort, WeightedTranslation, add_boundary_markers
from adequa.text.consensus.expected_score import ExpectedScore
from adequa.text.consensus.search import search_best_path
from adequa.text.consensus.sentence import compose_sentence
from adequa.text.consensus.tagging import load_tagger
from adequa.text.tokenization import tokenize_text

WORDS = ["the", "a", "dog", "dogs", "sleeps", "sleeping", "old", "here", ",", "猫", "كلب"]
SENTENCES = st.lists(st.sampled_from(WORDS), min_size=1, max_size=9).map(" ".join)
COHORTS = st.lists(st.tuples(SENTENCES, st.integers(1, 4)), min_size=1, max_size=5).map(
    lambda written: [
        WeightedTranslation(f"t{n}", text, float(share)) for n, (text, share) in enumerate(written)
    ]
)
ENGLISH = load_tagger("en")


def align_entries(entries):
    cohort = Cohort(entries)
    shares = [wording.share for wording in cohort.variants.values()]
    return list(cohort.variants), shares, align_sentences(cohort, list(cohort.variants), ENGLISH)


@given(COHORTS)
def test_every_translation_is_a_path_through_the_lattice(entries):
    wordings, shares, result = align_entries(entries)
    assert ["".join(row) for row in result.rows] == wordings
    for edges in result.build_lattice(shares):
        assert sum(edges.values()) == pytest.approx(1)
        assert any(edges)  # no column is all gaps
    for path in [*wordings, result.find_best_path(shares)]:
        assert "".join(result.trace_path(path, shares)) == path


@given(COHORTS)
def test_alignment_is_independent_of_block_size(entries):
    whole = align_entries(entries)
    with patch.object(alignment, "_BLOCK_COLUMNS", 2):
        assert align_entries(entries) == whole


@given(SENTENCES, SENTENCES)
def test_two_sentences_align_at_the_least_cost(one, other):
    cohort = Cohort([WeightedTranslation("a", one), WeightedTranslation("b", other)])
    upper, lower = (cohort.tokenizations[text][0] for text in (one, other))

    def compute_cost(first_token, second_token):
        if not first_token or not second_token:
            return 1.0
        first_token, second_token = cohort.decode(first_token + second_token)
        return (
            0
            if first_token == second_token
            else 0.4
            if first_token[:4] == second_token[:4]
            else 1.6
            if "," in (first_token, second_token)
            else 0.8
        )

    least = {(0, 0): 0.0}
    for i, j in list(product(range(len(upper) + 1), range(len(lower) + 1)))[1:]:
        steps = [(i - up, j - down) for up, down in ((1, 1), (1, 0), (0, 1))]
        least[i, j] = min(
            least[a, b] + compute_cost(upper[a:i], lower[b:j]) for a, b in steps if (a, b) in least
        )
    rows = align_sentences(cohort, [upper, lower], None).rows
    assert sum(map(compute_cost, *rows)) == pytest.approx(least[len(upper), len(lower)])


@pytest.mark.parametrize("method", METHODS)
@given(entries=COHORTS, chance=st.randoms(use_true_random=False))
def test_order_of_translations_does_not_matter(method, entries, chance):
    shuffled = chance.sample(entries, len(entries))
    assert (
        compose_sentence(shuffled, [], method, ENGLISH).text
        == compose_sentence(entries, [], method, ENGLISH).text
    )


@given(COHORTS, SENTENCES)
def test_lattice_follows_a_majority(entries, text):
    majority = WeightedTranslation("most", text, sum(entry.share for entry in entries) + 1)
    result = compose_sentence([*entries, majority], [], "lattice", ENGLISH)
    assert (result.composed, "most" in result.spans[0]["translators"]) == (False, True)
    assert tokenize_text(result.text) == tokenize_text(text)


@given(COHORTS)
def test_search_writes_no_trigram_that_is_absent_from_the_inputs(entries):
    cohort = Cohort(entries)
    start, path = search_best_path(cohort, [], None)
    assert start in cohort.variants
    written, context = "".join(map(add_boundary_markers, cohort.variants)), add_boundary_markers(path)
    assert all(context[index : index + 3] in written for index in range(len(context) - 2))


def compute_expected_score(cohort, path):
    """Return the expected score of `path`, computed from its definition."""

    def count_ngrams(coded, size):
        return Counter(coded[index : index + size] for index in range(len(coded) - size + 1))

    def compute_expectation(value):
        return sum(wording.share * value(coded) for coded, wording in cohort.variants.items())

    def count_letters(coded):
        return len("".join(cohort.decode(coded)))

    def compute_matches(size, weight):
        return compute_expectation(
            lambda coded: sum(map(weight, (count_ngrams(coded, size) & count_ngrams(path, size)).elements()))
        )

    precision = prod(
        (compute_matches(n, bool) + 1.5) / (count_ngrams(path, n).total() + 1.5) for n in (1, 2, 3, 4)
    )
    bleu = precision**0.25 * exp(min(0, 1 - compute_expectation(len) / len(path)))
    shared = (compute_matches(1, count_letters) + compute_matches(2, count_letters) / 2) / 2
    return 1.1 * bleu + 6 * shared / (5 * compute_expectation(count_letters) + count_letters(path))


@given(COHORTS, st.randoms(use_true_random=False))
def test_incremental_score_equals_full_recomputation(entries, chance):
    cohort = Cohort(entries)
    targets = {coded: wording.share for coded, wording in cohort.variants.items()}
    draft = ExpectedScore(cohort, targets).select_best_hypothesis(list(targets))
    assert draft.score == pytest.approx(max(compute_expected_score(cohort, coded) for coded in targets))
    for _ in range(4):
        start, end = sorted(chance.randint(0, len(draft.path)) for _ in range(2))
        least = end - start == len(draft.path)
        phrase = "".join(chance.choice(list(cohort.tokens)) for _ in range(chance.randint(least, 3)))
        predicted = draft.score + draft.compute_gain(start, end, phrase)
        draft.apply_substitution(start, end, phrase)
        assert (draft.score, predicted) == pytest.approx([compute_expected_score(cohort, draft.path)] * 2)


@given(
    st.lists(
        st.tuples(st.sampled_from("123"), st.sampled_from("wxyz"), st.text("ab", max_size=5)), max_size=12
    )
)
def test_pair_sums_match_naive_loop(written):
    rows = pl.DataFrame(written, dict.fromkeys(("segment", "translator", "text"), pl.String), orient="row")
    totals, pair_sums, names = [0] * len(written), Counter(), sorted(set(rows["translator"]))
    for (index, one), (_, other) in permutations(enumerate(written), 2):
        if one[0] == other[0] and one[1] != other[1]:
            totals[index] += (distance := Levenshtein.distance(one[2], other[2]))
            pair_sums[names.index(one[1]), names.index(other[1])] += distance
    with patch.object(pairwise_scores, "_PAIRS_PER_BATCH", 1):
        result = pairwise_scores.PairwiseScores(rows, rows["text"].to_list(), Levenshtein.distance)
        sums = result.sum_by_translator_pair(lambda batch: batch.score >= 0, edits=lambda batch: batch.score)
    assert result.sum_by_row(lambda batch: batch.score).tolist() == totals
    assert sums.select("translator_index", "partner", "edits").rows() == sorted(
        (*pair, n) for pair, n in pair_sums.items()
    )
