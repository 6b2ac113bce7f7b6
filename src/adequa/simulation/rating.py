"""Simulated raters that score, annotate, rank and post-edit translations."""

import random
import re
from collections.abc import Mapping
from statistics import NormalDist
from typing import Any, final

from typing_extensions import override

from adequa.simulation import AnswerGenerator, SimulatedRater, Simulator
from adequa.studies.kinds.rating.results import read_ratings
from adequa.studies.models import State, TaskView
from adequa.studies.store import Store
from adequa.studies.study import Study

# The qualities of a reference and of a degraded control, which is any text that is not a study item.
_REFERENCE_QUALITY, _DEGRADED_QUALITY = 0.95, 0.1
# Translations whose perceived qualities differ by less than this get the same rank.
_TIE_THRESHOLD = 0.05


def build_quality_answerer(true_quality: Mapping[tuple[str, str], float]) -> AnswerGenerator:
    """Return a function that generates a simulated rater's scores, error spans, ranks and post-edits.

    `true_quality` maps (source, translation) to a quality from 0 to 1.
    """
    # Items that are rated against a reference or a recording have no `source` key.
    quality_by_translation = {translation: quality for (_, translation), quality in true_quality.items()}
    perceived_by_rater: dict[str, dict[str, float]] = {}

    def get_quality(item: dict[str, Any]) -> float:
        source, text = item.get("source"), item["translation"]
        return (
            true_quality.get((source, text), _DEGRADED_QUALITY)
            if source
            else quality_by_translation.get(text, _DEGRADED_QUALITY)
        )

    def compute_rank(rater: SimulatedRater, task: TaskView, item: dict[str, Any]) -> int:
        if item is task["items"][0]:
            perceived_by_rater[rater.link] = {
                each["id"]: rater.perceive_quality(get_quality(each)) for each in task["items"]
            }
        perceived = perceived_by_rater[rater.link]
        compared_ids = (each["id"] for each in task["items"] if each["screen"] == item["screen"])
        return 1 + sum(
            perceived[other_id] > perceived[item["id"]] + _TIE_THRESHOLD for other_id in compared_ids
        )

    def answer_item(rater: SimulatedRater, state: State, item: dict[str, Any]) -> dict[str, Any]:
        study, quality = state["study"], get_quality(item)
        value: dict[str, Any] = {}
        if study["criteria"]:
            value["scores"] = {
                each["name"]: _convert_to_score(each, rater.perceive_quality(quality))
                for each in study["criteria"]
            }
        if study["severities"]:
            value["spans"] = _sample_error_spans(
                rater, study, item["translation"], rater.perceive_quality(quality)
            )
        if study["measure"] == "rank":
            value["rank"] = compute_rank(rater, state["task"], item)
        if study["measure"] == "edit_rate":
            value["edit"] = _simulate_post_edit(rater, item["translation"], rater.perceive_quality(quality))
        return value

    return answer_item


def _convert_to_score(criterion: dict[str, float], quality: float) -> float:
    low, high, step = criterion["low"], criterion["high"], criterion["step"]
    return min(low + round(quality * (high - low) / step) * step, high)


def _find_word_spans(text: str) -> list[tuple[int, int]]:
    return [word.span() for word in re.finditer(r"\S{1,8}", text)]


def _sample_error_spans(
    rater: SimulatedRater, study: dict[str, Any], text: str, quality: float
) -> list[dict[str, Any]]:
    """Return random error spans, whose number and severity increase as `quality` decreases."""
    severities, spans = study["severities"], []
    # Non-translation errors are rare, and their weight would dominate the differences between systems.
    categories = [name for name in study["categories"] if name != "Non-translation"] or study["categories"]
    for _ in range(round(4 * (1 - quality))):
        start, end = rater.random.choice([*_find_word_spans(text), (None, None)])
        severity = severities[-1] if rater.random.random() > quality else rater.random.choice(severities)
        category = rater.random.choice(categories or [None])
        spans.append({"start": start, "end": end, "severity": severity, "category": category})
    return spans


def _simulate_post_edit(rater: SimulatedRater, text: str, quality: float) -> str:
    words = _find_word_spans(text)
    for start, end in sorted(
        rater.random.sample(words, round(0.6 * (1 - quality) * len(words))), reverse=True
    ):
        text = text[:start] + "x" * (end - start) + text[end:]
    return text.strip() or "x"


@final
class RatingSimulator(Simulator):
    @override
    def build_answerer(self, store: Store, study: Study, seed: int) -> AnswerGenerator:
        """Return an answer generator whose true qualities combine random system, segment and item effects."""

        def sample_effect(*names: object) -> float:
            return random.Random(repr((seed, *names))).gauss()

        def compute_quality(item: dict[str, Any]) -> float:
            system, segment = (
                sample_effect("system", item["system"]),
                sample_effect("segment", item["segment"] or item["item"]),
            )
            return NormalDist().cdf(
                0.4 + 0.35 * system + 0.4 * segment + 0.45 * sample_effect("item", item["item"])
            )

        with store.read() as connection:
            items = read_ratings(connection, study).items.to_dicts()
        references = {
            (item["source"], item["reference"]): _REFERENCE_QUALITY for item in items if item.get("reference")
        }
        return build_quality_answerer(
            references | {(item["source"], item["translation"]): compute_quality(item) for item in items}
        )
