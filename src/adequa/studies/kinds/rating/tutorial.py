"""The tutorial's participant API. Answers are graded here, so that expected answers stay on the server."""

import json
from collections.abc import Sequence
from typing import Any

from adequa.errors import InputError, NotFoundError
from adequa.studies.kinds.rating import answers, screens
from adequa.studies.kinds.rating.lessons import Lesson
from adequa.studies.kinds.rating.spec import RatingSpec
from adequa.studies.participants.submissions import Answer
from adequa.studies.study import Study


def get_lesson_content(study: Study, number: int) -> dict[str, Any]:
    spec, lesson = _get_lesson(study, number)
    items = [
        {"id": id_, **screens.get_visible_content(spec, content)}
        for id_, content in _build_contents(spec, lesson).items()
    ]
    return {"hint": lesson.hint, "items": items}


def grade_lesson(study: Study, number: int, submitted: Sequence[Answer]) -> dict[str, Any]:
    """Return the lesson's `feedback`, and under `misses` the expectations that `submitted` fails.

    Nothing is stored. Raises InputError for an invalid answer and NotFoundError for an unknown lesson.
    """
    spec, lesson = _get_lesson(study, number)
    contents, values = _build_contents(spec, lesson), {answer.id: answer.value for answer in submitted}
    if values.keys() != contents.keys():
        raise InputError("A lesson needs one answer for each of its translations.")
    validated = [answers.validate_answer(spec, content, values[id_]) for id_, content in contents.items()]
    mismatches: set[str] = set()
    for example, answer in zip(lesson.translations, validated, strict=True):
        mismatches |= example.find_mismatches(answer, json.loads(answer.get("spans", "[]")))
    ordered_by = "rank" if spec.measure == "rank" else (spec.scored_criteria or spec.criteria)[0].name
    if not lesson.is_ranked_by([-answer["scores"][ordered_by] for answer in validated]):
        mismatches.add("rank")
    return {"misses": sorted(mismatches), "feedback": lesson.feedback}


def _get_lesson(study: Study, number: int) -> tuple[RatingSpec, Lesson]:
    if not isinstance(study.spec, RatingSpec) or not 1 <= number <= len(study.spec.tutorial):
        raise NotFoundError("The tutorial has no such lesson.")
    return study.spec, study.spec.tutorial[number - 1]


def _build_contents(spec: RatingSpec, lesson: Lesson) -> dict[str, dict[str, Any]]:
    shared = {"source": lesson.source, "reference": lesson.reference}
    screen = screens.build_screen_fields(spec, 0, len(lesson.translations))
    return {
        str(n): shared | screen | {"translation": e.translation} for n, e in enumerate(lesson.translations)
    }
