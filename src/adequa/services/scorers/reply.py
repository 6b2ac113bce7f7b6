"""Parses and validates a judge's reply."""

import json
import re
import statistics
import unicodedata
from collections.abc import Sequence
from typing import Any, TypedDict

from adequa.services.engines.openai import strip_reasoning
from adequa.services.scorers.prompt import MAX_ERRORS
from adequa.services.scorers.scorer import Question, ScoredCriterion
from adequa.stats import mqm

_CODE_FENCE = re.compile(r"```(?:json)?\s*(\{.*\})\s*```", re.DOTALL | re.IGNORECASE)


class InvalidReplyError(Exception):
    """A refused, truncated or malformed reply. The message contains none of the reply's text."""


class Judgment(TypedDict):
    """A validated reply. Spans have offsets in code points, so a judgment contains no text of its item."""

    scores: dict[str, float]
    spans: list[dict[str, Any]] | None


def parse_judgment(question: Question, content: str, translation: str) -> Judgment:
    """Return the judgment in the reply `content`. Raise InvalidReplyError unless it answers `question`."""
    reply = _decode_object(content)
    scores = {criterion.name: _parse_score(criterion, reply.get("scores")) for criterion in question.criteria}
    if not question.severities:
        return Judgment(scores=scores, spans=None)
    errors = reply.get("errors")
    if not isinstance(errors, list) or len(errors) > MAX_ERRORS:
        raise InvalidReplyError(f"`errors` is not a list of at most {MAX_ERRORS} errors")
    spans: list[dict[str, Any]] = []
    for error in errors:
        span = _parse_span(question, error, translation)
        # Omissions have no offsets, so equal ones may be different errors.
        if span["start"] is None or span not in spans:
            spans.append(span)
    spans.sort(key=lambda span: (span["start"] is None, span["start"], span["end"]))
    return Judgment(scores=scores, spans=spans)


def compute_score(question: Question, judgment: Judgment) -> float:
    """Return the mean of the criteria on the first one's scale, or else minus the spans' MQM penalty."""
    if not question.criteria:
        return 0.0 - mqm.compute_penalty(judgment["spans"] or (), question.weights)
    first = question.criteria[0]
    return statistics.fmean(
        first.low
        + (judgment["scores"][each.name] - each.low) * (first.high - first.low) / (each.high - each.low)
        for each in question.criteria
    )


def _decode_object(content: str) -> dict[str, Any]:
    """Return the JSON object that is the whole of `content`, apart from reasoning and a code fence.

    An object within prose is rejected, since the model may be quoting it from the translation.
    """
    for text in (content.strip(), strip_reasoning(content)):
        fenced = _CODE_FENCE.fullmatch(text)
        try:
            reply = json.loads(fenced[1] if fenced else text)
        except (ValueError, RecursionError):
            continue
        if isinstance(reply, dict):
            return reply
    raise InvalidReplyError("the reply is not one JSON object")


def _parse_score(criterion: ScoredCriterion, scores: object) -> float:
    score = scores.get(criterion.name) if isinstance(scores, dict) else None
    if (
        isinstance(score, bool)
        or not isinstance(score, int | float)
        or not criterion.low <= score <= criterion.high
    ):
        raise InvalidReplyError(
            f"`scores.{criterion.name}` is not a number from {criterion.low:g} to {criterion.high:g}"
        )
    return float(score)


def _parse_span(question: Question, error: object, translation: str) -> dict[str, Any]:
    if not isinstance(error, dict) or not isinstance(error.get("quote"), str):
        raise InvalidReplyError("an error has no `quote`")
    start, end = _find_quote(translation, error["quote"], error.get("occurrence"))
    return {
        "start": start,
        "end": end,
        "severity": _parse_label(error, "severity", question.severities),
        "category": _parse_label(error, "category", question.categories) if question.categories else None,
    }


def _parse_label(error: dict[str, Any], key: str, labels: Sequence[str]) -> str:
    for label in labels:
        if label.lower() == str(error.get(key)).strip().lower():
            return label
    raise InvalidReplyError(f"an error's `{key}` is not one of those listed")


def _find_quote(translation: str, quote: str, occurrence: object) -> tuple[int, int] | tuple[None, None]:
    """Return the offsets of `quote` in `translation`, or nulls for the empty quote of an omission.

    The kind of whitespace and the Unicode normalization form may differ. Whole words are preferred to parts
    of words. If `occurrence`, which counts from 1, is out of range, the first match is returned.
    """
    if not quote.strip():
        return None, None
    forms = dict.fromkeys([quote, unicodedata.normalize("NFC", quote), unicodedata.normalize("NFD", quote)])
    pattern = "|".join(r"\s+".join(map(re.escape, form.split())) for form in forms)
    matches = [*re.finditer(rf"(?<!\w)(?:{pattern})(?!\w)", translation)]
    if not matches or (type(occurrence) is int and occurrence > len(matches)):
        all_matches = [*re.finditer(pattern, translation)]
        matches = all_matches if not matches or occurrence in range(len(all_matches) + 1) else matches
    if not matches:
        raise InvalidReplyError("an error's `quote` does not occur in `translation`")
    return matches[occurrence - 1 if type(occurrence) is int and 0 < occurrence <= len(matches) else 0].span()
