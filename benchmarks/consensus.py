"""Benchmark of `adequa consensus` against a medoid, chrF MBR and crowd-kit's ROVER.

    python benchmarks/consensus.py quality|four|evidence|sample [DATA] [--rover PYTHON]

DATA is the directory of public data sets (or ADEQUA_TEST_DATA). PYTHON can run speed/peers/crowd_kit.py.
"""

import argparse
import json
import os
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from fastchrf import pairwise_chrf
from rapidfuzz.distance import Levenshtein
from sacrebleu import BLEU, CHRF
from scipy.stats import spearmanr

from adequa.formats.translations.reader import read_references, read_translations, read_votes
from adequa.text.consensus import build_consensus
from adequa.text.tokenization import tokenize_text

J1, T1, SPEECH, VOTES = "crowd-ja-en-j1", "crowd-ja-en-t1", "crowd-transcripts", "crowd-hi-en-votes"
DE, ZH = "wmt22-systems-de-en", "wmt22-systems-en-zh"
RESAMPLES = 1000


class Scorer:
    """Case-insensitive corpus scorer that computes statistics once per segment, for resampling."""

    def __init__(self, name, segments, references):
        by_segment = dict(references.group_by("segment").agg("text").rows())
        self.references = [
            list(reference_set)
            for reference_set in zip(*(by_segment[segment] for segment in segments), strict=True)
        ]
        tokenize = "zh" if name == ZH else "13a"
        self.metrics = {
            "BLEU": BLEU(lowercase=True, tokenize=tokenize, force=True, references=self.references),
            "chrF": CHRF(lowercase=True, references=self.references),
        }
        self.names = [*self.metrics, *["WER", "WER by recording"] * (name == SPEECH)]

    def extract_statistics(self, metric, texts):
        if metric in self.metrics:
            return np.array(self.metrics[metric]._extract_corpus_statistics(texts, None))
        pairs = [(text.split(), truth.split()) for text, truth in zip(texts, self.references[0], strict=True)]
        counts = np.array([(Levenshtein.distance(*pair), len(pair[1])) for pair in pairs])
        return counts if metric == "WER" else counts / counts[:, 1:]

    def compute_score(self, metric, totals):
        if metric not in self.metrics:
            return 100 * totals[0] / totals[1]
        return self.metrics[metric]._compute_score_from_stats(totals.tolist()).score

    def print_comparison(self, outputs):
        """Print each method's score, and the default method's difference from the best baseline.

        The difference has a 95% paired bootstrap interval over segments.
        """
        for metric in self.names:
            statistics = {method: self.extract_statistics(metric, texts) for method, texts in outputs.items()}
            scores = {
                method: self.compute_score(metric, counts.sum(axis=0))
                for method, counts in statistics.items()
            }
            baselines = [method for method in scores if method not in ("default", "lattice")]
            best = (max if metric in self.metrics else min)(baselines, key=scores.get)
            default_counts, baseline_counts, size = (
                statistics["default"],
                statistics[best],
                len(statistics[best]),
            )
            draws = np.random.default_rng(0).multinomial(size, np.full(size, 1 / size), RESAMPLES)
            differences = [
                self.compute_score(metric, counts @ default_counts)
                - self.compute_score(metric, counts @ baseline_counts)
                for counts in draws
            ]
            low, high = np.percentile(differences, [2.5, 97.5])
            score_text = "  ".join(f"{method} {score:.2f}" for method, score in scores.items())
            difference = scores["default"] - scores[best]
            print(
                f"  {metric}: {score_text} | against {best} {difference:+.2f} [{low:+.2f}, {high:+.2f}]",
                flush=True,
            )


def load_data_set(data, name):
    return read_translations(data / name / "translations.tsv"), read_references(
        data / name / "references.tsv"
    )


def run_consensus(name, translations, **options):
    return build_consensus(translations, language="zh" if name == ZH else "en", **options).segments


def select_medoid(texts, split, distance=Levenshtein.distance):
    token_lists = [split(text.lower()) for text in texts]
    return texts[
        np.argmin([sum(distance(candidate, other) for other in token_lists) for candidate in token_lists])
    ]


def build_rover_command(python, name, path):
    return [
        python,
        Path(__file__).parent / "speed/peers/crowd_kit.py",
        "rover",
        path,
        *["characters"] * (name == ZH),
    ]


def run_all_methods(name, translations, rover_python):
    cohorts = translations.group_by("segment", maintain_order=True).agg("text")
    texts = cohorts["text"].to_list()
    outputs = {
        "word medoid": [select_medoid(cohort, list if name == ZH else str.split) for cohort in texts],
        "relative medoid": [
            select_medoid(cohort, tokenize_text, Levenshtein.normalized_distance) for cohort in texts
        ],
        "letter medoid": [select_medoid(cohort, str) for cohort in texts],
        "MBR": [
            cohort[np.sum(scores, axis=1).argmax()]
            for cohort, scores in zip(texts, pairwise_chrf(texts, texts), strict=True)
        ],
    }
    if rover_python:
        with tempfile.TemporaryDirectory() as directory:
            path = Path(directory) / "translations.tsv"
            translations["segment", "translator", "text"].write_csv(path, separator="\t", quote_style="never")
            rover_texts = json.loads(
                subprocess.check_output(
                    build_rover_command(rover_python, name, path), stderr=subprocess.DEVNULL
                )
            )
        outputs["ROVER"] = [rover_texts[segment] for segment in cohorts["segment"]]
    outputs["lattice"] = run_consensus(name, translations, method="lattice")["text"].to_list()
    outputs["default"] = run_consensus(name, translations)["text"].to_list()
    return cohorts["segment"].to_list(), outputs


def measure_quality(data, rover):
    for name in (J1, T1, SPEECH, DE, ZH):
        print(name)
        translations, references = load_data_set(data, name)
        segments, outputs = run_all_methods(name, translations, rover)
        Scorer(name, segments, references).print_comparison(outputs)


def measure_four_translations(data, rover):
    """Score four translations per sentence, in ten samples that were not used to tune the defaults."""
    for name in (J1, T1):
        print(name, "(ten draws pooled; the interval treats them as independent, so it is too narrow)")
        translations, references = load_data_set(data, name)
        pooled, pooled_segments = {}, []
        for seed in range(100, 110):
            sort_key = pl.lit(pl.Series(np.random.default_rng(seed).random(translations.height)))
            sample = translations.with_columns(sort_key=sort_key).filter(
                pl.col("sort_key").rank().over("segment") <= 4
            )
            segments, outputs = run_all_methods(name, sample, rover)
            pooled_segments += segments
            for method, texts in outputs.items():
                pooled.setdefault(method, []).extend(texts)
        Scorer(name, pooled_segments, references).print_comparison(pooled)
    print(VOTES, "(the most voted translation is the reference for the other three)")
    voted = load_voted_translations(data).with_columns(
        top=(pl.int_range(pl.len()) == pl.col("wins").arg_max()).over("segment")
    )
    segments, outputs = run_all_methods(VOTES, voted.filter(~pl.col("top")), rover)
    Scorer(VOTES, segments, voted.filter("top")).print_comparison(outputs)


def load_voted_translations(data):
    translations, votes = (
        read_translations(data / VOTES / "translations.tsv"),
        read_votes(data / VOTES / "votes.tsv"),
    )
    return translations.join(votes, on=["segment", "translator"], maintain_order="left")


def measure_evidence_gain(data, _):
    """Print the gain from references and votes, and the correlation of confidence with chrF."""
    for name in (J1, T1, DE, ZH):
        translations, references = load_data_set(data, name)
        baseline = run_consensus(name, translations)
        has_reference = pl.col("segment").is_in(baseline["segment"].sample(fraction=0.2, seed=0).implode())
        with_references = run_consensus(
            name, translations, references=references.filter(has_reference)
        ).filter(~has_reference)
        print(name, "with references for a fifth, scored on the rest")
        outputs = {
            "without": baseline.filter(~has_reference)["text"].to_list(),
            "default": with_references["text"].to_list(),
        }
        Scorer(name, with_references["segment"], references).print_comparison(outputs)
        scorer = Scorer(name, baseline["segment"], references)
        chrf = np.array(
            [
                scorer.compute_score("chrF", row)
                for row in scorer.extract_statistics("chrF", baseline["text"].to_list())
            ]
        )
        review = baseline["review"].to_numpy()
        print(
            f"  confidence against chrF: Spearman {spearmanr(baseline['confidence'], chrf)[0]:.2f}; "
            f"{review.mean():.0%} to review"
        )
    voted = load_voted_translations(data)
    visible_wins = np.random.default_rng(0).binomial(voted["wins"].cast(int).to_numpy(), 0.5)
    voted = voted.with_columns(wins=visible_wins, held_out=pl.col("wins") - visible_wins)
    selections = {
        "a random one": voted.sample(fraction=1, shuffle=True, seed=0),
        "most votes": voted.sample(fraction=1, shuffle=True, seed=0).sort(
            "wins", descending=True, maintain_order=True
        ),
        "no votes": run_consensus(VOTES, voted).select("segment", text="best"),
        "with votes": run_consensus(VOTES, voted, votes=voted).select("segment", text="best"),
    }
    print(VOTES, "with half of the votes: the share of the other half that the starting translation won")
    voted = voted.with_columns(pl.col("text").str.strip_chars())
    for method, selection in selections.items():
        first = selection.unique("segment", keep="first").with_columns(pl.col("text").str.strip_chars())
        held_out_wins = (
            voted.join(first, on=["segment", "text"], how="semi").group_by("segment").agg(pl.mean("held_out"))
        )
        print(f"  {method}: {held_out_wins['held_out'].sum() / voted['held_out'].sum():.1%}")


def print_composed_sample(data, _):
    """Print 50 composed sentences, each below the best submitted translation."""
    for name, count in ((J1, 8), (T1, 4), (VOTES, 23), (DE, 15)):
        composed = run_consensus(name, read_translations(data / name / "translations.tsv")).filter("composed")
        print(f"{name}: {composed.height} composed")
        seed = int(os.environ.get("SEED", "0"))
        for best, text in composed.sample(count, seed=seed)["best", "text"].rows():
            print(f"  - {best}\n  + {text}")


if __name__ == "__main__":
    parts = {
        "quality": measure_quality,
        "four": measure_four_translations,
        "evidence": measure_evidence_gain,
        "sample": print_composed_sample,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("data", nargs="?", type=Path, default=os.environ.get("ADEQUA_TEST_DATA"))
    parser.add_argument("--rover")
    arguments = parser.parse_args()
    if arguments.data is None:
        parser.error("pass DATA, the data directory, or set ADEQUA_TEST_DATA")
    parts[arguments.part](arguments.data, arguments.rover)
