"""The built-in metrics: chrF and BLEU against a reference, and agreement with the other systems."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

import polars as pl

from adequa.errors import InputError
from adequa.services.scorers.scorer import Question
from adequa.text.audit.chrf import compute_cohort_chrf
from adequa.text.batches import map_batches
from adequa.text.consensus.candidates import build_comparison_key
from adequa.version import __version__

if TYPE_CHECKING:
    from sacrebleu.metrics.base import Metric

# For languages in which spaces do not delimit words. sacrebleu's MeCab tokenizers are optional installs.
_BLEU_TOKENIZERS = {"zh": "zh", "yue": "zh"} | dict.fromkeys(
    ("ja", "ko", "th", "lo", "km", "my", "bo"), "char"
)
# sacrebleu's cost per byte of text, relative to the audit's.
_SACREBLEU_COST_FACTOR = 5


class SacrebleuScorer:
    """A sentence-level metric of sacrebleu. A large input is distributed over several processes."""

    needs_reference = True

    def __init__(self, create_metric: Callable[[], "Metric"]) -> None:
        self._create_metric = create_metric
        metric = create_metric()
        # sacrebleu has no signature until it has seen the number of references.
        self._name = metric.sentence_score("a", ["a"]).name
        self.signature = f"{self._name}|{metric.get_signature()}"

    def score(self, items: pl.DataFrame) -> pl.Series:
        pairs = items.select(
            "segment", reference=_recompose_text("reference"), text=_recompose_text("translation")
        )
        scores = map_batches(
            f"Computing {self._name}",
            partial(_score_pairs, self._create_metric),
            pairs.unique(["reference", "text"], maintain_order=True),
            _SACREBLEU_COST_FACTOR,
        )
        return pairs.join(scores, on=["reference", "text"], how="left", maintain_order="left")["score"]


def _recompose_text(column: str) -> pl.Expr:
    """Return `column` with each text that is in NFD, as some programs save it, converted to NFC.

    Other texts are unchanged, so that their scores equal those of sacrebleu's command.
    """
    text = pl.col(column)
    is_decomposed = text.str.normalize("NFD") == text
    return pl.when(is_decomposed).then(text.str.normalize("NFC")).otherwise(text)


def _score_pairs(create_metric: Callable[[], "Metric"], pairs: pl.DataFrame) -> pl.DataFrame:
    metric, texts = create_metric(), pairs.select("text", "reference")
    scores = [metric.sentence_score(text, [reference]).score for text, reference in texts.iter_rows()]
    return texts.with_columns(score=pl.Series(scores, dtype=pl.Float64))


def create_chrf_scorer(question: Question) -> SacrebleuScorer:
    from sacrebleu.metrics.chrf import CHRF

    return SacrebleuScorer(CHRF)


def create_bleu_scorer(question: Question) -> SacrebleuScorer:
    from sacrebleu.metrics.bleu import BLEU

    tokenizer = _BLEU_TOKENIZERS.get(question.target_language.partition("-")[0], "13a")
    return SacrebleuScorer(partial(BLEU, tokenize=tokenizer, effective_order=True))


class AgreementScorer:
    """The audit's chrF3, from 0 to 100, of a translation against the others of its segment."""

    needs_reference = False
    signature = f"agreement|chrF3|nc:6|case:lc|punctuation:no|adequa:{__version__}"

    def __init__(self, question: Question) -> None:
        pass

    def score(self, items: pl.DataFrame) -> pl.Series:
        key = build_comparison_key("translation")
        # An empty output is scored, but is not evidence about the other outputs.
        texts = items.select("segment", key=key, weight=(key != "").cast(pl.Float64))
        return compute_cohort_chrf(texts) * 100


def check_several_outputs(items: pl.DataFrame) -> None:
    """Raise InputError unless a segment of `items` has several translations, which agreement needs."""
    if not items["segment"].is_duplicated().any():
        raise InputError(
            "The scorer 'agreement' compares systems with each other. Give at least two systems."
        )
