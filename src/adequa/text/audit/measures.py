"""Huerta's measures of each translation: its distances from the machine output, and from its cohort.

F1 = |words - machine's words|^0.3 / machine's words. F2 = the same over function words, with exponent 0.6.
F3 = 1 - smoothed sentence BLEU against the machine output. F4 = word edit distance from it.
Divergence = the sum of word edit distances to the other translations of the sentence.
"""

from collections.abc import Sequence
from functools import cache

import numpy as np
import polars as pl
import stopwordsiso
from langcodes import Language
from rapidfuzz.distance import Levenshtein
from rapidfuzz.process import cpdist

from adequa.text.audit.ngrams import encode_code_points, iter_ngram_ids
from adequa.text.consensus.candidates import prepare_candidates
from adequa.text.languages import UNKNOWN
from adequa.text.pairwise_scores import Indices, PairwiseScores
from adequa.text.tokenization import extract_words, normalize_token

_MAX_NGRAM_ORDER = 4
_CODE_POINT_COUNT = 0x110000  # far more than the vocabulary size of a batch


def measure_translations(
    translations: pl.DataFrame, language: str, source_language: str = UNKNOWN
) -> pl.DataFrame:
    """Return the rows of `prepare_candidates` with the audit's measures.

    These are `words`, `f1` to `f4`, `f4_share`, `divergence`, `rank` and `depth`.
    """
    return prepare_candidates(translations, language, _measure_batch, source_language)


@cache
def get_function_words(language: str) -> frozenset[str]:
    return frozenset(map(normalize_token, stopwordsiso.stopwords(Language.get(language).language or "")))


class _WordEncoder(dict[str, str]):
    """An encoder of each word as one character, so that string distances count words.

    It caches the encoding of each whitespace-separated chunk.
    """

    def __init__(self) -> None:
        self.codes: dict[str, int] = {}

    def __call__(self, text: str | None) -> str:
        return "".join(map(self.__getitem__, (text or "").split()))

    def __missing__(self, chunk: str) -> str:
        codes = self.codes
        self[chunk] = "".join(
            [chr(codes.setdefault(word, len(codes) % _CODE_POINT_COUNT)) for word in extract_words(chunk)]
        )
        return self[chunk]


def _measure_batch(rows: pl.DataFrame, language: str) -> pl.DataFrame:
    encoder = _WordEncoder()
    texts, mt_texts = (list(map(cache(encoder), rows[name].to_list())) for name in ("text", "mt"))
    function_word_codes = [
        encoder.codes[word] for word in get_function_words(language) & encoder.codes.keys()
    ]
    return rows.hstack(_compute_mt_distances(texts, mt_texts, function_word_codes)).hstack(
        _compute_cohort_divergence(texts, rows["segment"])
    )


def _compute_mt_distances(
    texts: list[str], mt_texts: list[str], function_word_codes: list[int]
) -> pl.DataFrame:
    def count_function_words(coded: list[str]) -> Indices:
        codes, rows = encode_code_points(coded)
        return np.bincount(rows[np.isin(codes, function_word_codes)], minlength=len(coded))

    counts = pl.DataFrame(
        {
            "words": list(map(len, texts)),
            "mt_words": list(map(len, mt_texts)),
            "function_words": count_function_words(texts),
            "mt_function_words": count_function_words(mt_texts),
            "edits": cpdist(texts, mt_texts, scorer=Levenshtein.distance),
        }
    ).cast(pl.Int64)
    length, mt_length, function_count, mt_function_count, edits = map(pl.col, counts.columns)
    has_mt = pl.when(mt_length > 0)
    return counts.select(
        length,
        mt_length,
        f1=has_mt.then((length - mt_length).abs() ** 0.3 / mt_length),
        f2=pl.when(mt_function_count > 0).then(
            (function_count - mt_function_count).abs() ** 0.6 / mt_function_count
        ),
        f3=has_mt.then(1 - _compute_sentence_bleu(texts, mt_texts)),
        f4=has_mt.then(edits),
        f4_share=has_mt.then(edits / pl.max_horizontal(length, mt_length)),
    )


def _compute_sentence_bleu(texts: Sequence[str], references: Sequence[str]) -> pl.Series:
    """Return sentence BLEU in [0, 1], as in sacrebleu with exponential smoothing and effective order.

    BLEU = exp(min(0, 1 - reference length / length)) * the geometric mean of the n-gram precisions.
    """
    size = len(texts)
    matched = np.zeros((size, _MAX_NGRAM_ORDER))
    all_texts = [*texts, *references]
    for order, (ngram_ids, text_indices) in enumerate(
        iter_ngram_ids(all_texts, np.tile(np.arange(size), 2), _MAX_NGRAM_ORDER)
    ):
        hypothesis_counts = np.bincount(ngram_ids, text_indices < size)
        row = np.zeros(len(hypothesis_counts), np.int64)
        row[ngram_ids] = text_indices % size
        matched[:, order] = np.bincount(
            row, np.minimum(hypothesis_counts, np.bincount(ngram_ids) - hypothesis_counts), size
        )
    length, reference_length = (np.array(list(map(len, each))) for each in (texts, references))
    total = length[:, None] - np.arange(_MAX_NGRAM_ORDER)
    smoothed = np.where(matched > 0, matched, 0.5 ** np.cumsum(matched == 0, axis=1))
    log_precisions = np.log(smoothed / np.maximum(total, 1)) * (total > 0)
    log_brevity_penalty = np.minimum(0, 1 - reference_length / np.maximum(length, 1))
    return pl.Series(
        np.exp(log_precisions.sum(axis=1) / length.clip(1, _MAX_NGRAM_ORDER) + log_brevity_penalty)
        * (matched[:, 0] > 0)
    )


def _compute_cohort_divergence(texts: list[str], segments: pl.Series) -> pl.DataFrame:
    rows = segments.to_frame()
    total = (
        PairwiseScores(rows, texts, Levenshtein.distance)
        .sum_by_row(lambda batch: batch.score)
        .astype(np.int64)
    )
    cohort_size = pl.len().over("segment").cast(pl.Int64)
    divergence = pl.when(cohort_size > 1).then(pl.col("total"))
    return rows.with_columns(total=total).select(
        divergence=divergence, rank=divergence.rank("min").over("segment").cast(pl.Int64), depth=cohort_size
    )
