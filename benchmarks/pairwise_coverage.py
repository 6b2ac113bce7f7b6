"""Benchmark of the coverage of the pairwise model's 95% intervals, on simulated five-way rankings.

Segment-by-system and rater-by-system interactions make the comparisons strongly dependent.

Usage: python benchmarks/pairwise_coverage.py
"""

import numpy as np
import polars as pl

import adequa

STUDIES, RATERS, SYSTEMS = 200, 12, 5


def simulate_perceived_quality(rng: np.random.Generator, means: np.ndarray) -> np.ndarray:
    """Return `means` plus noise, rounded so that close translations tie."""
    return np.round(means + rng.normal(0, 0.4, means.shape))


def simulate_study(
    rng: np.random.Generator, strengths: np.ndarray, segments: int, preference_sd: float
) -> pl.DataFrame:
    segment = np.repeat(np.arange(segments), 3)
    rater = rng.random((segments, RATERS)).argsort()[:, :3].ravel()
    quality = rng.normal(strengths, 1, (segments, SYSTEMS))[segment]
    perceived = simulate_perceived_quality(
        rng, quality + rng.normal(0, preference_sd, (RATERS, SYSTEMS))[rater]
    )
    rank = 1 + (perceived[:, None] > perceived[..., None]).sum(-1)
    columns = {"segment": segment.repeat(SYSTEMS), "rater": rater.repeat(SYSTEMS), "score": -rank.ravel()}
    table = pl.DataFrame(columns | {"system": np.tile(np.arange(SYSTEMS), len(segment))})
    return adequa.analyze(table.with_columns(criterion=pl.lit("rank"))).systems.sort("system")


rng = np.random.default_rng(0)
for spread in (0.0, 1.0):
    for segments in (20, 200):
        for rater_sd in (0.0, 0.4):
            strengths = np.linspace(spread, -spread, SYSTEMS)
            perceived = simulate_perceived_quality(
                rng, rng.normal(strengths, np.hypot(1, rater_sd), (200_000, SYSTEMS))
            )
            truth = 0.5 + np.sign(perceived[..., None] - perceived[:, None]).mean(0).sum(1) / 2 / (
                SYSTEMS - 1
            )
            tables = [simulate_study(rng, strengths, segments, rater_sd) for _ in range(STUDIES)]
            coverage = np.mean(
                [(table["low"].to_numpy() < truth) & (truth < table["high"].to_numpy()) for table in tables]
            )
            split_rate = np.mean([table["cluster"].max() > 1 for table in tables])
            case = f"spread {spread}  {segments:3} segments  taste {rater_sd}"
            print(f"{case}  coverage {coverage:.1%}  split {split_rate:.1%}")
