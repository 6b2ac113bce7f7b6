"""Exports a rating analysis as tables: Markdown or LaTeX for papers, and CSV or XLSX for processing."""

from dataclasses import replace
from pathlib import PurePath

import polars as pl

from adequa.errors import InputError, Message, Setting
from adequa.formats.tables.writer import SUFFIXES, serialize_table
from adequa.reports.formatting import format_heading
from adequa.reports.paper_tables import PAPER_SUFFIXES, serialize_paper_tables
from adequa.reports.rating.breakdowns import build_breakdown_tables, build_groups_grid, build_rater_test_table
from adequa.reports.rating.gaps import GAPS_TITLE, build_pairs_table, describe_test
from adequa.reports.rating.method_paragraph import build_method_paragraph
from adequa.reports.rating.scorecard import build_scorecard_tables
from adequa.reports.rating.scorecard_workbook import build_scorecard_workbook
from adequa.reports.tables import Table, build_items_table, build_raters_table, build_systems_table
from adequa.stats.analysis import Analysis, CriterionResult
from adequa.stats.methods import RELATIVE_METHODS, WMT_METHODS

TABLE_SUFFIXES = (*PAPER_SUFFIXES, *SUFFIXES)
TABLES = ("systems", "pairs", "items", "raters", "rater_test", "groups", "errors", "effort", "metrics")
MAX_ROWS = 10_000
# Every pair of ten systems, which fills a printed page.
_MAX_PAGE_PAIRS = 45

_SCORE_CAPTIONS = {
    "model": "Scores corrected for raters",
    "wmt": "Mean z-scores and raw scores",
    "wmt24": "Means of the domains' mean scores",
    "mqm": "MQM scores (minus the penalty per segment)",
    "pairwise": "Expected share of comparisons won",
}


def serialize_analysis_tables(
    analysis: Analysis, name: PurePath, table: str | None = None, vendor: str | None = None
) -> bytes:
    """Return tables of `analysis` as file contents, in the format that the suffix of `name` selects.

    `table` is one of TABLES. If it is None, Markdown and LaTeX get every summary table, and data formats get
    the main table. `vendor` restricts a scorecard's workbook to one system. Raises InputError if the suffix
    is unknown, `table` is empty, or `vendor` is given for another output.
    """
    suffix = name.suffix.lower()
    if suffix not in TABLE_SUFFIXES:
        raise InputError(f"The name of a file of tables must end in one of: {', '.join(TABLE_SUFFIXES)}.")
    if table is not None and concatenate_criterion_tables(analysis, table).is_empty():
        raise InputError(
            f"This result has no {table} table."
            + (
                Message(" Name a column ", Setting("by", preposition="with"), ".")
                if table == "groups"
                else ""
            )
        )
    if table is None and suffix == ".xlsx" and analysis.ratings.design.pass_rule:
        return build_scorecard_workbook(analysis, name.stem, vendor)
    if vendor is not None:
        raise InputError(
            Message(
                Setting("vendor"),
                " needs a pass threshold and an .xlsx file, without ",
                Setting("table"),
                ".",
            )
        )
    if suffix not in PAPER_SUFFIXES:
        return serialize_table(concatenate_criterion_tables(analysis, table), suffix)
    tables = {
        f"{format_heading(key)}: {title}" if len(analysis.criteria) > 1 else title: paper_table
        for key, result in analysis.criteria.items()
        for title, paper_table in _build_paper_tables(result, analysis.by, table).items()
    }
    if analysis.simulated:
        tables = {f"{title} (simulated ratings)": paper_table for title, paper_table in tables.items()}
    footnotes = [
        *(f"Warning: {warning}" for warning in analysis.warnings),
        f"Signature: {analysis.signature}",
    ]
    return serialize_paper_tables(name, tables, footnotes, build_method_paragraph(analysis))


def concatenate_criterion_tables(analysis: Analysis, table: str | None) -> pl.DataFrame:
    """Return the rows of `table` for all criteria in one frame. None selects the main table.

    Raises InputError if `table` is not in TABLES.
    """
    if table is not None and table not in TABLES:
        raise InputError(f"There is no table {table!r}. Choose one of: {', '.join(TABLES)}.")
    has_systems = any(result.systems.height for result in analysis.criteria.values())
    table = table or ("groups" if analysis.by else "systems" if has_systems else "items")
    pair_by_key = {key: name for name, keys in analysis.pairs.items() for key in keys}
    frames: list[pl.DataFrame] = [
        getattr(result, "system_pairs" if table == "pairs" else table).select(
            *([pl.lit(pair_by_key[key]).alias("pair")] if pair_by_key else []),
            pl.lit(result.criterion).alias("criterion"),
            pl.all(),
            *([pl.lit(True).alias("simulated")] if analysis.simulated else []),
        )
        for key, result in analysis.criteria.items()
    ]
    return pl.concat(frames, how="diagonal_relaxed")


def _build_paper_tables(result: CriterionResult, by: str | None, table: str | None) -> dict[str, Table]:
    caption = _SCORE_CAPTIONS.get(result.method, f"Scores by the {result.method}")
    if result.method not in (*RELATIVE_METHODS, "mqm"):
        caption += f" ({result.scale.low:g} to {result.scale.high:g})"
    caption += ", with 95% intervals"
    tables: dict[str, Table | None] = {**build_scorecard_tables(result, MAX_ROWS)} if table is None else {}
    if table in (None, "systems") and result.systems.height:
        systems = build_systems_table(result, MAX_ROWS)
        tables[f"{caption}; higher is better"] = replace(
            systems, note=f"{_describe_systems_table(systems, result)} {systems.note}".strip()
        )
    elif table in (None, "items"):
        tables[caption] = build_items_table(result, MAX_ROWS, texts=False)
    if table == "raters":
        tables["Raters"] = build_raters_table(result, MAX_ROWS)
    if table == "rater_test":
        tables["Rater test"] = build_rater_test_table(result, MAX_ROWS)
    tables |= build_breakdown_tables(result, by, MAX_ROWS, only=table)
    if tables.pop(GAPS_TITLE, None) and (
        pairs := build_pairs_table(result, MAX_ROWS if table else _MAX_PAGE_PAIRS)
    ):
        # Last, so that the LaTeX labels of the other tables do not depend on it.
        tables[GAPS_TITLE] = replace(pairs, note=f"{describe_test(result)} {pairs.note}".strip())
    if by and table is None and (grid := build_groups_grid(result, by, MAX_ROWS)):
        tables[f"By {by}"] = grid  # fits a page, unlike the full table
    return {title: paper_table for title, paper_table in tables.items() if paper_table}


def _describe_systems_table(systems: Table, result: CriterionResult) -> str:
    """Return the caption note that explains the clusters and ranks of `systems`."""
    if result.systems["score"].count() < 2:
        return ""
    if result.method in WMT_METHODS:
        return f"Clusters follow WMT's {'rank-sum' if result.method == 'wmt' else 'signed-rank'} tests."
    ranks = " Rank gives the places that a system could hold." * ("Rank" in systems.columns)
    if result.systems["cluster"].drop_nulls().n_unique() < 2:
        return f"All systems share one cluster.{ranks}"
    return (
        "Each system is significantly ahead of all in lower clusters; gaps are tested directly, "
        f"so intervals may overlap.{ranks}"
    )
