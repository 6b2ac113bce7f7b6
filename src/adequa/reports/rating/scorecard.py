"""Scorecards as sentences and tables."""

from typing import Any

import polars as pl

from adequa.reports.formatting import MISSING, format_count, format_decimal, join_names
from adequa.reports.rating.review_errors import count_review_errors, list_review_errors
from adequa.reports.tables import Table, format_table
from adequa.stats.analysis import CriterionResult
from adequa.stats.scorecard import Scorecards

UNNAMED_SYSTEM = "The translation"
_VERDICT_PHRASES = {
    "pass": ("passes", "pass"),
    "fail": ("fails", "fail"),
    "undecided": ("is undecided", "are undecided"),
}
_MAX_DESCRIBED_SYSTEMS = 4


def summarize_scorecards(result: CriterionResult, cards: Scorecards) -> list[str]:
    """Return the verdicts in one sentence, then the reason for each and the limits of a sampled pass."""
    systems = cards.systems.with_columns(pl.col("system").fill_null(UNNAMED_SYSTEM))
    clauses = [
        f"{join_names(names)} {phrases[len(names) > 1]}"
        for verdict, phrases in _VERDICT_PHRASES.items()
        if (names := systems.filter(verdict=verdict)["system"].to_list())
    ]
    sentences = [f"{'; '.join(clauses)}.", f"The pass threshold is {cards.rule.threshold:g}."]
    if systems.height <= _MAX_DESCRIBED_SYSTEMS:
        sentences += [
            _describe_scorecard(card, cards.rule.critical_fails) for card in systems.rows(named=True)
        ]
    if unseen_count := systems.filter(verdict="pass")["max_unseen_critical"].to_numpy().max(initial=0):
        unit = "unreviewed document" if result.ratings.design.samples_documents else "unreviewed unit"
        sentences.append(
            f"A pass from a sample covers the score only: up to {format_count(unseen_count, unit)} "
            "could still contain a critical error (95% bound). Only a full review rules that out."
        )
    return sentences


def build_scorecard_tables(result: CriterionResult, max_rows: int) -> dict[str, Table]:
    """Return the scorecards and the error counts, keyed by title. It is empty without a pass threshold."""
    if (cards := result.scorecards) is None:
        return {}
    frames = {"Scorecard": cards.systems, "Scorecard by file": cards.files}
    tables = {title: _format_scorecards(frame, max_rows) for title, frame in frames.items() if frame.height}
    errors = list_review_errors(result, cards)
    keys = [name for name in ("System", "Error type") if errors[name].count()] or ["Error type"]
    if (counts := count_review_errors(errors, keys)).height:
        tables["Errors by type and severity"] = format_table(counts, max_rows)
    return tables


def _describe_scorecard(card: dict[str, Any], critical_fails: bool) -> str:
    if card["score"] is None:
        return f"{card['system']} has no reviewed words yet."
    text = f"{card['system']} scores {format_decimal(card['score'])}"
    words = format_count(card["word_count"], "word")
    if card["reviewed_word_count"] < card["word_count"]:
        text += f" (95% interval {_format_interval(card)}) after {card['reviewed_word_count']:,} of {words}"
    else:
        text += f" on {words}"
    if card["critical_count"]:
        text += f", with {format_count(card['critical_count'], 'critical error')}"
        text += ", which fails it whatever its score" * critical_fails
    return f"{text}."


def _format_interval(card: dict[str, Any]) -> str:
    if card["high"] is None or card["low"] == card["high"]:
        return MISSING
    high = format_decimal(card["high"])
    is_unbounded = card["low"] is None or card["low"] < 0
    return f"up to {high}" if is_unbounded else f"{format_decimal(card['low'])} to {high}"


def _format_scorecards(cards: pl.DataFrame, max_rows: int) -> Table:
    is_sampled = (cards["reviewed_word_count"] < cards["word_count"]).any()
    columns = {
        "System": pl.col("system") if cards["system"].count() else None,
        "File": pl.col("file") if "file" in cards.columns else None,
        "Verdict": pl.col("verdict"),
        "Score": pl.col("score"),
        "95% interval": pl.struct("low", "high") if is_sampled else None,
        "Words": pl.col("word_count"),
        "Reviewed": pl.col("reviewed_word_count") if is_sampled else None,
        "Penalty per 1,000 words": pl.col("penalty_per_1000_words"),
        "Critical errors": pl.col("critical_count"),
        "Unseen critical, at most": pl.col("max_unseen_critical") if is_sampled else None,
    }
    frame = cards.select(column.alias(title) for title, column in columns.items() if column is not None)
    return format_table(frame, max_rows, {"95% interval": _format_interval})
