"""Compares two systems segment by segment, with the annotated error spans in their translations."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from adequa.reports.formatting import format_count, make_score_formatter
from adequa.stats.analysis import CriterionResult
from adequa.stats.contrast import SIDES, Contrast, contrast_systems

# The number of top systems compared with the next in rank, and the segments shown per direction.
MAX_COMPARED_SYSTEMS, BRIEF_SEGMENT_COUNT = 6, 3
DETAILED_SEGMENT_COUNT = 15
MAX_CHARACTERS = 800
_SEVERITY_ORDER = {"neutral": 0, "minor": 1, "major": 2, "critical": 3}


@dataclass(frozen=True)
class TextRun:
    """A substring with the highest severity of the error spans that cover it, or "" if none does.

    The severities are neutral, minor, major and critical.
    """

    text: str
    severity: str = ""


@dataclass(frozen=True)
class SystemOutput:
    """One system's translation of a segment. `errors` includes those without a position in the text."""

    system: str
    score: str
    is_higher_scoring: bool
    text_runs: list[TextRun]
    errors: list[str]


@dataclass(frozen=True)
class Difference:
    segment: str
    gap: str
    source: list[TextRun]
    system_outputs: list[SystemOutput]


@dataclass(frozen=True)
class Differences:
    title: str
    summary: str
    segments: list[Difference]


def build_differences(
    result: CriterionResult, first: str, second: str, max_segments: int = DETAILED_SEGMENT_COUNT
) -> Differences:
    """Return the segments on which systems `first` and `second` differ most in score.

    There are up to `max_segments` in favour of each system. The result is the input of the template macro
    `render_differences`.
    """
    comparison, format_score = (
        contrast_systems(result, first, second, most=max_segments),
        make_score_formatter(result.scale),
    )
    segments = []
    for row in comparison.segments.iter_rows(named=True):
        system_outputs, source_spans = [], []
        for side, system, sign in zip(SIDES, (first, second), (1, -1), strict=True):
            spans = row[f"{side}_spans"] or []
            source_spans += [span for span in spans if span["side"] == "source"]
            text_runs = split_at_spans(
                row[f"{side}_text"], [span for span in spans if span["side"] != "source"]
            )
            system_outputs.append(
                SystemOutput(
                    system,
                    format_score(row[f"{side}_score"]),
                    sign * row["gap"] > 0,
                    text_runs,
                    _label_errors(spans),
                )
            )
        label = f"Segment {row['segment']}" + (f" · {row['document']}" if row["document"] else "")
        segments.append(
            Difference(
                label,
                format_score(abs(row["gap"])),
                split_at_spans(row["source"], source_spans),
                system_outputs,
            )
        )
    return Differences(f"{first} and {second}", describe_contrast(comparison), segments)


def select_report_differences(result: CriterionResult) -> list[Differences]:
    """Return the segment comparisons to include in the report.

    These cover the requested pair of systems or, by default, the top systems that are adjacent in rank,
    provided that the translations' texts are available.
    """
    if result.comparison:
        return [build_differences(result, result.comparison.first, result.comparison.second)]
    if "translation" not in result.ratings.items.columns:
        return []
    top_systems = result.systems.drop_nulls("score")["system"].head(MAX_COMPARED_SYSTEMS)
    return [
        comparison
        for pair in pairwise(top_systems)
        if (comparison := build_differences(result, *pair, BRIEF_SEGMENT_COUNT)).segments
    ]


def split_at_spans(text: str | None, spans: Sequence[Mapping[str, Any]]) -> list[TextRun]:
    """Split `text` at every span boundary. Spans may overlap, as those of several raters do."""
    if not text:
        return []
    located_spans = [span for span in spans if span["start"] is not None and span["end"] is not None]
    visible_length = min(len(text), MAX_CHARACTERS)
    boundaries = sorted(
        {
            0,
            visible_length,
            *(min(max(span[end], 0), visible_length) for span in located_spans for end in ("start", "end")),
        }
    )
    text_runs: list[TextRun] = []
    for start, end in pairwise(boundaries):
        covering_severities = [
            str(span["severity"]).lower() for span in located_spans if span["start"] <= start < span["end"]
        ]
        severities = [name if name in _SEVERITY_ORDER else "minor" for name in covering_severities]
        severity = max(severities, key=_SEVERITY_ORDER.__getitem__, default="")
        previous_text = text_runs.pop().text if text_runs and text_runs[-1].severity == severity else ""
        text_runs.append(TextRun(previous_text + text[start:end], severity))
    return text_runs if visible_length == len(text) else [*text_runs, TextRun("…")]


def _label_errors(spans: Sequence[Mapping[str, Any]]) -> list[str]:
    names = [
        " ".join(filter(None, [span["severity"], span["category"] or "error"]))
        + (" (not marked in the text)" if span["start"] is None else "")
        for span in spans
    ]
    return [
        f"{name} ×{names.count(name)}" if names.count(name) > 1 else name for name in dict.fromkeys(names)
    ]


def describe_contrast(comparison: Contrast) -> str:
    total = comparison.first_ahead + comparison.second_ahead + comparison.level
    if not total:
        return f"No segment has a score for both {comparison.first} and {comparison.second}."
    return (
        f"Of {format_count(total, 'segment')}, {comparison.first} scores higher on "
        f"{comparison.first_ahead:,} and {comparison.second} on {comparison.second_ahead:,}"
        + (f"; {comparison.level:,} tie." if comparison.level else ".")
    )
