"""The consensus of one segment."""

from collections.abc import Sequence
from typing import NamedTuple

from rapidfuzz.distance import Indel

from adequa.text.consensus.alignment import align_sentences, sort_by_centrality, truncate_to_alignment_limit
from adequa.text.consensus.cohort import Cohort, EncodedText, WeightedTranslation
from adequa.text.consensus.detokenization import Span, render_spans
from adequa.text.consensus.search import search_best_path
from adequa.text.consensus.tagging import Tagger
from adequa.text.tokenization import split_raw_tokens


class SegmentConsensus(NamedTuple):
    """A segment's consensus. `best` is the best whole translation, and `agreement` the support for `text`."""

    text: str
    spans: list[Span]
    best: str
    composed: bool
    agreement: float


def compose_sentence(
    entries: Sequence[WeightedTranslation], references: Sequence[str], method: str, tagger: Tagger | None
) -> SegmentConsensus:
    """Return the consensus of one segment's translations `entries`, by `method` ("expected" or "lattice")."""
    cohort = Cohort(entries)
    if method == "lattice":
        best, path = _find_majority_path(cohort, tagger)
    else:
        best, path = search_best_path(
            cohort, [cohort.encode(split_raw_tokens(text)) for text in references], tagger
        )
    spans = render_spans(cohort, path, best)
    return SegmentConsensus(
        text="".join(span["text"] for span in spans),
        spans=spans,
        best=cohort.variants[best].entries[0].text,
        composed=path not in cohort.variants,
        agreement=_compute_agreement(cohort, path),
    )


def _find_majority_path(cohort: Cohort, tagger: Tagger | None) -> tuple[EncodedText, EncodedText]:
    sentences = truncate_to_alignment_limit(sort_by_centrality(cohort, list(cohort.variants)))
    path = align_sentences(cohort, sentences, tagger).find_best_path(
        [cohort.variants[coded].share for coded in sentences]
    )
    return sentences[0], path or sentences[0]


def _compute_agreement(cohort: Cohort, path: EncodedText) -> float:
    """Return the weighted mean similarity of `path` to the translations, times n / (n + 0.25).

    The closest author is excluded, so that a text does not confirm itself. n is the effective number of
    remaining independent authors.
    """
    similarities = {coded: Indel.normalized_similarity(path, coded) for coded in cohort.variants}
    remaining_exclusion, author_count, total, weight = 1.0, 0.0, 0.0, 0.0
    for coded in sorted(similarities, key=similarities.__getitem__, reverse=True):
        for entry in cohort.variants[coded].entries:
            excluded = min(remaining_exclusion, entry.voice)
            remaining_exclusion -= excluded
            author_count += entry.voice - excluded
            share = entry.share * (1 - excluded / entry.voice)
            total, weight = total + share * similarities[coded], weight + share
    # Shrink towards 0, since agreement among few authors is weak evidence.
    return total / weight * author_count / (author_count + 0.25) if weight else 0.0
