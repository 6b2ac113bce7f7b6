"""Executes a scoring plan."""

import json
from collections import Counter
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass

import polars as pl

from adequa.errors import InputError, Message, Setting
from adequa.progress import report_progress
from adequa.services.scorers.judge import Judge
from adequa.services.scorers.reply import Judgment, compute_score
from adequa.services.scorers.scorer import Scorer
from adequa.studies.scoring.cache import load_judgments, open_cache
from adequa.studies.scoring.judge_run import JudgeRun
from adequa.studies.scoring.plan import ScoringPlan
from adequa.studies.store import Store

_RESULT_SCHEMA = pl.Schema(
    {"index": pl.UInt32, "score": pl.Float64, "spans": pl.String, "criteria": pl.String}
)
_MAX_REPORTED_REASONS = 3

ScoresListener = Callable[[pl.DataFrame], object]


@dataclass(frozen=True)
class ScorerSummary:
    """The counts of one run. Tokens are those that the server reported.

    `is_complete` is false if the run was capped or stopped before it had tried every item.
    """

    scorer: str
    signature: str
    scored_count: int
    missing_count: int
    cached_count: int = 0
    call_count: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    is_complete: bool = True

    def __str__(self) -> str:
        text = f"{self.scorer}: {self.scored_count:,} scored, {self.missing_count:,} missing"
        if self.cached_count or self.call_count:
            text += f", {self.cached_count:,} from the cache. Calls: {self.call_count:,}"
        if self.input_tokens:
            text += f", with {self.input_tokens:,} input and {self.output_tokens:,} output tokens"
        return f"{text}."


@dataclass(frozen=True)
class ScoringResult:
    """`scores` has `item`, `score`, and the JSON columns `spans` and `criteria`, in the items' order."""

    scores: pl.DataFrame
    summary: ScorerSummary
    warnings: tuple[str, ...]


def run_scoring(
    store: Store | None,
    plan: ScoringPlan,
    max_calls: int | None = None,
    on_scores: ScoresListener | None = None,
    should_stop: Callable[[], object] | None = None,
    authorize_call: Callable[[], bool] = lambda: True,
) -> ScoringResult:
    """Score the items of `plan`, with at most `max_calls` billable calls including retries.

    `on_scores` receives new scores, and `should_stop` is polled between a judge's calls, both in the calling
    thread. `authorize_call` precedes each call, in any thread, and prevents it by returning False. Raises
    ServiceError if a judge's server fails. Its valid replies are cached in any case.
    """
    listener = on_scores or (lambda scores: None)
    if not isinstance(plan.scorer, Judge):
        return _run_local_scorer(plan, plan.scorer, listener)
    with open_cache(store) as cache_store:
        return _run_judge(
            cache_store,
            plan,
            plan.scorer,
            max_calls,
            listener,
            should_stop or (lambda: False),
            authorize_call,
        )


def _run_local_scorer(plan: ScoringPlan, scorer: Scorer, on_scores: ScoresListener) -> ScoringResult:
    name = plan.estimate.scorer
    report_progress(f"Scoring with {name}")
    values = [None if value is None else float(value) for value in scorer.score(plan.rows.drop("index"))]
    if len(values) != plan.rows.height:
        raise InputError(
            f"The scorer {name!r} returned {len(values):,} scores for {plan.rows.height:,} items."
        )
    scored = plan.rows.select("index", score=pl.Series(values, dtype=pl.Float64), spans=None, criteria=None)
    scored = scored.cast(_RESULT_SCHEMA).filter(pl.col("score").is_finite())
    on_scores(_add_item_ids(plan, scored))
    summary = ScorerSummary(name, scorer.signature, scored.height, len(plan.item_ids) - scored.height)
    warnings = []
    if missing_count := plan.rows.height - scored.height:
        warnings.append(f"{name} has no score for {_format_share(missing_count, plan)}.")
    return _build_result(plan, scored, summary, warnings)


def _run_judge(
    store: Store,
    plan: ScoringPlan,
    judge: Judge,
    max_calls: int | None,
    on_scores: ScoresListener,
    should_stop: Callable[[], object],
    authorize_call: Callable[[], bool],
) -> ScoringResult:
    name, frames = plan.estimate.scorer, [pl.DataFrame(schema=_RESULT_SCHEMA)]
    indices_by_digest = dict(plan.rows.group_by("digest").agg("index").iter_rows())

    def publish_judgments(judgments: dict[str, Judgment]) -> int:
        rows = [
            (index, *_serialize_judgment(judge, judgment))
            for digest, judgment in judgments.items()
            for index in indices_by_digest[digest]
        ]
        if rows:
            frames.append(pl.DataFrame(rows, _RESULT_SCHEMA, orient="row"))
            on_scores(_add_item_ids(plan, frames[-1]))
        return len(rows)

    # The cache is read again, since another run may have added to it after the plan was made.
    cached = load_judgments(store, list(plan.messages))
    cached_count = publish_judgments(cached)
    pending = {digest: message for digest, message in plan.messages.items() if digest not in cached}
    run, judged_count = JudgeRun(store, judge, pending, max_calls, bool(cached), authorize_call), 0
    if should_stop():
        run.stop()
    with closing(run.iter_judgments()) as batches:
        for judgments in batches:
            publish_judgments(judgments)
            judged_count += len(judgments)
            report_progress(f"Scoring with {name}", (judged_count + run.failure_count) / max(len(pending), 1))
            if should_stop():
                run.stop()
    scored, is_complete = pl.concat(frames), judged_count + run.failure_count == len(pending)
    summary = ScorerSummary(
        name,
        judge.signature,
        scored.height,
        len(plan.item_ids) - scored.height,
        cached_count,
        run.call_count,
        run.input_tokens,
        run.output_tokens,
        is_complete,
    )
    warnings = [_describe_failures(name, run.failure_counts)] if run.failure_counts else []
    if not is_complete and run.call_count == max_calls:
        warnings.append(
            Message(
                f"{name} reached the cap ",
                Setting("max_calls", max_calls),
                f" with no score for {_format_share(plan.rows.height - scored.height, plan)}. Run it again "
                "to continue; cached replies are not bought again.",
            )
        )
    return _build_result(plan, scored, summary, warnings)


def _serialize_judgment(judge: Judge, judgment: Judgment) -> tuple[float, str | None, str]:
    score, spans = compute_score(judge.question, judgment), judgment["spans"]
    return (
        score,
        None if spans is None else json.dumps(spans),
        json.dumps(judgment["scores"] or {"mqm": score}),
    )


def _describe_failures(name: str, failure_counts: Counter[str]) -> str:
    reasons = "; ".join(
        f"{reason} ({count:,})" for reason, count in failure_counts.most_common(_MAX_REPORTED_REASONS)
    )
    return (
        f"{name} gave no valid reply to {failure_counts.total():,} of its requests, so their scores are "
        f"missing: {reasons}. Another run retries them."
    )


def _format_share(count: int, plan: ScoringPlan) -> str:
    return f"{count:,} of {len(plan.item_ids):,} translations"


def _add_item_ids(plan: ScoringPlan, scored: pl.DataFrame) -> pl.DataFrame:
    return scored.select(plan.item_ids.gather(scored["index"]), pl.exclude("index"))


def _build_result(
    plan: ScoringPlan, scored: pl.DataFrame, summary: ScorerSummary, warnings: list[str]
) -> ScoringResult:
    if skipped_count := len(plan.item_ids) - plan.rows.height:
        warnings.append(f"{summary.scorer} has no reference for {_format_share(skipped_count, plan)}.")
    all_items = plan.item_ids.to_frame().with_row_index()
    scores = all_items.join(scored, on="index", how="left", maintain_order="left").drop("index")
    return ScoringResult(scores, summary, tuple(warnings))
