"""Terminal output of a rating study's results."""

from adequa.cli.rating import show_analysis
from adequa.reports.rating.reporter import RatingResults


def print_results(results: RatingResults) -> None:
    show_analysis(results.analysis)
