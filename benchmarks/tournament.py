"""Benchmark of how often each tournament design selects a good translation, and its votes (simulated).

python benchmarks/tournament.py
"""

import random

import numpy as np

from adequa.text.tournament import Candidate, TournamentRules, replay_tournament

VOTER_ACCURACY = 0.75
DESIGNS = {
    "random pairing, two rounds": TournamentRules("random"),
    "random pairing, to 30%": TournamentRules("random", survivors=0.3),
    "knockout (default)": TournamentRules(),
    "knockout, best of 3": TournamentRules(best_of=3),
}


def simulate_tournament(candidates, good_candidates, rules, seed):
    """Return whether a good candidate won, the survivors' weight on `good_candidates`, and the vote count.

    Voters prefer a good candidate to a poor one with probability `VOTER_ACCURACY`, and otherwise vote at
    random.
    """
    rng, votes = random.Random(f"voter {seed}"), {}
    while not (state := replay_tournament(candidates, votes, rules, seed)).is_finished:
        for match in state.matches:
            left_probability = 0.5 + (VOTER_ACCURACY - 0.5) * (
                (match.left in good_candidates) - (match.right in good_candidates)
            )
            votes[match.key] = match.left if rng.random() < left_probability else match.right
    weight = sum(share for candidate, share in state.survivors.items() if candidate in good_candidates)
    return next(iter(state.survivors)) in good_candidates, weight, state.votes


def print_summary(name, outcomes):
    win_rate, weight, votes = np.mean(outcomes, axis=0)
    margin = 1.96 * np.sqrt(win_rate * (1 - win_rate) / len(outcomes))
    print(
        f"{name:42} good winner {win_rate:.1%} ± {margin:.1%}  weight on good {weight:.1%}  votes {votes:.1f}"
    )


def compare_designs(runs=20_000):
    candidates = [Candidate(str(number), (str(number),)) for number in range(10)]
    for name, rules in DESIGNS.items():
        print_summary(name, [simulate_tournament(candidates, {0, 1}, rules, seed) for seed in range(runs)])


if __name__ == "__main__":
    compare_designs()
