"""The workbook of a localisation review: its scorecards and every error, without the reviewers' names."""

from dataclasses import replace

import polars as pl

from adequa.errors import InputError
from adequa.formats.tables.writer import serialize_workbook
from adequa.reports.formatting import join_names
from adequa.reports.rating.review_errors import count_review_errors, list_review_errors
from adequa.reports.rating.scorecard import summarize_scorecards
from adequa.stats.analysis import Analysis

_SCORECARD_TITLES = {
    "system": "System",
    "file": "File",
    "verdict": "Verdict",
    "score": "Score",
    "low": "95% interval, from",
    "high": "95% interval, to",
    "word_count": "Source words",
    "reviewed_word_count": "Reviewed words",
    "penalty": "Penalty points found",
    "penalty_per_1000_words": "Penalty per 1,000 words",
    "critical_count": "Critical errors",
    "max_unseen_critical": "Unseen critical, at most",
}


def build_scorecard_workbook(analysis: Analysis, title: str, vendor: str | None = None) -> bytes:
    """Return an XLSX file with the verdicts, scorecards, error counts and errors of `analysis`.

    With several language pairs, each table has a column for the pair. With `vendor`, the file contains
    only that system. Raises InputError if `vendor` has no scorecard.
    """
    if vendor is not None and vendor not in (vendors := list_vendors(analysis)):
        hint = f" Choose from: {join_names(vendors)}." if vendors else ""
        raise InputError(f"There is no scorecard for the vendor {vendor!r}.{hint}")
    summary: list[str] = []
    tables: dict[str, list[pl.DataFrame]] = {}
    for key, result in analysis.criteria.items():
        if (cards := result.scorecards) is None:
            continue
        if vendor is not None:
            cards = replace(
                cards, systems=cards.systems.filter(system=vendor), files=cards.files.filter(system=vendor)
            )
            if cards.systems.is_empty():
                continue
        pair = key.removesuffix(result.criterion).rstrip("/")
        summary += [f"{pair}: {each}" if pair else each for each in summarize_scorecards(result, cards)]
        errors = list_review_errors(result, cards)
        sheets = {
            "Scorecard": _build_scorecard_sheet(cards.systems),
            "Files": _build_scorecard_sheet(cards.files),
            "Error counts": count_review_errors(errors, ["System", "File", "Error type"]),
            "Errors": errors,
        }
        for name, frame in sheets.items():
            tables.setdefault(name, []).append(
                frame.select(*[pl.lit(pair).alias("Pair")] * bool(pair), pl.all())
            )
    frames = {name: pl.concat(parts, how="diagonal_relaxed") for name, parts in tables.items()}
    title += " (simulated reviewers)" * analysis.simulated
    return serialize_workbook(
        {"Verdict": pl.DataFrame({title: [*summary, "Score = 100 × (1 − penalty points / source words)."]})}
        | {name: frame for name, frame in frames.items() if frame.height or name == "Errors"}
    )


def list_vendors(analysis: Analysis) -> list[str]:
    """Return the names of the systems that have a scorecard."""
    tables = [result.scorecards.systems for result in analysis.criteria.values() if result.scorecards]
    return sorted({name for table in tables for name in table["system"].drop_nulls()})


def _build_scorecard_sheet(cards: pl.DataFrame) -> pl.DataFrame:
    cards = cards.with_columns(pl.col(pl.Float64).round(2))
    return cards.select(
        pl.col(name).alias(title) for name, title in _SCORECARD_TITLES.items() if name in cards.columns
    )
