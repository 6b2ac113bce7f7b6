"""The example translation study. Its sentences are model-written, and its translators simulated."""

import random
import re

import polars as pl
from rapidfuzz.distance import Indel

from adequa import simulation
from adequa.demo.translation_sentences import SENTENCES
from adequa.formats.tables.source import Upload
from adequa.simulation.translation import build_translation_answerer
from adequa.studies import management
from adequa.studies.definition import build_definition
from adequa.studies.input_files import InputFiles
from adequa.studies.store import Store
from adequa.studies.study import Study
from adequa.web import server

NAME = "demo-translation"

_TRANSLATOR_COUNT = 8
_SETTINGS = {"kind": "translation", "pair": "es-en", "screening": False, "show_mt": False}
_SIZE_SETTINGS = {"translations_per_sentence": 4, "benchmark": 4, "rounds": 1, "task_size": 4}
_ALTERNATIVES_PATTERN = re.compile(r"\{(.*?)\}")


def create_demo(store: Store, owner_id: int) -> Study:
    mt_by_source = {source: output for source, output, _ in SENTENCES}
    patterns = {source: pattern for source, _, pattern in SENTENCES}

    def translate_carefully(source: str, rng: random.Random) -> str:
        return _ALTERNATIVES_PATTERN.sub(lambda choice: rng.choice(choice[1].split("|")), patterns[source])

    def translate_carelessly(source: str, rng: random.Random) -> str:
        words = translate_carefully(source, rng).lower().rstrip(".?").split()
        return " ".join(rng.sample(words[:3], 2) + words[3 : 2 + len(words) // 4])

    def compute_quality(source: str, text: str) -> float:
        return Indel.normalized_similarity(
            _ALTERNATIVES_PATTERN.sub(lambda choice: choice[1].split("|")[0], patterns[source]), text
        )

    table = pl.DataFrame({"source": list(mt_by_source), "mt": list(mt_by_source.values())})
    definition = build_definition(
        InputFiles(Upload("sentences.jsonl", table.write_ndjson().encode())), _SETTINGS | _SIZE_SETTINGS
    )
    study, _ = management.create_study(store, owner_id, NAME, definition)
    answerer = build_translation_answerer(
        translate_carefully, translate_carelessly, mt_by_source.__getitem__, compute_quality
    )
    with server.run_temporary_server(store) as url:
        simulation.run_simulation(store, study, url, _TRANSLATOR_COUNT, answerer=answerer)
    management.set_status(store, study, "stopped")
    return study
