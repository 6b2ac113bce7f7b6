"""Renders the self-contained HTML report of a consensus translation."""

from collections.abc import Iterator
from functools import partial

import polars as pl

from adequa.errors import Setting, format_flags
from adequa.reports.formatting import format_decimal
from adequa.reports.page import render_page
from adequa.reports.size_limits import build_size_limited_table, take_within_size
from adequa.reports.tables import Table, format_table
from adequa.text.consensus import Consensus
from adequa.text.languages import get_language_name

MAX_REVIEW_SEGMENTS = 20
MAX_EXAMPLES = 10

_REVIEW_BYTES, _EXAMPLE_BYTES = 240_000, 160_000
_METHODS = {"expected": "best expected score", "lattice": "majority in each column"}


def render_consensus(result: Consensus, findings: list[str], *, title: str) -> str:
    export_hint = "For all, run adequa consensus with -o corpus.tsv."
    sections = build_consensus_context(result, findings, export_hint)
    review = format_flags([Setting("review", "review.xlsx")])
    sections["export_hint"] = f"For all, as a sheet to correct, run adequa consensus with {review}."
    return render_page(
        "consensus.html", title=title, simulated="", signature=result.signature, consensus=sections
    )


def build_consensus_context(result: Consensus, findings: list[str], export_hint: str) -> dict[str, object]:
    """Return the arguments of the macro `render_sections` in consensus_parts.html.

    `export_hint` is the instruction for exporting the full tables, which is appended to truncated ones.
    """
    segments = result.segments
    flagged = segments.filter("review").sort("confidence", maintain_order=True)
    accepted = segments.filter(~pl.col("review"), ~pl.col("reviewed")).sort(
        "composed", "confidence", descending=True, maintain_order=True
    )
    return {
        "warnings": result.warnings,
        "findings": findings,
        "totals": {
            "Sentences": f"{segments.height:,}",
            "Translators": f"{result.translators.height:,}",
            "To review": f"{flagged.height:,}",
            "Median confidence": format_decimal(segments.select(pl.median("confidence")).item()),
        },
        "facts": {
            "Method": _METHODS[result.method],
            "Language": get_language_name(result.language) or "not given",
            "Tagger": result.tagger or "none",
        },
        "examples": take_within_size(
            _render_segments(result, accepted.head(MAX_EXAMPLES), expanded_count=1), _EXAMPLE_BYTES
        ),
        "review_segments": take_within_size(
            _render_segments(result, flagged.head(MAX_REVIEW_SEGMENTS), expanded_count=accepted.is_empty()),
            _REVIEW_BYTES,
        ),
        "review_count": flagged.height,
        "export_hint": export_hint,
        "translators": build_size_limited_table(partial(build_translator_weights_table, result), export_hint),
        "corpus": build_size_limited_table(partial(build_corpus_table, result), export_hint),
    }


def build_corpus_table(result: Consensus, max_rows: int) -> Table:
    frame = result.segments.select(Segment="segment", Text="text", Confidence="confidence", Review="reason")
    return format_table(frame, max_rows, {"Confidence": format_decimal})


def build_translator_weights_table(result: Consensus, max_rows: int) -> Table:
    measures = [
        name
        for name in ("weight", "agreement", "fullness", "care", "reference")
        if result.translators[name].count()
    ]
    frame = result.translators.sort("weight", descending=True, maintain_order=True)
    frame = frame.select("translator", "segments", *measures).rename(str.capitalize)
    return format_table(
        frame, max_rows, {name.capitalize(): format_decimal for name in measures}, order="weightiest"
    )


def _render_segments(result: Consensus, segments: pl.DataFrame, expanded_count: int) -> Iterator[str]:
    """Yield the HTML of each of `segments`, with the first `expanded_count` expanded."""
    from adequa.reports.translation.consensus_diagrams import (
        draw_diagrams,  # the terminal's table needs no charts
    )

    for index, row in enumerate(segments.to_dicts()):
        cohort = result.candidates.filter(pl.col("segment") == row["segment"])
        row["diagrams"] = draw_diagrams(
            cohort["translator", "text", "share"].rows(), row["text"], result.language
        )
        row["left_out"] = cohort.filter(pl.col("share") == 0)["translator", "fault"].rows()
        yield render_page(
            "consensus_sentence.html", row=row, open=index < expanded_count, language=result.language
        )
