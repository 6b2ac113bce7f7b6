"""Summarizes a consensus translation in plain language."""

import polars as pl

from adequa.reports.formatting import format_count, join_names
from adequa.reports.translation.consensus_review import SpotCheck
from adequa.text.consensus import Consensus


def summarize_consensus(
    result: Consensus, dropped: tuple[str, ...] = (), check: SpotCheck | None = None
) -> list[str]:
    """Return sentences that state the corpus's size and review count, then how its segments were produced."""
    segments = result.segments
    computed = segments.filter(~pl.col("reviewed"), pl.col("text") != "")
    composed, reviewed = int(computed["composed"].sum()), segments.filter("reviewed").height
    sentences = [
        f"{format_count(segments.height, 'sentence')} from "
        f"{format_count(result.candidates.height, 'translation')}; "
        f"{format_review_count(int(segments['review'].sum()))}.",
        f"Chosen whole: {computed.height - composed:,}. Composed from several translations: {composed:,}."
        + (f" Settled in review: {reviewed:,}." if reviewed else ""),
    ]
    if emptied_count := segments.filter("reviewed", text="").height:
        sentences.append(
            f"The reviewer left {format_count(emptied_count, 'sentence')} empty, and so out of the corpus."
        )
    if dropped:
        sentences.append(f"Without the work of {join_names(dropped, 12)}.")
    if check:
        sentences.append(check.describe_error_rate(computed.filter(~pl.col("review")).height))
    return sentences


def format_review_count(segment_count: int) -> str:
    return {0: "none needs", 1: "1 needs"}.get(segment_count, f"{segment_count:,} need") + " review"
