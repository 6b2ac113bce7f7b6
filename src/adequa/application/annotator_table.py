"""Formats the list of annotators as the table that the terminal and the browser show."""

from collections.abc import Sequence

from adequa.application.annotators import AnnotatorSummary
from adequa.reports.formatting import join_names
from adequa.reports.tables import Table
from adequa.stats.rater_performance import measure_rater_quality
from adequa.stats.ratings import Ratings

_COLUMNS = ["Annotator", "Status", "Limited to", "Quota", "Done", "Active time", "Words per hour"]
_NOTE = (
    "Agreement is the correlation with the other raters' mean score, with the number of shared translations "
    "in brackets. Words are source words, counted for each translation."
)


def build_annotator_table(annotators: Sequence[AnnotatorSummary]) -> Table:
    columns = [*_COLUMNS, "Checks passed", "Agreement"]
    rows = [
        [
            f"{each.name} ({each.rater})" if each.name else each.rater,
            each.status.replace("_", " ").capitalize(),
            join_names(limits, 3) if (limits := [*each.domains, *each.documents]) else "",
            "" if each.quota is None else f"{each.quota:,}",
            f"{each.done:,}" + ("" if each.assigned is None else f" of {each.assigned:,}"),
            _format_duration(each.active_seconds) if each.active_seconds else "",
            "" if each.words_per_hour is None else f"{each.words_per_hour:,.0f}",
            f"{each.checks_passed:,} of {each.checks:,}" if each.checks else "",
            "" if each.agreement is None else f"{each.agreement:.2f} ({each.shared_ratings:,})",
        ]
        for each in annotators
    ]
    return Table(columns, [index > 2 for index in range(len(columns))], rows, _NOTE)


def describe_rater_quality(ratings: Ratings) -> dict[str, list[str]]:
    """Return phrases about each rater's checks and agreement, for the dashboard's list of participants."""
    return {
        row["rater"]: [f"{row['checks_passed']:,} of {row['checks']:,} checks passed"] * bool(row["checks"])
        + ([] if row["agreement"] is None else [f"agreement {row['agreement']:.2f}"])
        for row in measure_rater_quality(ratings).iter_rows(named=True)
    }


def _format_duration(seconds: float) -> str:
    hours, minutes = divmod(round(seconds / 60), 60)
    return f"{hours:,} h {minutes:02} min" if hours else f"{minutes} min" if minutes else f"{seconds:.0f} s"
