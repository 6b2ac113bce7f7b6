"""Simulated weekly versions of a system, for the tests and the benchmark of the release gate."""

import re
from dataclasses import dataclass

import numpy as np
import polars as pl

from adequa.application.gate import run_gate
from adequa.stats.gate import evaluate_gate
from adequa.stats.ratings import ITEM_SCHEMA, ROW_SCHEMA, Ratings, SamplingDesign, Scale, Stage
from adequa.studies.input_files import InputFiles
from adequa.studies.jobs import maintenance
from helpers.studies import Rater, build_text_upload, make_study

CHANGED_SHARE = 0.2
SEGMENTS_PER_TASK = 5
RATER_COUNT = 10
# Standard deviations, in points of 100.
SEGMENT_SD, CHANGE_SD, RATER_SD, NOISE_SD = 10, 6, 5, 10


@dataclass(frozen=True)
class Versions:
    """Versions by segments: the version in which each output first appeared, and its true quality."""

    origin: np.ndarray
    quality: np.ndarray

    @staticmethod
    def draw_sample(rng, segment_count, gaps):
        """Return v0, and a version for each of `gaps`, which is its expected lead over the one before."""
        origin, quality = [np.zeros(segment_count, int)], [rng.normal(55, SEGMENT_SD, segment_count)]
        for version, gap in enumerate(gaps, 1):
            is_changed = rng.permutation(segment_count) < CHANGED_SHARE * segment_count
            origin.append(np.where(is_changed, version, origin[-1]))
            quality.append(
                quality[-1] + is_changed * rng.normal(gap / CHANGED_SHARE, CHANGE_SD, segment_count)
            )
        return Versions(np.array(origin), np.array(quality))

    def draw_score(self, rng, version, segment, bias):
        return int(np.clip(round(self.quality[version, segment] + bias + rng.normal(0, NOISE_SD)), 0, 100))

    def build_inputs(self, *versions):
        systems = {
            f"v{version}": build_text_upload(
                *(f"Sentence {n} of {v}" for n, v in enumerate(self.origin[version]))
            )
            for version in versions
        }
        source = build_text_upload(*(f"Frase {n}." for n in range(self.origin.shape[1])))
        return InputFiles(source=source, systems=systems)


def draw_rater_biases(rng):
    """Return the biases of one week's raters, who share a leniency."""
    return rng.normal(rng.normal(0, RATER_SD), RATER_SD, RATER_COUNT)


def poll_gate(seed, week, gap, margin, segment_count=250, rater_count=RATER_COUNT):
    """Evaluate the gate of `week` after every task, until it decides or every changed segment is rated.

    Returns the verdict, the share of the horizon used, and the paired differences of all changed segments.
    """
    rng = np.random.default_rng(seed)
    versions, rows, stages = Versions.draw_sample(rng, segment_count, [0] * (week - 1) + [gap]), [], []
    for version in range(1, week + 1):
        item_count, biases = (version + 1) * segment_count, draw_rater_biases(rng)
        stages.append(Stage(len(rows), item_count, 1, None, item_count // (2 * SEGMENTS_PER_TASK)))
        for index, segment in enumerate(rng.permutation(np.flatnonzero(versions.origin[version] == version))):
            rater = index // SEGMENTS_PER_TASK % rater_count
            for side in (version - 1, version):
                output = f"{versions.origin[side, segment]}:{segment}"
                score = versions.draw_score(rng, side, segment, biases[rater])
                rows.append((len(rows), f"{version}-{rater}", output, "score", score, "SYSTEM", False))
    items = [
        (f"v{version}:{segment}", f"{origin}:{segment}", f"v{version}", str(segment), None, None)
        for (version, segment), origin in np.ndenumerate(versions.origin)
    ]
    item_table, row_table = (
        pl.DataFrame(*each, orient="row") for each in ((items, ITEM_SCHEMA), (rows, ROW_SCHEMA))
    )
    design = SamplingDesign(True, "ranking", stages=tuple(stages), is_randomized=True, margin=margin)
    start, task_size = stages[-1].start, 2 * SEGMENTS_PER_TASK
    for row_count in range(start + task_size, len(rows) + 1, task_size):
        ratings = Ratings(row_table.head(row_count), item_table, {"score": Scale(0, 100)}, design)
        if (verdict := evaluate_gate(ratings, f"v{week - 1}", f"v{week}").verdict) != "undecided":
            break
    scores = row_table["score"].to_numpy()[start:]
    return verdict, (row_count - start) / (len(rows) - start), scores[1::2] - scores[::2]


def collect_until_closed(store, server, study, versions, rng):
    """Let new raters submit one task each through the API until the study closes. Return the rating count."""
    leniency, rating_count = rng.normal(0, RATER_SD), 0
    while True:
        maintenance.refresh_study(store, study, force=True)
        rater, bias = Rater(server, study.link), rng.normal(leniency, RATER_SD)
        if rater.fetch_state()["step"] == "closed" or rater.join().state["step"] != "task":
            return rating_count

        def draw_score(item, bias=bias):
            segment, version = map(int, re.findall(r"\d+", item["translation"]))
            return versions.draw_score(rng, version, segment, bias)

        while rater.state["step"] == "task":
            rating_count += len(rater.items)
            rater.rate_task(draw_score)


def create_standing_study(store, input_files, margin, **settings):
    """Create an adaptive study in which each rater does one task, with a horizon of one rating an output."""
    defaults = {"protocol": "da", "max_per_person": 2 * SEGMENTS_PER_TASK, "max_ratings": 1, "aim": None}
    return make_study(store, input_files, ratings_per_item=None, margin=margin, **defaults | settings)


def run_week(store, server, study, versions, week, rng):
    """Collect for the gate of `week`, and return its result and the number of ratings bought."""
    rating_count = collect_until_closed(store, server, study, versions, rng)
    return run_gate(store, study, f"v{week - 1}", f"v{week}"), rating_count
