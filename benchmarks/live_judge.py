"""Ratings saved by an LLM judge in live studies, from text files to the report.

Usage: python benchmarks/live_judge.py DATA [TRIALS]

A stand-in judge returns WMT23's real GEMBA-MQM scores for en-de, and simulated raters replay the real
expert MQM scores through the participant API. Each study buys every system's translation of 30 or 100
random segments. The saving is the squared error of the paired mean on those segments over that of the
report's system scores, against the whole test set's human means.
"""

import os
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl

from adequa.studies.store import Store
from adequa.studies.study import find_study
from adequa.web.server import run_temporary_server

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from helpers.cli_runner import run_cli
from helpers.fake_judge import run_fake_judge
from helpers.studies import Rater

RATER_COUNT = 50
STUDY_FILE = """pair = "en-de"
source = "source.txt"
screening = false
ratings_per_item = 1
task_size = 12
criteria = [{name = "quality", question = "How few errors has it?", low = -140, high = 0, step = 0.1}]
"""


def load_items(directory: Path) -> pl.DataFrame:
    """Return the texts and scores of the segments that have an MQM score for every system."""
    texts = directory / "en-de-texts"

    def read_texts(path: Path, name: str) -> pl.DataFrame:
        return pl.DataFrame({name: path.read_text("utf-8-sig").splitlines()}).with_row_index("segment", 1)

    outputs = pl.concat(
        read_texts(path, "translation").with_columns(system=pl.lit(path.stem))
        for path in sorted(texts.glob("systems/*"))
    )
    items = outputs.join(read_texts(texts / "source.en", "source"), on="segment").cast({"segment": pl.Int64})
    for name in ("en-de.mqm.csv", "en-de.metrics.csv"):
        items = items.join(pl.read_csv(directory / name), on=["system", "segment"])
    items = items.drop_nulls(["score", "gemba_mqm"]).filter(pl.len().over("segment") == pl.n_unique("system"))
    # A study rates identical outputs once, so they share their mean score.
    return items.with_columns(
        pl.col("score", "gemba_mqm").mean().round(1).over("source", "translation")
    ).sort("segment")


def run_study(
    store: Store, url: str, items: pl.DataFrame, name: str, segment_count: int
) -> tuple[float, float]:
    """Run one study, and return the squared errors of the paired mean and of its report."""
    scores = {
        (source, text): score for source, text, score in items.select("source", "translation", "score").rows()
    }
    systems = [f"--system={system}.txt" for system in items["system"].unique()]
    run_cli(f"new {name} --from study.toml --scorer judge --yes", *systems)
    raters, rated_sources = [], []
    for index in range(10 * segment_count):
        if len(dict.fromkeys(rated_sources)) >= segment_count:
            break
        if index < RATER_COUNT:
            raters.append(Rater(url, find_study(store, name).link))
            raters[-1].join()
        rater = raters[index % RATER_COUNT]
        if index >= RATER_COUNT:
            rater.post("resume")
        rated_sources += [item["source"] for item in rater.items]
        rater.rate_task(lambda item: scores[item["source"], item["translation"]])
        rater.post("finish")
        rater.post("survey", {"answers": {}})
    run_cli(f"stop {name}")
    (result,) = run_cli(f"report {name} --json")["criteria"].values()
    run_cli(f"delete {name} --yes")
    truth = items.group_by("system").agg(truth=pl.mean("score"))
    sample = items.filter(pl.col("source").is_in(rated_sources)).group_by("system").agg(pl.mean("score"))
    plain_error, error = (
        estimate.join(truth, on="system").select((pl.col("score") - pl.col("truth")).var()).item()
        for estimate in (sample, pl.DataFrame(result["systems"]))
    )
    return plain_error, error


def main(data_directory: Path, trial_count: int) -> None:
    items = load_items(data_directory.resolve() / "wmt23-metrics")
    judge_scores = {row[:2]: row[2] for row in items.select("source", "translation", "gemba_mqm").rows()}
    with tempfile.TemporaryDirectory() as directory:
        os.chdir(directory)
        os.environ["ADEQUA_HOME"] = directory
        Path("study.toml").write_text(STUDY_FILE)
        for (system,), rows in items.group_by("system"):
            for name, column in ((system, "translation"), ("source", "source")):
                Path(f"{name}.txt").write_text("\n".join(rows[column]), "utf-8")
        with run_fake_judge(Path(directory)) as judge, Store() as store, run_temporary_server(store) as url:
            judge.rate = lambda item: judge_scores[item["source"], item["translation"]]
            for segment_count in (30, 100):
                errors = np.array(
                    [run_study(store, url, items, f"s{n}", segment_count) for n in range(trial_count)]
                )
                resamples = errors[
                    np.random.default_rng(0).integers(trial_count, size=(1000, trial_count))
                ].mean(axis=1)
                low, high = np.quantile(resamples[:, 0] / resamples[:, 1], [0.025, 0.975])
                saving = errors[:, 0].mean() / errors[:, 1].mean()
                print(
                    f"{segment_count} segments: saving {saving:.2f} (95% interval {low:.2f} to {high:.2f})",
                    flush=True,
                )


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]) if len(sys.argv) > 2 else 30)
