"""Seeded simulated raters who work through a comparison of systems over the HTTP API."""

import itertools
import re

import numpy as np

from adequa.reports.rating import reporter
from adequa.studies.input_files import InputFiles
from adequa.studies.jobs import maintenance
from adequa.studies.kinds.rating.results import read_ratings
from adequa.studies.study import load_study
from helpers.studies import Rater, build_text_upload

SEGMENT_COUNT = 60


def build_comparison_inputs(systems, segment_count=SEGMENT_COUNT, documents=None, shared_count=0):
    """Return input files in which the first `shared_count` outputs of each system equal those of system A."""
    indices = range(segment_count)
    outputs = {
        name: build_text_upload(*(f"Sentence {n} by {'A' if n < shared_count else name}" for n in indices))
        for name in systems
    }
    source = build_text_upload(*(f"Frase {n}." for n in indices))
    return InputFiles(source=source, systems=outputs, documents=documents and build_text_upload(*documents))


def collect_ratings(store, server, study, get_quality, rng, *, leniency=0):
    """Submit tasks round-robin from groups of four new raters until no work is left."""

    def submit_task(rater, bias):
        answers = []
        for item in rater.items:
            segment, system = re.fullmatch(r"Sentence (\d+) by (\w)", item["translation"]).groups()
            score = int(np.clip(get_quality(int(segment), system) + bias + rng.normal(0, 6), 0, 100))
            value = {"scores": {"score": score}}
            if study.spec.measure == "mqm":
                span = {"start": None, "end": None, "severity": "minor", "category": "Accuracy/Omission"}
                value = {"spans": [span] * round((100 - score) / 6)}
            answers.append({"id": item["id"], "value": value, "seconds": 5})
        rater.post(rater.task_path, {"answers": answers})

    while True:
        raters = [(Rater(server, study.link), leniency + rng.normal(0, 3)) for _ in range(4)]
        raters = [(rater.join(), bias) for rater, bias in raters if rater.fetch_state()["step"] != "closed"]
        if not any(rater.state["step"] == "task" for rater, _ in raters):
            return
        for index in itertools.count():
            if not (active := [entry for entry in raters if entry[0].state["step"] == "task"]):
                break
            for rater, bias in active:
                submit_task(rater, bias)
            if index % 3 == 2:
                maintenance.refresh_study(store, study, force=True)
        maintenance.refresh_study(store, study, force=True)


def load_ratings(store, study):
    with store.read() as connection:
        return read_ratings(connection, load_study(connection, study.id))


def load_pairs(store, study):
    (result,) = reporter.compute_rating_results(store, study).analysis.criteria.values()
    return result.system_pairs
