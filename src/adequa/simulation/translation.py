"""Simulated translators that write and vote carefully, carelessly, or by copying machine translation."""

import random
from collections.abc import Callable
from typing import Any, final

from rapidfuzz.distance import Indel
from typing_extensions import override

from adequa.simulation import AnswerGenerator, SimulatedRater, Simulator
from adequa.studies.kinds.translation.results import read_sentences
from adequa.studies.models import State
from adequa.studies.store import Store
from adequa.studies.study import Study
from adequa.text.audit.measures import get_function_words
from adequa.text.consensus.candidates import MAX_CHARS
from adequa.text.tokenization import is_word, split_raw_tokens

COPYING_PROFILE = "machine-copying"

# The fraction of words that each type of translator replaces.
_CAREFUL_ERROR_RATE, _MACHINE_ERROR_RATE, _CARELESS_ERROR_RATE = 0.1, 0.35, 0.7
# Translations whose perceived qualities differ by less than this are a tie.
_TIE_THRESHOLD = 0.01

# Maps a source text and a random number generator to a translation.
TranslationGenerator = Callable[[str, random.Random], str]


def build_translation_answerer(
    careful: TranslationGenerator,
    careless: TranslationGenerator,
    machine: Callable[[str], str],
    quality: Callable[[str, str], float],
) -> AnswerGenerator:
    """Return a function that generates a simulated translator's translations and votes.

    The rater's profile selects which of `careful`, `careless` and `machine` produces a translation. Votes
    compare `quality(source, translation)`, which is from 0 to 1.
    """

    def answer_item(rater: SimulatedRater, state: State, item: dict[str, Any]) -> dict[str, Any]:
        # A constant bias does not affect a pairwise choice, so those raters copy instead.
        if rater.profile == "biased":
            rater.profile = COPYING_PROFILE
        source = item["source"]
        if "left" in item:
            difference = rater.perceive_quality(quality(source, item["left"])) - rater.perceive_quality(
                quality(source, item["right"])
            )
            return {
                "choice": "tie" if abs(difference) < _TIE_THRESHOLD else "left" if difference > 0 else "right"
            }
        if rater.profile == COPYING_PROFILE:
            return {"text": machine(source), "pasted": [] if item["mt"] else [[0, len(machine(source))]]}
        return {"text": (careless if rater.profile == "careless" else careful)(source, rater.random)}

    return answer_item


@final
class TranslationSimulator(Simulator):
    @override
    def build_answerer(self, store: Store, study: Study, seed: int) -> AnswerGenerator:
        """Return an answer generator that translates by replacing random words in a base text.

        The base text is the reference, else the machine translation, else a sequence of random words.
        """
        with store.read() as connection:
            sentences = {row["source"]: row for row in read_sentences(connection, study).to_dicts()}
        known_texts = (row["reference"] or row["mt"] or "" for row in sentences.values())
        vocabulary = sorted(
            {
                token.strip().lower()
                for text in known_texts
                for token in split_raw_tokens(text)
                if is_word(token)
            }
            or {word for word in get_function_words(study.spec.target_language) if word.isalpha()}
            or {f"{a}{b}" for a in ("ka", "lo", "mi", "nu", "se") for b in ("ra", "ti", "vo", "len", "das")}
        )

        def replace_words(text: str, error_rate: float, rng: random.Random) -> str:
            return "".join(
                token.removesuffix(token.lstrip()) + rng.choice(vocabulary)
                if is_word(token) and rng.random() < error_rate
                else token
                for token in split_raw_tokens(text)
            )[:MAX_CHARS]

        def build_ideal_translation(source: str) -> str:
            row, rng = sentences[source], random.Random(f"{seed}:{source}")
            if row["reference"] or row["mt"]:
                return str(row["reference"] or replace_words(row["mt"], _MACHINE_ERROR_RATE, rng))
            return (
                " ".join(
                    rng.choices(vocabulary, k=min(max(len(split_raw_tokens(source)), 6), 30))
                ).capitalize()
                + "."
            )

        def build_machine_translation(source: str) -> str:
            return str(
                sentences[source]["mt"]
                or replace_words(build_ideal_translation(source), _MACHINE_ERROR_RATE, random.Random(source))
            )

        return build_translation_answerer(
            careful=lambda source, rng: replace_words(
                build_ideal_translation(source), _CAREFUL_ERROR_RATE, rng
            ),
            careless=lambda source, rng: replace_words(
                build_ideal_translation(source), _CARELESS_ERROR_RATE, rng
            ).lower(),
            machine=build_machine_translation,
            quality=lambda source, text: Indel.normalized_similarity(build_ideal_translation(source), text),
        )
