"""Validation of a rater's answer for one translation, and computation of its derived scores."""

import json
from typing import Any

from adequa.errors import InputError
from adequa.limits import MAX_TEXT_CHARS
from adequa.stats import mqm
from adequa.studies.kinds.rating.premarks import count_premark_edits
from adequa.studies.kinds.rating.spans import validate_spans
from adequa.studies.kinds.rating.spec import RatingSpec
from adequa.studies.participants.comments import MAX_COMMENT_CHARS
from adequa.studies.spec import sanitize_text

_ANSWER_KEY_BY_MEASURE = {"rank": "rank", "edit_rate": "edit"}


def validate_answer(spec: RatingSpec, content: dict[str, Any], value: dict[str, Any]) -> dict[str, Any]:
    """Validate `value` against `spec` and return the answer to store. Raises InputError.

    The result has `scores` for every criterion, and the extra columns of the answer's rows.
    """
    keys = {
        "scores" if spec.scored_criteria else None,
        "spans" if spec.severities else None,
        _ANSWER_KEY_BY_MEASURE.get(spec.measure or ""),
    }
    expected_keys = sorted(filter(None, keys))
    optional_keys = {"comment" if spec.comments else None, "correction" if spec.corrections else None}
    if sorted(value.keys() - optional_keys) != expected_keys:
        raise InputError(f"An answer in this study consists of: {', '.join(expected_keys)}.")
    scores = _validate_scores(spec, value["scores"]) if spec.scored_criteria else {}
    validated_answer: dict[str, Any] = {
        name: content[name] for name in ("type", "screen", "link") if name in content
    }
    if validated_answer.get("type") == "BAD_REF":
        validated_answer["shown"] = content["translation"]
    if spec.comments:
        validated_answer["comment"] = _validate_comment(value.get("comment", ""))
    if correction := _validate_correction(value.get("correction", ""), content["translation"]):
        validated_answer["correction"] = correction
    if spec.severities:
        spans = validate_spans(spec, content, value["spans"])
        validated_answer |= count_premark_edits(content, spans)
        if spec.all_weights != mqm.WEIGHTS:
            spans = [span | {"weight": mqm.compute_penalty([span], spec.all_weights)} for span in spans]
        validated_answer["spans"] = json.dumps(spans, ensure_ascii=False)
        if spec.measure == "mqm":
            scores["mqm"] = 0 - mqm.compute_penalty(spans, spec.all_weights)
    if spec.measure == "rank":
        if type(value["rank"]) is not int or not 1 <= value["rank"] <= content["of"]:
            raise InputError(f"A rank on this screen is a whole number from 1 to {content['of']}.")
        scores["rank"] = -float(value["rank"])
    if spec.measure == "edit_rate":
        from adequa.text.edits import compute_edit_rate

        validated_answer["edit"] = _validate_edit(value["edit"])
        scores["edit_rate"] = 0 - round(
            compute_edit_rate(content["translation"], validated_answer["edit"]), 6
        )
    return validated_answer | {"scores": scores}


def _validate_scores(spec: RatingSpec, scores: object) -> dict[str, float]:
    if not isinstance(scores, dict) or scores.keys() != {
        criterion.name for criterion in spec.scored_criteria
    }:
        raise InputError(
            f"An answer needs one score for each of: {', '.join(c.name for c in spec.scored_criteria)}."
        )
    for criterion in spec.scored_criteria:
        score = scores[criterion.name]
        if type(score) not in (int, float) or not criterion.is_valid_score(score):
            scale = f"{criterion.low:g} to {criterion.high:g} in steps of {criterion.step:g}"
            raise InputError(f"The score for {criterion.name} must be from {scale}.")
    return {name: float(score) for name, score in scores.items()}


def _validate_comment(text: object) -> str:
    if not isinstance(text, str) or len(text) > MAX_COMMENT_CHARS:
        raise InputError(f"A comment is a text of at most {MAX_COMMENT_CHARS:,} characters.")
    return sanitize_text(text).strip()


def _validate_correction(text: object, translation: str) -> str | None:
    """Return the corrected `text`, or None if it is blank or equals `translation`."""
    if not isinstance(text, str) or len(text) > MAX_TEXT_CHARS:
        raise InputError(f"A correction is a text of at most {MAX_TEXT_CHARS:,} characters.")
    return sanitize_text(text) if text.strip() and text != translation else None


def _validate_edit(text: object) -> str:
    if not isinstance(text, str) or not text.strip() or len(text) > MAX_TEXT_CHARS:
        raise InputError(f"An edited translation has 1 to {MAX_TEXT_CHARS:,} characters.")
    return sanitize_text(text)
