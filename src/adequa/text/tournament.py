"""Pairwise tournaments among the translations of one segment.

The module is stateless. `replay_tournament` derives the state from the candidates, rules, seed and votes, so
a caller stores those four, and must not change the first three once voting has begun.
"""

import random
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from adequa.errors import InputError
from adequa.text.tokenization import tokenize_text

PAIRINGS = ("knockout", "random")
MAX_ROUNDS = 20
MAX_BEST_OF = 15

_DEFAULT_RANDOM_ROUNDS = 2

TokenKey = tuple[str, ...]


@dataclass(frozen=True)
class TournamentRules:
    """The pairing method and stopping rule of a tournament.

    `pairing` is "knockout", or "random" as in Bourdaillet et al. 2013. Voting stops after `rounds`, or once
    the distinct survivors are at most the fraction `survivors` of the translations. With neither, a knockout
    runs until one winner remains, and random pairing has two rounds. A pair is decided by the majority of
    `best_of` votes, each requested only while it can change the outcome.
    """

    pairing: str = "knockout"
    rounds: int | None = None
    survivors: float | None = None
    best_of: int = 1

    def __post_init__(self) -> None:
        if self.pairing not in PAIRINGS:
            raise InputError(f"There is no pairing {self.pairing!r}. Choose one of: {', '.join(PAIRINGS)}.")
        if self.rounds is not None and not 1 <= self.rounds <= MAX_ROUNDS:
            raise InputError(f"`rounds` must be from 1 to {MAX_ROUNDS}, not {self.rounds}.")
        if self.survivors is not None and not 0 < self.survivors < 1:
            raise InputError(
                f"`survivors` must be a fraction between 0 and 1, such as 0.3, not {self.survivors}."
            )
        if self.best_of not in range(1, MAX_BEST_OF + 1, 2):
            raise InputError(f"`best_of` must be an odd number from 1 to {MAX_BEST_OF}, not {self.best_of}.")


@dataclass(frozen=True)
class Candidate:
    """One distinct text and the translators who wrote it."""

    text: str
    authors: tuple[str, ...]


@dataclass(frozen=True)
class Match:
    """A vote to request. `left` and `right` are candidate indices, in randomized display order.

    `key` identifies the vote and is stable across calls.
    """

    key: str
    left: int
    right: int


@dataclass(frozen=True)
class TournamentState:
    """The pending `matches`, which can run concurrently, or the result once there are none.

    `survivors` then maps candidate indices to weights that sum to 1, with the winner first.
    """

    matches: tuple[Match, ...]
    survivors: Mapping[int, float]
    votes: int  # the number of votes that were counted

    @property
    def is_finished(self) -> bool:
        return not self.matches


def make_token_key(text: str) -> TokenKey:
    """Return a key that is equal for texts that differ only in letter case or spacing."""
    return tuple(tokenize_text(text))


def group_into_candidates(translations: Iterable[tuple[str, str]]) -> list[Candidate]:
    """Return one candidate per distinct token key in (translator, text) pairs, skipping empty texts."""
    groups: dict[TokenKey, list[tuple[str, str]]] = {}
    for translator, text in sorted(translations):
        if key := make_token_key(text):
            groups.setdefault(key, []).append((translator, text))
    return [
        Candidate(
            text=Counter(text for _, text in group).most_common(1)[0][0],
            authors=tuple(dict.fromkeys(translator for translator, _ in group)),
        )
        for group in groups.values()
    ]


def replay_tournament(
    candidates: Sequence[Candidate],
    votes: Mapping[str, int | None],
    rules: TournamentRules = TournamentRules(),
    seed: int | str = 0,
) -> TournamentState:
    """Return the state of the tournament after `votes`.

    `votes` maps a match key to the index of the preferred candidate, or to None for a tie or a match with no
    eligible voter. A pair without a majority goes to the candidate with more authors, then to a random one.
    Give each segment its own `seed`, such as f"{study_seed}:{segment}". Raises InputError if a vote names a
    candidate outside its match.
    """
    replay = _Replay(tuple(candidates), votes, rules, seed)
    population = _run_knockout(replay) if rules.pairing == "knockout" else _run_random_pairing(replay)
    wins = population if rules.pairing == "random" and replay.wins else replay.wins
    weights = wins or population
    ranked = sorted(
        {*weights, *population},
        key=lambda index: (-population[index], -weights[index], replay.seeding[index]),
    )
    return TournamentState(
        matches=tuple(replay.pending_matches),
        survivors={}
        if replay.pending_matches
        else {index: weights[index] / weights.total() for index in ranked},
        votes=replay.wins.total(),
    )


@dataclass
class _Replay:
    candidates: tuple[Candidate, ...]
    votes: Mapping[str, int | None]
    rules: TournamentRules
    seed: int | str
    pending_matches: list[Match] = field(default_factory=list)
    wins: Counter[int] = field(default_factory=Counter)

    def __post_init__(self) -> None:
        rng = self.create_rng("seeding")
        sort_keys = [(-len(candidate.authors), rng.random()) for candidate in self.candidates]
        order = sorted(range(len(sort_keys)), key=sort_keys.__getitem__)
        self.seeding = {index: rank for rank, index in enumerate(order)}

    def create_rng(self, purpose: str) -> random.Random:
        """Return a seeded generator. Use only its `random()`, which is stable across Python versions."""
        return random.Random(f"{self.seed}:{purpose}")

    def is_pruned(self, survivor_count: int) -> bool:
        """Return whether `survivor_count` is low enough to stop the tournament."""
        translation_count = sum(len(each.authors) for each in self.candidates)
        return survivor_count <= max(1, (self.rules.survivors or 0) * translation_count + 1e-9)

    def resolve_match(self, match_id: str, first: int, second: int) -> int | None:
        """Record the pair's votes and return the winner, or request votes and return None."""
        if first == second:
            return first
        majority = self.rules.best_of // 2 + 1
        vote_counts = {first: 0, second: 0}
        pending_count = 0
        for vote_index in range(self.rules.best_of):
            if max(vote_counts.values()) + pending_count >= majority:
                break
            key = f"{match_id}.{vote_index}:{min(first, second)}-{max(first, second)}"
            if key not in self.votes:
                self._request_vote(key, first, second)
                pending_count += 1
            elif (preferred := self.votes.get(key)) is not None:
                if preferred not in vote_counts:
                    raise InputError(
                        f"The vote {key} names candidate {preferred}, which is not in that match."
                    )
                vote_counts[preferred] += 1
                self.wins[preferred] += 1
        return (
            None
            if pending_count
            else min(vote_counts, key=lambda each: (-vote_counts[each], self.seeding[each]))
        )

    def _request_vote(self, key: str, first: int, second: int) -> None:
        left, right = (first, second) if self.create_rng(key).random() < 0.5 else (second, first)
        self.pending_matches.append(Match(key, left, right))


def _run_knockout(replay: _Replay) -> Counter[int]:
    """Return the survivors of a seeded bracket, in which texts with more authors get byes and meet last."""
    remaining: list[int | None] = list(replay.seeding)
    for round_number in range(1, (replay.rules.rounds or MAX_ROUNDS) + 1):
        if replay.is_pruned(len(remaining)):
            break
        bracket_size = 1 << (len(remaining) - 1).bit_length()
        for position in range(bracket_size - len(remaining), bracket_size // 2):
            first, second = remaining[position], remaining[bracket_size - 1 - position]
            match_id = f"{round_number}.{position}"
            remaining[position] = (
                None if first is None or second is None else replay.resolve_match(match_id, first, second)
            )
        del remaining[bracket_size // 2 :]
    return Counter(first for first in remaining if first is not None)


def _run_random_pairing(replay: _Replay) -> Counter[int]:
    """Return the final population. Each round draws one random pair per translation and keeps the winners."""
    population = [index for index, candidate in enumerate(replay.candidates) for _ in candidate.authors]
    rounds = replay.rules.rounds or (MAX_ROUNDS if replay.rules.survivors else _DEFAULT_RANDOM_ROUNDS)
    size = len(population)
    for round_number in range(1, rounds + 1):
        if replay.is_pruned(len(set(population))):
            break
        rng = replay.create_rng(f"round {round_number}")
        winners = []
        for position in range(size):
            first = int(rng.random() * size)
            second = (first + 1 + int(rng.random() * (size - 1))) % size
            winners.append(
                replay.resolve_match(f"{round_number}.{position}", population[first], population[second])
            )
        if replay.pending_matches:
            break
        population = [index for index in winners if index is not None]
    return Counter(population)
