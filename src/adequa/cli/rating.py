"""Terminal output of a rating analysis."""

from collections.abc import Mapping

from adequa.cli.output import print_findings, print_line, show_table, show_warnings
from adequa.reports import tables
from adequa.reports.charts import MAX_SYSTEMS
from adequa.reports.formatting import format_heading, join_names
from adequa.reports.rating import breakdowns
from adequa.reports.rating.differences import TextRun, build_differences
from adequa.reports.rating.scorecard import build_scorecard_tables
from adequa.reports.rating.summary import summarize_criterion
from adequa.stats.analysis import Analysis, CriterionResult

MAX_ITEMS = 10
MAX_ROWS = 100
MAX_DIFFERENCES = 5


def show_analysis(analysis: Analysis) -> None:
    """Print the warnings, then each criterion's findings, main table and checks."""
    show_warnings(analysis.warnings)
    for index, (key, result) in enumerate(analysis.criteria.items()):
        if index or analysis.warnings:
            print_line()
        if len(analysis.criteria) > 1:
            print_line(format_heading(key), "bold underline")
        print_findings(summarize_criterion(result))
        if not result.items["score"].count():
            continue
        print_line()
        if result.scorecards:
            titled = build_scorecard_tables(result, MAX_ROWS)
        else:
            export_hint = tables.format_export_hint("systems" if result.systems.height > 1 else "items")
            show_table(tables.build_main_table(result, MAX_SYSTEMS, MAX_ITEMS), export_hint)
            print_line()
            titled = breakdowns.build_breakdown_tables(result, analysis.by, MAX_ROWS)
        for title, table in titled.items():
            print_line(title, "bold")
            show_table(table, "For all, add --json to the command.")
            print_line()
        _show_differences(result)
        _show_statistics("Agreement", tables.format_agreement_statistics(result))
        if result.agreement.note and (
            tables.has_item_targets(result) or tables.format_agreement_statistics(result)
        ):
            print_line(result.agreement.note)
        _show_statistics("Gold", tables.format_gold_statistics(result))
        flagged_raters = [
            f"{rater} ({flag})" for rater, flag in result.raters["rater", "flag"].drop_nulls().rows()
        ]
        if flagged_raters:
            print_line(f"Flagged raters: {join_names(flagged_raters, 6)}")
        if test_summary := breakdowns.describe_rater_test(result):
            failed_raters = result.rater_test.filter(passed=False)["rater"].to_list()
            print_line(
                f"Rater test: {test_summary}"
                + (f" Failed: {join_names(failed_raters, 6)}." if failed_raters else "")
            )
    print_line()
    print_line(analysis.signature, "dim")


def _show_differences(result: CriterionResult) -> None:
    def bracket_error_spans(pieces: list[TextRun]) -> str:
        return "".join(f"[{piece.text}]" if piece.severity else piece.text for piece in pieces)

    if result.comparison is None:
        return
    comparison = build_differences(result, result.comparison.first, result.comparison.second, MAX_DIFFERENCES)
    print_line(f"Where {comparison.title} differ most", "bold")
    print_line(comparison.summary)
    for segment in comparison.segments:
        print_line()
        print_line(f"{segment.segment}  {bracket_error_spans(segment.source)}".rstrip(), "dim")
        for side in segment.system_outputs:
            errors = f"  ({'; '.join(side.errors)})" if side.errors else ""
            print_line(
                f"  {side.system} {side.score}  {bracket_error_spans(side.text_runs)}".rstrip() + errors
            )
    print_line()


def _show_statistics(title: str, statistics: Mapping[str, str]) -> None:
    if statistics:
        print_line(f"{title}: " + " | ".join(f"{name} {value}" for name, value in statistics.items()))
