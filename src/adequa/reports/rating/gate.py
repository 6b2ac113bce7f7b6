"""The result of a release gate, and its rendering as sentences, a table and Markdown.

The renderers need only the result, and import no statistics, so a client can print one that a server sent.
"""

import re
from dataclasses import dataclass
from typing import Literal

from adequa.reports.formatting import escape_control_characters, format_count, truncate_middle
from adequa.reports.tables import Table, describe_truncation

_MAX_TEXT_LENGTH = 300
_COLUMNS = ["Segment", "Source", "Baseline", "Candidate", "Change"]


@dataclass(frozen=True)
class WorseSegment:
    segment: str
    source: str | None
    baseline_text: str | None
    candidate_text: str | None
    baseline_score: float
    candidate_score: float


@dataclass(frozen=True)
class GateResult:
    """The test of a candidate against a baseline less `margin`. The fields are the keys of `--json`.

    `gap` is the candidate's score minus the baseline's, with the repeated 95% interval `low` to `high`.
    `more_ratings` and `cost` estimate what a decision still takes if the gap stays as it is, and are None if
    that cannot be estimated. `planned_ratings` and `planned_cost` are the most that the study will still
    collect. Costs are None without a reward. `worse_segments` has the largest drops of `worse_count`.
    """

    study: str
    baseline: str
    candidate: str
    criterion: str
    verdict: Literal["pass", "fail", "undecided"]
    has_ended: bool
    exit_code: int
    margin: float
    gap: float | None
    low: float
    high: float
    segment_count: int
    changed_count: int
    more_ratings: int | None
    cost: float | None
    planned_ratings: int
    planned_cost: float | None
    currency: str
    worse_count: int
    worse_segments: list[WorseSegment]
    simulated: bool
    warnings: list[str]


def describe_gate(result: GateResult, *, is_markdown: bool = False) -> list[str]:
    """Return the verdict, the gap and the remaining cost as sentences."""
    baseline, candidate, criterion = (
        _format_code_span(name) if is_markdown else name
        for name in (result.baseline, result.candidate, result.criterion)
    )
    threshold = baseline + f" less the margin of {result.margin:g}" * bool(result.margin)
    status = "Ended undecided" if result.has_ended else "Undecided so far"
    verdicts = {
        "pass": f"Pass: {candidate} is significantly better than {threshold}.",
        "fail": f"Fail: {candidate} is significantly worse than {threshold}.",
        "undecided": f"{status}: {candidate} is neither significantly better nor worse than {threshold}.",
    }
    sentences = [verdicts[result.verdict]]
    if result.gap is not None:
        interval = f"{result.low:+z.2f} to {result.high:+z.2f}"
        sentences.append(f"The gap in {criterion} is {result.gap:+z.2f} (95% interval {interval}).")
    sentences.append(f"The outputs differ in {result.changed_count:,} of {result.segment_count:,} segments.")

    def format_amount(count: int, cost: float | None) -> str:
        return format_count(count, "more rating") + (f" ({cost:,.2f} {result.currency})" if cost else "")

    if result.more_ratings:
        amount = format_amount(result.more_ratings, result.cost)
        sentences.append(f"If the gap stays as it is, a decision takes about {amount}.")
    elif result.verdict == "undecided" and result.gap is not None and result.changed_count:
        sentences.append("The ratings so far do not show how many more a decision would take.")
    if result.verdict == "undecided" and result.planned_ratings:
        amount = format_amount(result.planned_ratings, result.planned_cost)
        sentences.append(f"The study plans up to about {amount}.")
    if result.simulated:
        sentences.append("These ratings are simulated. They say nothing about real translations.")
    return sentences


def build_worse_segments_table(result: GateResult) -> Table:
    rows = [
        [
            *(
                truncate_middle(text or "", _MAX_TEXT_LENGTH)
                for text in (each.segment, each.source, each.baseline_text, each.candidate_text)
            ),
            f"{each.candidate_score - each.baseline_score:+.2f}",
        ]
        for each in result.worse_segments
    ]
    note = describe_truncation(len(rows), result.worse_count, "largest drops")
    return Table(_COLUMNS, [name == "Change" for name in _COLUMNS], rows, note)


def render_markdown(result: GateResult) -> str:
    """Return `result` as GitHub Flavored Markdown, with all users' text in code spans."""
    verdict, *details = describe_gate(result, is_markdown=True)
    blocks = [f"### {verdict}", " ".join(details), *(f"Warning: {each}" for each in result.warnings)]
    if (table := build_worse_segments_table(result)).rows:
        # In a table, a pipe ends the cell even inside a code span, unless it is escaped.
        rows = [[_format_code_span(cell).replace("|", r"\|") for cell in row] for row in table.rows]
        lines = (f"| {' | '.join(row)} |" for row in (_COLUMNS, ["---"] * 4 + ["--:"], *rows))
        blocks += ["#### Segments that got worse", "\n".join(lines), table.note]
    return "\n\n".join(filter(None, blocks)) + "\n"


def _format_code_span(text: str) -> str:
    """Return `text` as a code span, in which markup, HTML, links and mentions have no effect."""
    if not (text := escape_control_characters(" ".join(text.split()))):
        return ""
    fence = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    padding = " " * ("`" in text or text.endswith("\\"))
    return f"{fence}{padding}{text}{padding}{fence}"
