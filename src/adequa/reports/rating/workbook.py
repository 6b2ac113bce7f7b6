"""Builds a shareable XLSX workbook of a rating study's results, without rater names."""

import polars as pl

from adequa.formats.tables.writer import serialize_workbook
from adequa.reports.formatting import format_heading
from adequa.reports.rating.recommendation import recommend_for_study
from adequa.reports.rating.scorecard_workbook import build_scorecard_workbook
from adequa.reports.rating.summary import summarize_analysis
from adequa.stats.analysis import Analysis, CriterionResult
from adequa.studies.study import Study


def build_results_workbook(study: Study, analysis: Analysis, vendor: str | None = None) -> bytes:
    """Return an XLSX file with sheets for the summary, system scores, system gaps and item scores.

    Under a pass threshold it is the scorecard's workbook instead, for `vendor` alone if that is given.
    """
    if analysis.ratings.design.pass_rule or vendor is not None:
        return build_scorecard_workbook(analysis, study.name, vendor)
    advice, results = recommend_for_study(study, analysis), analysis.criteria
    summary = [advice.verdict, *advice.reasons] if advice else summarize_analysis(analysis)
    systems = pl.concat(
        result.systems.select(
            pl.lit(format_heading(key)).alias("Judged on"),
            pl.col("system").alias("System"),
            pl.col("score").round(2).alias("Score"),
            pl.col("low").round(2).alias("At least (95% sure)"),
            pl.col("high").round(2).alias("At most (95% sure)"),
            pl.col("n").alias("Ratings"),
        )
        for key, result in results.items()
    )
    items = analysis.ratings.items
    texts = items.select(
        pl.coalesce("segment", "item").alias("ID"),
        *(pl.col(name).alias(name.title()) for name in ("system", "source", "translation")),
    )
    scores = [
        result.items["score"].round(2).alias(f"{format_heading(key)} score")
        for key, result in results.items()
    ]
    rated = (
        texts.with_columns(*scores, next(iter(results.values())).items["n"].alias("Ratings"))
        .with_row_index("index")
        .sort(pl.col("index").min().over("ID"), "index")
        .filter(pl.col("Ratings") > 0)
        .drop("index")
    )
    title = study.name + " (simulated ratings)" * analysis.simulated
    sheets = {"Answer": pl.DataFrame({title: [*summary, *analysis.warnings]})}
    gaps = pl.concat(_build_gaps_sheet(key, result) for key, result in results.items())
    sheets |= {name: frame for name, frame in (("Systems", systems), ("Gaps", gaps)) if frame.height}
    return serialize_workbook(sheets | {"Sentences": rated})


def _build_gaps_sheet(key: str, result: CriterionResult) -> pl.DataFrame:
    return result.system_pairs.select(
        pl.lit(format_heading(key)).alias("Judged on"),
        pl.col("better").alias("Ahead"),
        pl.col("worse").alias("Behind"),
        pl.col("gap").round(2).alias("Gap"),
        pl.col("low").round(2).alias("At least (95% sure)"),
        pl.col("high").round(2).alias("At most (95% sure)"),
        pl.col("p").round_sig_figs(2),
        pl.col("sure").alias("Significant"),
    )
