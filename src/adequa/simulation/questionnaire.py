"""Simulated readers for a questionnaire study."""

import random
from collections.abc import Callable
from statistics import NormalDist
from typing import Any, final

from typing_extensions import override

from adequa.simulation import AnswerGenerator, SimulatedRater, Simulator
from adequa.stats.questionnaire import LEVELS
from adequa.studies.models import State
from adequa.studies.store import Store
from adequa.studies.study import Study


def build_quality_answerer(get_quality: Callable[[str, str], float]) -> AnswerGenerator:
    """Return a function that generates questionnaire answers for a simulated rater.

    `get_quality(translation, category)` returns the true quality, from 0 to 1.
    """

    def answer_item(rater: SimulatedRater, state: State, item: dict[str, Any]) -> dict[str, Any]:
        qualities = {
            indicator["name"]: get_quality(item["translation"], indicator["category"])
            for indicator in state["study"]["indicators"]
        }
        return {
            "levels": {
                name: LEVELS - round(rater.perceive_quality(value) * (LEVELS - 1))
                for name, value in qualities.items()
            }
        }

    return answer_item


@final
class QuestionnaireSimulator(Simulator):
    @override
    def build_answerer(self, store: Store, study: Study, seed: int) -> AnswerGenerator:
        """Return an answer generator that uses a seeded random quality for each translation and category."""

        def compute_quality(translation: str, category: str) -> float:
            effects = (random.Random(repr((seed, translation, part))).gauss() for part in ("", category))
            return NormalDist().cdf(0.5 + 0.45 * sum(effects))

        return build_quality_answerer(compute_quality)
