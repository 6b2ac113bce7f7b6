import random
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from adequa.errors import InputError
from adequa.text.tournament import Candidate, TournamentRules, group_into_candidates, replay_tournament


def build_candidates(size):
    return [Candidate(f"text {n}", (f"p{n}",)) for n in range(size)]


def play_tournament(candidates, choose_winner, rules=None, seed=0, batch_size=None):
    votes = {}
    while not (state := replay_tournament(candidates, votes, rules or TournamentRules(), seed)).is_finished:
        votes |= {match.key: choose_winner(match) for match in state.matches[:batch_size]}
    return state, votes


def choose_highest(match):
    return max(match.left, match.right)


def get_winner(state):
    return next(iter(state.survivors))


def test_identical_texts_form_one_candidate():
    texts = [("a", "The cat."), ("b", "the  cat."), ("c", "The cat."), ("c", "The cat."), ("d", " ")]
    assert group_into_candidates(texts) == [Candidate("The cat.", ("a", "b", "c"))]


def test_single_candidate_finishes_without_votes():
    texts = [("a", "The cat."), ("b", "the  cat."), ("c", "The cat."), ("c", "The cat."), ("d", " ")]
    for pairing in ("knockout", "random"):
        state = replay_tournament(group_into_candidates(texts), {}, TournamentRules(pairing))
        assert (state.is_finished, state.survivors, state.votes) == (True, {0: 1}, 0)


def test_empty_tournament_is_finished():
    assert replay_tournament([], {}).is_finished


@pytest.mark.parametrize("size", range(2, 18))
def test_knockout_finds_best_candidate_in_n_minus_one_votes(size):
    state, votes = play_tournament(build_candidates(size), choose_highest, seed=size)
    assert (get_winner(state), len(votes), state.votes) == (size - 1, size - 1, size - 1)
    assert state.survivors[size - 1] == max(state.survivors.values())


def test_initial_matches_follow_seeded_bracket():
    candidates = [Candidate(str(n), tuple(f"{n}.{k}" for k in range(10 - n))) for n in range(10)]
    pairs = {frozenset((match.left, match.right)) for match in replay_tournament(candidates, {}).matches}
    assert pairs == set(map(frozenset, [(6, 9), (7, 8), (2, 5), (3, 4)]))


def test_match_sides_are_randomized():
    matches = [replay_tournament(build_candidates(2), {}, seed=seed).matches[0] for seed in range(400)]
    assert 160 < sum(match.left for match in matches) < 240


def test_papers_population_is_the_last_rounds_winners():
    candidates = build_candidates(10)
    first = replay_tournament(candidates, {}, TournamentRules("random"))
    votes = {match.key: choose_highest(match) for match in first.matches}
    second = replay_tournament(candidates, votes, TournamentRules("random"))
    assert len(first.matches) == 10
    assert {side for match in second.matches for side in (match.left, match.right)} <= set(votes.values())
    one_round = replay_tournament(candidates, votes, TournamentRules("random", rounds=1))
    assert one_round.survivors == {one: count / 10 for one, count in Counter(votes.values()).items()}


def test_tournament_stops_at_a_share_of_survivors():
    state, _ = play_tournament(build_candidates(10), choose_highest, TournamentRules("random", survivors=0.3))
    assert len(state.survivors) <= 3
    assert (
        play_tournament(build_candidates(16), choose_highest, TournamentRules(survivors=0.25))[0].votes == 12
    )


def test_best_of_three_asks_the_third_vote_only_after_a_split():
    rules = TournamentRules(best_of=3)
    one, two = replay_tournament(build_candidates(2), {}, rules).matches
    assert replay_tournament(build_candidates(2), {one.key: 1, two.key: 1}, rules).survivors == {1: 1}
    (third,) = replay_tournament(build_candidates(2), {one.key: 0, two.key: 1}, rules).matches
    assert (
        get_winner(replay_tournament(build_candidates(2), {one.key: 0, two.key: 1, third.key: 0}, rules)) == 0
    )


@pytest.mark.parametrize("pairing", ["knockout", "random"])
def test_unjudgeable_match_is_won_by_candidate_with_more_authors(pairing):
    candidates = [Candidate("a", ("x",)), Candidate("b", ("y", "z"))]
    passed, _ = play_tournament(candidates, lambda match: None, TournamentRules(pairing))
    assert (passed.survivors, passed.votes) == ({1: 1}, 0)


@given(
    st.lists(st.integers(1, 3), min_size=1, max_size=9),
    st.builds(
        TournamentRules,
        st.sampled_from(["knockout", "random"]),
        st.none() | st.integers(1, 3),
        st.none() | st.just(0.3),
        st.sampled_from([1, 3]),
    ),
    st.integers(0, 99),
)
def test_order_of_answers_changes_nothing(copies, rules, seed):
    candidates = [Candidate(str(n), tuple(f"{n}.{k}" for k in range(c))) for n, c in enumerate(copies)]

    def choose_winner(match):
        assert match.left != match.right
        return random.Random(match.key).choice([match.left, match.right, None])

    state, votes = play_tournament(candidates, choose_winner, rules, seed)
    assert (state, votes) == play_tournament(candidates, choose_winner, rules, seed, batch_size=1)
    assert sum(state.survivors.values()) == pytest.approx(1)


def test_default_matches_the_paper_with_half_the_votes():
    voter = random.Random(1)

    def choose_winner(match):
        lead = (match.left < 2) - (match.right < 2)
        return match.left if voter.random() < 0.5 + lead / 4 else match.right

    results = {}
    for pairing in ("knockout", "random"):
        states = [
            play_tournament(build_candidates(10), choose_winner, TournamentRules(pairing), seed)[0]
            for seed in range(1000)
        ]
        results[pairing] = (
            sum(get_winner(state) < 2 for state in states),
            sum(state.votes for state in states),
        )
    assert results["knockout"][0] > results["random"][0]
    assert results["knockout"][1] <= results["random"][1] / 2


@pytest.mark.parametrize("rules", [{"pairing": "swiss"}, {"rounds": 0}, {"survivors": 30}, {"best_of": 2}])
def test_invalid_rules_are_rejected(rules):
    with pytest.raises(InputError):
        TournamentRules(**rules)


def test_vote_for_a_candidate_outside_the_match_is_rejected():
    (match,) = replay_tournament(build_candidates(2), {}).matches
    with pytest.raises(InputError, match="not in that match"):
        replay_tournament(build_candidates(2), {match.key: 5})
