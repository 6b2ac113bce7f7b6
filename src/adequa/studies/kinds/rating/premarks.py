"""Compares a rater's error spans with those that a judge pre-marked."""

from typing import Any

from adequa.studies.kinds.rating.spans import Span


def count_premark_edits(content: dict[str, Any], spans: list[Span]) -> dict[str, str | int]:
    """Return the judge's name, and how many of its spans the rater kept, changed and removed, and added.

    A span is changed if the rater has another that overlaps it. The result is empty without pre-marks.
    """
    if "premarked_by" not in content:
        return {}
    unmatched, unkept = list(spans), []
    for premark in content["spans"]:
        if (match := next((span for span in unmatched if _get_key(span) == _get_key(premark)), None)) is None:
            unkept.append(premark)
        else:
            unmatched.remove(match)
    changed_count = 0
    for premark in unkept:
        if (match := next((span for span in unmatched if _is_overlapping(span, premark)), None)) is not None:
            unmatched.remove(match)
            changed_count += 1
    return {
        "premarked_by": content["premarked_by"],
        "premarks_kept": len(content["spans"]) - len(unkept),
        "premarks_changed": changed_count,
        "premarks_removed": len(unkept) - changed_count,
        "spans_added": len(unmatched),
    }


def _get_key(span: Span) -> tuple[object, ...]:
    return tuple(map(span.get, ("start", "end", "severity", "category", "side")))


def _is_overlapping(first: Span, second: Span) -> bool:
    if first.get("side") != second.get("side"):
        return False
    if first["start"] is None or second["start"] is None:
        return first["start"] is second["start"]
    return bool(first["start"] < second["end"] and second["start"] < first["end"])
