"""The method of Bourdaillet, Roy, Jung and Sun (2013): align the translations, merge, take the best path.

Alignment is progressive, closest first (Feng and Doolittle 1987), under a word edit distance in which words
of one part of speech substitute more cheaply.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from rapidfuzz.distance import Indel, Levenshtein
from rapidfuzz.process import cdist

from adequa.text.consensus.cohort import Cohort, EncodedText
from adequa.text.consensus.tagging import Tagger
from adequa.text.pairwise_scores import MAX_COMPARED_LENGTH, Floats
from adequa.text.tokenization import is_word

GAP = -1
# A segment's token count times that of its longest variant, which approximates the cost of alignment.
MAX_ALIGNMENT_STEPS = 100_000_000

# A mismatch costs more than a gap, so that a word aligns with the same part of speech where possible.
_GAP_COST, _SAME_TAG_COST, _MISMATCH_COST, _SAME_STEM_COST = 1.0, 0.8, 1.6, 0.4
_STEM_LENGTH = 4
_BLOCK_COLUMNS = 64  # columns whose costs are in memory at once

Grid = NDArray[np.int64]


@dataclass(frozen=True)
class Alignment:
    """A multiple alignment. `rows[i][c]` is the code of sentence i in column c, or "" for a gap."""

    rows: list[list[str]]

    def build_lattice(self, shares: Sequence[float]) -> list[dict[str, float]]:
        """Return, for each column, the total of `shares` for each token code and for the gap."""
        lattice: list[dict[str, float]] = []
        for column in zip(*self.rows, strict=True):
            lattice.append({})
            for code, share in zip(column, shares, strict=True):
                lattice[-1][code] = lattice[-1].get(code, 0.0) + share
        return lattice

    def find_best_path(self, shares: Sequence[float]) -> EncodedText:
        """Return the most probable path, which takes the highest-weight edge of each column.

        Ties go to the earliest sentence.
        """
        return "".join(
            max(edges, key=lambda code: round(edges[code], 9)) for edges in self.build_lattice(shares)
        )

    def trace_path(self, path: EncodedText, shares: Sequence[float]) -> list[str] | None:
        """Return the highest-weight row through the lattice that spells `path`, or None."""
        paths: dict[int, tuple[float, list[str]]] = {0: (0.0, [])}  # by matched token count
        for edges in self.build_lattice(shares):
            next_paths: dict[int, tuple[float, list[str]]] = {}
            for matched_count, (weight, row) in paths.items():
                for code in edges.keys() & {"", path[matched_count : matched_count + 1]}:
                    candidate = weight + edges[code], [*row, code]
                    next_paths[matched_count + len(code)] = max(
                        candidate, next_paths.get(matched_count + len(code), candidate)
                    )
            paths = next_paths
        return paths[len(path)][1] if len(path) in paths else None


def sort_by_centrality(cohort: Cohort, sentences: Sequence[EncodedText]) -> list[EncodedText]:
    """Return `sentences` by descending mean similarity to the cohort, so that ties follow one author."""
    max_length = MAX_COMPARED_LENGTH // len(cohort.variants)
    sides = ([coded[:max_length] for coded in side] for side in (sentences, cohort.variants))
    shares = [variant.share for variant in cohort.variants.values()]
    centrality = cdist(*sides, scorer=Indel.normalized_similarity, dtype=np.float64) @ shares
    return [sentences[index] for index in np.argsort(-centrality.round(9), kind="stable")]


def truncate_to_alignment_limit(sentences: Sequence[EncodedText]) -> Sequence[EncodedText]:
    """Return the longest prefix of `sentences` within MAX_ALIGNMENT_STEPS, and at least one sentence."""
    lengths = np.array(list(map(len, sentences)))
    return sentences[
        : max(1, np.sum(lengths.cumsum() * np.maximum.accumulate(lengths) <= MAX_ALIGNMENT_STEPS))
    ]


def align_sentences(cohort: Cohort, sentences: Sequence[EncodedText], tagger: Tagger | None) -> Alignment:
    """Return the progressive multiple alignment of `sentences` (Feng and Doolittle 1987)."""
    codes = "".join(sentences)
    tags = [tag for coded in sentences for tag in _compute_coarse_tags(cohort.decode(coded), tagger)]
    # Tokens are indexed across all sentences, and a profile is a matrix of those indices.
    stems = [token[:_STEM_LENGTH] for token in cohort.decode(codes)]
    features = np.array([_assign_ids(values) for values in (codes, stems, tags)], dtype=np.int64)
    ends = np.cumsum([len(coded) for coded in sentences])
    profiles = {
        row: np.arange(ends[row] - len(coded), ends[row])[None] for row, coded in enumerate(sentences)
    }
    members = {row: [row] for row in profiles}
    distance = _compute_distance_matrix(
        sentences, [features[2, profile[0]].tolist() for profile in profiles.values()]
    )
    while len(profiles) > 1:
        keep, other = sorted(map(int, np.unravel_index(distance.argmin(), distance.shape)))
        sizes = [len(members[keep]), len(members[other])]
        distance[keep] = distance[:, keep] = np.average(distance[[keep, other]], axis=0, weights=sizes)
        distance[other] = distance[:, other] = np.inf
        profiles[keep] = _merge_profiles(profiles[keep], profiles.pop(other), features)
        members[keep] += members.pop(other)
    grid = profiles[0][np.argsort(members[0])]
    return Alignment([["" if word == GAP else codes[word] for word in row] for row in grid.tolist()])


def _assign_ids(values: Sequence[str]) -> list[int]:
    ids = {value: index for index, value in enumerate(dict.fromkeys(values))}
    return list(map(ids.__getitem__, values))


def _compute_coarse_tags(tokens: Sequence[str], tagger: Tagger | None) -> list[str]:
    """Return part-of-speech tags without number or tense, or only "word" and "mark" without a `tagger`."""
    tags = tagger(tokens) if tagger else ["word"] * len(tokens)
    return [
        "mark" if not is_word(token) else tag[:2] if tag[:2] in ("NN", "VB", "JJ", "RB") else tag
        for token, tag in zip(tokens, tags, strict=True)
    ]


def _compute_distance_matrix(
    sentences: Sequence[EncodedText], tags: Sequence[list[int]]
) -> NDArray[np.float64]:
    """Return the mean of the normalized edit distances over tokens and over tags.

    A substitution within one part of speech therefore costs half.
    """
    by_word, by_tag = (
        cdist(each, each, scorer=Levenshtein.normalized_distance, dtype=np.float64)
        for each in (sentences, tags)
    )
    distance: NDArray[np.float64] = (by_word + by_tag) / 2
    np.fill_diagonal(distance, np.inf)
    return distance


def _merge_profiles(upper: Grid, lower: Grid, features: Grid) -> Grid:
    """Return the alignment of two profiles with the minimum mean cost over their pairs of sentences."""
    is_paired, is_upper_only = map(
        np.concatenate, zip(*_iter_backpointers(upper, lower, features), strict=True)
    )
    steps, i, j = [], upper.shape[1], lower.shape[1]
    while i or j:
        if i and j and is_paired[i - 1, j - 1]:
            i, j = i - 1, j - 1
            steps.append((i, j))
        elif i and is_upper_only[i - 1, j]:
            i -= 1
            steps.append((i, GAP))
        else:
            j -= 1
            steps.append((GAP, j))
    columns = np.array(steps[::-1], dtype=np.int64).reshape(-1, 2).T
    sides = zip((upper, lower), columns, strict=True)
    return np.vstack([np.where(indices == GAP, GAP, profile[:, indices]) for profile, indices in sides])


def _iter_backpointers(
    upper: Grid, lower: Grid, features: Grid
) -> Iterator[tuple[NDArray[np.bool_], NDArray[np.bool_]]]:
    """Yield the dynamic-programming backpointers for aligning `upper` with `lower`, by block of rows.

    Each block has two masks: whether a cell's cheapest move pairs two columns, and whether it consumes only a
    column of `upper`.
    """
    lower_occupancy, lower_features = _extract_profile_features(lower, features)
    gap_costs = np.concatenate([[0], np.cumsum(lower_occupancy * _GAP_COST)])
    previous_row = gap_costs
    for start in range(0, upper.shape[1], _BLOCK_COLUMNS):
        upper_occupancy, upper_features = _extract_profile_features(
            upper[:, start : start + _BLOCK_COLUMNS], features
        )
        word, stem, tag = map(_compute_match_rates, upper_features, lower_features)
        joint_occupancy = upper_occupancy[:, None] * lower_occupancy
        discount = np.maximum(
            tag * (_MISMATCH_COST - _SAME_TAG_COST), stem * (_MISMATCH_COST - _SAME_STEM_COST)
        )
        substitution_cost = np.maximum(
            joint_occupancy * _MISMATCH_COST - discount - word * _SAME_STEM_COST, 0
        )
        pairing = substitution_cost + _GAP_COST * (
            upper_occupancy[:, None] + lower_occupancy - 2 * joint_occupancy
        )
        cost = np.empty((len(upper_occupancy) + 1, len(lower_occupancy) + 1))
        cost[0] = previous_row
        for i, gap_cost in enumerate(upper_occupancy * _GAP_COST):
            row = cost[i] + gap_cost
            np.minimum(row[1:], cost[i, :-1] + pairing[i], out=row[1:])
            previous_row = cost[i + 1] = np.minimum.accumulate(row - gap_costs) + gap_costs
        best_cost = cost[1:] + 1e-9
        yield (
            best_cost[:, 1:] > cost[:-1, :-1] + pairing,
            best_cost > cost[:-1] + upper_occupancy[:, None] * _GAP_COST,
        )


class _ProfileFeature(NamedTuple):
    """One feature of each word in a profile, with the word's column."""

    values: Grid
    columns: Grid
    shape: tuple[int, ...]


def _extract_profile_features(profile: Grid, features: Grid) -> tuple[Floats, list[_ProfileFeature]]:
    """Return the non-gap fraction of each column, and the features of the tokens."""
    rows, columns = np.nonzero(profile != GAP)
    occupancy = np.bincount(columns, minlength=profile.shape[1]) / len(profile)
    return occupancy, [
        _ProfileFeature(values, columns, profile.shape) for values in features[:, profile[rows, columns]]
    ]


def _compute_match_rates(upper: _ProfileFeature, lower: _ProfileFeature) -> Floats:
    """Return, for each pair of columns, the fraction of cell pairs with equal feature values."""
    # Only values in both profiles need an index. The others map to index 0, which is dropped.
    size = max(upper.values.max(), lower.values.max()) + 1
    is_common = np.bincount(upper.values, minlength=size) * np.bincount(lower.values, minlength=size) > 0
    indices = is_common.cumsum() * is_common
    width = indices.max() + 1
    shares = [
        np.bincount(columns * width + indices[values], minlength=length * width).reshape(length, width)[:, 1:]
        / depth
        for values, columns, (depth, length) in (upper, lower)
    ]
    return np.asarray(shares[0] @ shares[1].T)
