"""Terminal output of a chat study's results."""

from adequa.cli.output import print_findings, print_line, show_table, show_warnings
from adequa.reports.chat.report import build_sections
from adequa.reports.chat.reporter import ChatResults
from adequa.reports.chat.summary import summarize_chat
from adequa.reports.tables import Table

# The number of columns with confidence intervals that fit in 80 characters.
_MAX_MEASURE_COLUMNS = 3


def print_results(results: ChatResults) -> None:
    show_warnings(results.analysis.warnings)
    print_findings(summarize_chat(results.analysis))
    for section in build_sections(results.analysis, charts=False).values():
        print_line()
        print_line(section.title, "bold")
        show_table(_fit_table_to_terminal(section.table))
    print_line()
    print_line(results.analysis.signature, "dim")


def _fit_table_to_terminal(table: Table) -> Table:
    """Transpose a table with many measures, dropping their intervals if it also has many rows."""
    if not all(table.numeric[1:]) or len(table.columns) <= 2 + _MAX_MEASURE_COLUMNS:
        return table
    rows = table.rows
    if len(rows) > _MAX_MEASURE_COLUMNS:
        rows = [[name, *(cell.partition(" (")[0] for cell in cells)] for name, *cells in rows]
    header, *transposed_rows = map(list, zip(table.columns, *rows, strict=True))
    return Table(header, [False] + [True] * len(rows), transposed_rows, table.note)
