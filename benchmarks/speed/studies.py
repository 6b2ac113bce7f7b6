"""Creates the studies that several benchmark cases share, each once per run."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import polars as pl
from numpy.random import Generator

from adequa.stats.questionnaire import PAPER_INDICATORS
from benchmarks.speed import database, inputs
from benchmarks.speed.bench import Bench, cache_per_run
from benchmarks.speed.installation import Installation, Server, Study
from benchmarks.speed.load import AdequaRater, Load, check_answers_stored, compute_score, run_raters

SINGLE_ITEM_TASK_OPTIONS = ("--protocol", "da", "--task-size", 1)
# These raters pause between answers, so that latency measures service time and not queueing.
PACED_RATERS, PAUSE_SECONDS = 10, 0.2


@dataclass(frozen=True)
class ServedStudy:
    study: Study
    server: Server
    description: str


def generate_lone_items(rng: Generator, count: int) -> pl.DataFrame:
    """Return items without documents, so that a task shows one segment and no context, like the peer's."""
    return inputs.generate_items(rng, count).drop("document")


def generate_whole_texts(rng: Generator, count: int) -> pl.DataFrame:
    """Return only the segments that every system of their document has translated."""
    is_complete = pl.len().over("segment") == pl.col("system").n_unique().over("document")
    return inputs.generate_items(rng, count).filter(is_complete)


def generate_sentences(rng: Generator, count: int) -> pl.DataFrame:
    return (
        inputs.generate_translations(rng, count)
        .unique("segment")
        .select("segment", "source", "mt")
        .sort("segment")
    )


def build_score_answer(content: dict[str, Any], offset: float) -> dict[str, Any]:
    return {"scores": {"score": float(compute_score(content["translation"], offset))}}


def _build_questionnaire_answer(content: dict[str, Any], offset: float) -> dict[str, Any]:
    names = list(PAPER_INDICATORS)
    scores = (
        compute_score(content["translation"], offset + hash((offset, n)) % 31 - 15) for n in range(len(names))
    )
    return {"levels": {name: 5 - score // 21 for name, score in zip(names, scores, strict=True)}}


def build_post_edit_answer(content: dict[str, Any], offset: float) -> dict[str, Any]:
    words = content["mt"].split()
    edited = (word[::-1] if hash((offset, index)) % 4 == 0 else word for index, word in enumerate(words))
    return {"text": " ".join(edited), "pasted": 0.0}


@cache_per_run
def get_shared_server(bench: Bench, size: str) -> Server:
    """Return the server for `size`. Its studies use fixed collection, so it is idle during other cases."""
    return bench.enter_context(bench.add_installation().run_server())


def _create_filled_study(
    bench: Bench,
    size: str,
    name: str,
    options: Sequence[object],
    build_answer: database.Answerer,
    answers_per_unit: int,
) -> tuple[Study, Server]:
    server = get_shared_server(bench, size)
    study, rater_count = server.installation.create_study(name, *options), {"small": 30, "large": 400}[size]
    database.insert_answers(
        server.installation,
        name,
        bench.create_rng(name, size),
        build_answer,
        answers_per_unit=answers_per_unit,
        rater_count=rater_count,
    )
    return study, server


@cache_per_run
def get_rating_study(bench: Bench, size: str) -> ServedStudy:
    count = {"small": 600, "large": 50_000}[size]
    options = [
        "--from",
        bench.get_input_file(inputs.generate_items, count),
        *SINGLE_ITEM_TASK_OPTIONS,
        "--ratings-per-item",
        5,
    ]
    filled = _create_filled_study(bench, size, "rating", options, build_score_answer, 3)
    return ServedStudy(*filled, f"{count:,} items, {3 * count:,} ratings")


@cache_per_run
def get_questionnaire_study(bench: Bench, size: str) -> ServedStudy:
    count = {"small": 100, "large": 8000}[size]
    path = bench.get_input_file(generate_whole_texts, count)
    texts = pl.read_csv(path).n_unique(["document", "system"])
    filled = _create_filled_study(
        bench,
        size,
        "questionnaire",
        ["--kind", "questionnaire", "--from", path],
        _build_questionnaire_answer,
        20,
    )
    return ServedStudy(*filled, f"{20 * texts:,} responses")


@cache_per_run
def get_translation_study(bench: Bench, size: str) -> ServedStudy:
    count = {"small": 100, "large": 2000}[size]
    options = [
        "--kind",
        "translation",
        "--from",
        bench.get_input_file(generate_sentences, count),
        "--set",
        "voting=false",
    ]
    filled = _create_filled_study(bench, size, "translation", options, build_post_edit_answer, 3)
    return ServedStudy(*filled, f"{count:,} sentences, {3 * count:,} translations")


@contextmanager
def run_verified_load(
    bench: Bench, study: Study, servers: Sequence[Server], raters: int, pause: float = 0
) -> Iterator[Load]:
    """Run raters across `servers` during the block, then check that every acknowledged answer is stored."""
    clients = [AdequaRater(servers[number % len(servers)].port, study.path) for number in range(raters)]
    start_time = time.time()
    with run_raters(clients, [server.pid for server in servers], bench.seed, pause) as load:
        yield load
    stored = database.load_answer_seconds(servers[0].installation, start_time)
    check_answers_stored(map(AdequaRater.encode_seconds, load.numbers), stored)


def create_isolated_study(bench: Bench, count: int, *options: object) -> tuple[Installation, Study]:
    """Create a rating study in a new installation and return both."""
    installation = bench.add_installation()
    return installation, installation.create_study(
        "lone",
        "--from",
        bench.get_input_file(generate_lone_items, count),
        *SINGLE_ITEM_TASK_OPTIONS,
        *options,
    )
