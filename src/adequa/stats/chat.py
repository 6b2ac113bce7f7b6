"""User choice as a measure of translation quality (Ogden, An, Ishikawa and Zacharski).

Participants open the alternatives when a translation is inadequate, so fewer views mean a better engine.
Every message is credited to the engine that was displayed first. A trial in which one engine replaced
another counts for each by its share of the translated messages.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, fields
from itertools import combinations
from typing import Any

import polars as pl

from adequa.stats.strict_json import to_strict_json
from adequa.stats.t_tests import TTestResult, apply_holm_correction, run_one_sample_test, run_two_sample_test

Record = dict[str, Any]

ALPHA = 0.05
CONDITIONS = ("single", "multiple", "control")
TASK_MEASURES = ("seconds", "correct", "messages", "repairs")
VIEWS = "views_per_trial"
CHOICE_MEASURES = (VIEWS, "replaces_per_trial")

_TEXT, _INTEGER, _FLOAT = pl.String(), pl.Int64(), pl.Float64()
# Finished trials that count. `correct` is 1 or 0, and null in a free chat.
TRIAL_SCHEMA = {"team": _TEXT, "condition": _TEXT, "trial": _INTEGER, "seconds": _FLOAT, "correct": _FLOAT}
# `engine` is null where no translation was displayed, and `available` counts those generated.
MESSAGE_SCHEMA = {"team": _TEXT, "trial": _INTEGER, "engine": _TEXT}
MESSAGE_SCHEMA |= dict.fromkeys(("repair", "views", "replaces", "available"), _INTEGER)
# `missed` is 1 where this engine was scheduled, but another engine's output was displayed.
CALL_SCHEMA = {"engine": _TEXT, "seconds": _FLOAT, "failure": _TEXT, "missed": _INTEGER}
# A sampled message's translation, with its raters' score.
RATED_SCHEMA = {"language": _TEXT, "criterion": _TEXT, "segment": _TEXT, "engine": _TEXT, "score": _FLOAT}


@dataclass(frozen=True)
class ChatAnalysis:
    """The results of a chat study. Means of ratings are over messages; all other means are over teams."""

    teams: pl.DataFrame
    conditions: list[Record]
    condition_tests: list[Record]
    engines: list[Record]
    engine_tests: list[Record]
    view_tests: list[Record]
    latency: pl.DataFrame
    ratings: list[Record]
    rating_tests: list[Record]
    # For each pair of engines and each criterion: agree, disagree or undecided.
    choice_versus_ratings: list[Record]
    totals: dict[str, int]
    # Views that the transcripts show and `totals` omits, by reason: excluded, practice, unfinished, feedback.
    uncounted_views: dict[str, int] = field(default_factory=dict)
    rater_agreement: list[Record] = field(default_factory=list)
    simulated: bool = False
    warnings: list[str] = field(default_factory=list)
    signature: str = ""

    def to_json(self) -> str:
        return to_strict_json({item.name: getattr(self, item.name) for item in fields(self)})


def analyze_chat(
    engines: Sequence[str],
    trials: pl.DataFrame,
    messages: pl.DataFrame,
    calls: pl.DataFrame,
    rated: pl.DataFrame,
) -> ChatAnalysis:
    """Return means, t-tests and latency statistics of a chat study, by condition and engine.

    `trials`, `messages`, `calls` and `rated` follow TRIAL_SCHEMA, MESSAGE_SCHEMA, CALL_SCHEMA and
    RATED_SCHEMA. `engines` gives the engine order.
    """
    messages = messages.join(trials, ["team", "trial"], "semi")
    counts = messages.group_by("team", "trial").agg(messages=pl.len(), repairs=pl.col("repair").sum())
    trials = trials.join(counts, ["team", "trial"], "left", maintain_order="left")
    trials = trials.with_columns(pl.col("messages", "repairs").fill_null(0))
    teams, team_totals = _summarize_team_engines(trials, messages), _summarize_teams(trials, messages)
    engine_tests = [
        {"condition": condition, "measure": measure, **test}
        for condition, measures in (("multiple", CHOICE_MEASURES + TASK_MEASURES), ("single", TASK_MEASURES))
        for measure in measures
        for test in _run_paired_tests(teams.filter(condition=condition), engines, "team", measure)
    ]
    view_tests = [test for test in engine_tests if test["measure"] == VIEWS]
    rating_tests = [
        {"criterion": criterion, **test}
        for criterion in rated["criterion"].unique(maintain_order=True)
        for test in _run_paired_tests(rated.filter(criterion=criterion), engines, "segment", "score")
    ]
    ordered = teams.sort(_encode_order("condition", CONDITIONS), _encode_order("engine", engines)).drop_nulls(
        "engine"
    )
    return ChatAnalysis(
        teams=teams,
        conditions=list(_iter_means(team_totals, ("condition", "available"), TASK_MEASURES)),
        condition_tests=list(_compare_conditions(team_totals, teams, engines)),
        engines=list(_iter_means(ordered, ("condition", "engine"), CHOICE_MEASURES + TASK_MEASURES)),
        engine_tests=[test for test in engine_tests if test["measure"] != VIEWS],
        view_tests=view_tests,
        latency=_summarize_latency(calls).sort(_encode_order("engine", engines)),
        ratings=list(
            _iter_means(
                rated.sort("criterion", "language", _encode_order("engine", engines)),
                ("criterion", "language", "engine"),
                ("score",),
            )
        ),
        rating_tests=rating_tests,
        choice_versus_ratings=list(_compare_choice_with_ratings(view_tests, rating_tests)),
        totals={"teams": team_totals.height, "trials": trials.height, "messages": messages.height}
        | {name: int(messages[name].sum()) for name in ("views", "replaces")},
    )


def is_significant(test: Record) -> bool:
    p = test.get("p_holm", test["p"])
    return p is not None and p < ALPHA


def _encode_order(column: str, order: Sequence[str]) -> pl.Expr:
    return pl.col(column).replace_strict(list(order), list(range(len(order))), default=None)


def _summarize_teams(trials: pl.DataFrame, messages: pl.DataFrame) -> pl.DataFrame:
    """Return each team's mean task measures and median `available` count, as in Ogden et al."""
    available = (
        messages.drop_nulls("engine").group_by("team").agg(pl.col("available").quantile(0.5, "higher"))
    )
    return (
        trials.group_by("team", "condition")
        .agg(pl.col(TASK_MEASURES).mean())
        .join(available, "team", "left")
        .with_columns(available=pl.when(condition="multiple").then(pl.col("available").cast(_INTEGER)))
        .sort(_encode_order("condition", CONDITIONS), "available", "team")
    )


def _summarize_team_engines(trials: pl.DataFrame, messages: pl.DataFrame) -> pl.DataFrame:
    shares = (
        messages.drop_nulls("engine")
        .group_by("team", "trial", "engine")
        .agg(pl.len(), pl.col("views", "replaces").sum())
        .with_columns(share=pl.col("len") / pl.col("len").sum().over("team", "trial"))
    )
    share, could_choose = pl.col("share"), pl.col("condition") == "multiple"
    return (
        trials.join(shares, ["team", "trial"], "left", maintain_order="left")
        .filter(share.is_not_null() | (pl.col("condition") == "control"))
        .with_columns(share.fill_null(1.0))
        .group_by("team", "condition", "engine")
        .agg(
            share.sum().alias("trials"),
            *(
                (pl.col(name).sum() / share.sum()).alias(f"{name}_per_trial")
                for name in ("views", "replaces")
            ),
            *(
                pl.when(pl.col(name).count() > 0).then((pl.col(name) * share).sum() / share.sum())
                for name in TASK_MEASURES
            ),
        )
        .with_columns(pl.when(could_choose).then(name).alias(name) for name in CHOICE_MEASURES)
        .sort(pl.col("team").str.len_chars(), "team", "engine")
    )


def _iter_means(frame: pl.DataFrame, keys: tuple[str, ...], measures: Sequence[str]) -> Iterator[Record]:
    for values, group in frame.group_by(keys, maintain_order=True):
        for measure in measures:
            if len(observed := group[measure].drop_nulls()):
                mean, low, high, *_ = run_one_sample_test(observed)
                if low is not None and high is not None:
                    low, high = max(low, 0.0), min(high, 1.0) if measure == "correct" else high
                key_values = dict(zip(keys, values, strict=True))
                yield {
                    **key_values,
                    "measure": measure,
                    "mean": mean,
                    "low": low,
                    "high": high,
                    "n": len(observed),
                }


def _to_test_record(estimate: TTestResult) -> Record:
    record = estimate._asdict()
    return {"difference": record.pop("mean"), **record}


def _run_paired_tests(frame: pl.DataFrame, engines: Sequence[str], unit: str, measure: str) -> list[Record]:
    """Return a paired t-test of first minus second for every two `engines`, with Holm's correction.

    Each test uses the values of `unit` that have `measure` for both engines.
    """
    tests, observed = [], frame.select(unit, "engine", measure).drop_nulls()
    for first, second in combinations(engines, 2):
        paired = observed.filter(engine=first).join(observed.filter(engine=second), unit).sort(unit)
        if paired.height:
            tests.append(
                {
                    "engines": [first, second],
                    **_to_test_record(run_one_sample_test(paired[measure] - paired[f"{measure}_right"])),
                }
            )
    return [
        test | {"p_holm": p}
        for test, p in zip(tests, apply_holm_correction([test["p"] for test in tests]), strict=True)
    ]


def _compare_conditions(
    team_totals: pl.DataFrame, teams: pl.DataFrame, engines: Sequence[str]
) -> Iterator[Record]:
    comparisons: list[tuple[tuple[str, str], str | None, pl.DataFrame]] = [
        (("translated", "control"), None, team_totals),
        (("single", "multiple"), None, team_totals),
        *((("single", "multiple"), engine, teams.filter(engine=engine)) for engine in engines),
    ]
    for names, engine, frame in comparisons:
        members = (["single", "multiple"] if name == "translated" else [name] for name in names)
        groups = [frame.filter(pl.col("condition").is_in(conditions)) for conditions in members]
        for measure in TASK_MEASURES:
            estimate = run_two_sample_test(*(group[measure].drop_nulls() for group in groups))
            if estimate.mean is not None:
                yield {
                    "conditions": list(names),
                    "engine": engine,
                    "measure": measure,
                    **_to_test_record(estimate),
                }


def _summarize_latency(calls: pl.DataFrame) -> pl.DataFrame:
    seconds = pl.col("seconds").filter(pl.col("failure").is_null())
    return calls.group_by("engine").agg(
        calls=pl.len(),
        failures=pl.col("failure").count(),
        missed=pl.col("missed").sum(),
        median_seconds=seconds.median(),
        p95_seconds=seconds.quantile(0.95, "linear"),
        causes=pl.col("failure").drop_nulls().unique().sort(),
    )


def _compare_choice_with_ratings(view_tests: list[Record], rating_tests: list[Record]) -> Iterator[Record]:
    for views in view_tests:
        for scores in (test for test in rating_tests if test["engines"] == views["engines"]):
            by_choice = views["engines"][views["difference"] > 0] if is_significant(views) else None
            by_ratings = scores["engines"][scores["difference"] < 0] if is_significant(scores) else None
            verdict = (
                "undecided"
                if not (by_choice and by_ratings)
                else "agree"
                if by_choice == by_ratings
                else "disagree"
            )
            outcome = {"by_choice": by_choice, "by_ratings": by_ratings, "verdict": verdict}
            yield {"engines": views["engines"], "criterion": scores["criterion"], **outcome}
