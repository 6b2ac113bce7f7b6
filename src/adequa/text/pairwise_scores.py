"""Pairwise similarity scores of the texts within each segment.

The pair count is quadratic in the cohort size, so each pair is stored in 12 bytes and sums run in batches.
"""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray
from rapidfuzz.process import cpdist

from adequa.progress import report_progress
from adequa.text.batches import split_into_batches

Floats = NDArray[np.float64]
Indices = NDArray[np.int64]

# The total length of one segment's texts. Comparison is quadratic in it, so longer texts are truncated.
MAX_COMPARED_LENGTH = 200_000

_PAIRS_PER_BATCH = 60_000  # ordered pairs, self-pairs included; keeps row indices within 16 bits


class PairBatch(NamedTuple):
    """Pairs in both orders. `first` and `second` are row indices."""

    first: Indices
    second: Indices
    score: Floats


PairFunction = Callable[[PairBatch], NDArray[Any]]


class PairwiseScores:
    """The scores of all pairs of `rows` that share a `segment`.

    If `rows` has a `translator` column, pairs by the same translator are excluded.
    """

    def __init__(
        self,
        rows: pl.DataFrame,
        texts: list[str],
        scorer: Callable[..., float],
        stage_name: str = "",
        score_cutoff: float | None = None,
    ) -> None:
        """Score the pairs, reporting progress under `stage_name` if it is given.

        Scores below `score_cutoff` are stored as 0, which is faster to compute.
        """
        author = pl.col("translator").rank("dense") - 1 if "translator" in rows else pl.int_range(pl.len())
        table = rows.select(
            "segment", translator_index=author, depth=pl.len().over("segment")
        ).with_row_index("row")
        self.translator_indices: Indices = table["translator_index"].to_numpy().astype(np.int64)
        self._size = rows.height
        self._batches = []
        max_lengths = (MAX_COMPARED_LENGTH // table["depth"]).to_list()
        truncated_texts = np.array(
            [text[:max_length] for text, max_length in zip(texts, max_lengths, strict=True)], dtype=object
        )
        for batch in (batches := split_into_batches(table, pl.col("depth"), _PAIRS_PER_BATCH)):
            batch = batch.sort("segment", "row")
            row_indices = batch["row"].to_numpy().astype(np.int64)
            left, right = _enumerate_index_pairs(
                batch["segment"].rle().struct.field("len").to_numpy().astype(np.int64)
            )
            is_different_translator = (
                self.translator_indices[row_indices[left]] != self.translator_indices[row_indices[right]]
            )
            left, right = left[is_different_translator], right[is_different_translator]
            sides = (truncated_texts[row_indices[side]].tolist() for side in (left, right))
            scores = cpdist(*sides, scorer=scorer, score_cutoff=score_cutoff, dtype=np.float64, workers=-1)
            self._batches.append((row_indices, np.array([left, right], np.uint16), scores))
            if stage_name:
                report_progress(stage_name, len(self._batches) / len(batches))

    def __iter__(self) -> Iterator[PairBatch]:
        for row_indices, pair_indices, scores in self._batches:
            pair_rows = row_indices[pair_indices]
            yield PairBatch(pair_rows.ravel(), pair_rows[::-1].ravel(), np.tile(scores, 2))

    def get_pair_scores(self) -> Floats:
        """Return the score of each unordered pair."""
        return np.concatenate([scores for _, _, scores in self._batches])

    def sum_by_row(self, values: PairFunction) -> Floats:
        """Return, for each row, the sum of `values` over the pairs in which it is first."""
        sums = np.zeros(self._size)
        for (row_indices, pair_indices, _), batch in zip(self._batches, self, strict=True):
            sums[row_indices] = np.bincount(pair_indices.ravel(), values(batch), len(row_indices))
        return sums

    def average_by_row(self, weights: PairFunction) -> Floats:
        """Return each row's weighted mean score, or NaN where the weights sum to 0."""
        total = self.sum_by_row(weights)
        return self.sum_by_row(lambda batch: batch.score * weights(batch)) / np.where(
            total > 0, total, np.nan
        )

    def get_translator_pair_ids(self, batch: PairBatch) -> Indices:
        """Return the id of the ordered pair of translators for each pair of rows."""
        return self.translator_indices[batch.first] * self._size + self.translator_indices[batch.second]

    def sum_by_translator_pair(self, predicate: PairFunction, **values: PairFunction) -> pl.DataFrame:
        """Return the sums of `values` over the pairs that satisfy `predicate`, by translator pair.

        The result is sorted by `pair_id`, and has the indices `translator_index` and `partner`.
        """
        sums: list[pl.DataFrame] = []
        for batch in self:
            is_selected = predicate(batch)
            selected = PairBatch(
                batch.first[is_selected], batch.second[is_selected], batch.score[is_selected]
            )
            columns = {name: value(selected).astype(np.float64) for name, value in values.items()}
            sums.append(pl.DataFrame({"pair_id": self.get_translator_pair_ids(selected), **columns}))
            # Aggregating whenever the row count has doubled bounds both memory and repeated work.
            if sum(each.height for each in sums[1:]) > max(sums[0].height, 10 * _PAIRS_PER_BATCH):
                sums = [pl.concat(sums).group_by("pair_id").sum()]
        pair_id, size = pl.col("pair_id"), max(self._size, 1)
        totals = pl.concat(sums).group_by("pair_id").sum().sort("pair_id")
        return totals.with_columns(translator_index=pair_id // size, partner=pair_id % size)


def _enumerate_index_pairs(group_sizes: Indices) -> tuple[Indices, Indices]:
    """Return all index pairs (i, j), i < j, within consecutive groups of `group_sizes`."""
    indices = np.arange(group_sizes.sum())
    successor_counts = np.repeat(group_sizes.cumsum(), group_sizes) - indices - 1
    left = np.repeat(indices, successor_counts)
    return left, left + 1 + np.arange(len(left)) - np.repeat(
        successor_counts.cumsum() - successor_counts, successor_counts
    )
