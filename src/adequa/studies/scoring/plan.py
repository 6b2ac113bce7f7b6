"""Validates a scorer's input and estimates its paid calls, before anything is sent."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass, field

import polars as pl

from adequa.errors import InputError, Message, Setting
from adequa.services.scorers.judge import Judge
from adequa.services.scorers.metrics import AgreementScorer, check_several_outputs
from adequa.services.scorers.prompt import build_item_messages
from adequa.services.scorers.registry import ScorerInfo, ScorerRegistry
from adequa.services.scorers.scorer import Question, Scorer
from adequa.studies.machine_translation import load_configured_engines
from adequa.studies.scoring.cache import load_judgments, open_cache
from adequa.studies.store import Store

_REGISTRY = ScorerRegistry(load_configured_engines)
_TEXT_COLUMNS = ("system", "segment", "document", "source", "translation", "reference", "instructions")


@dataclass(frozen=True)
class Estimate:
    """The calls that a scorer needs, without retries. `host` is None for a scorer that sends nothing."""

    scorer: str
    host: str | None
    item_count: int
    cached_count: int = 0
    call_count: int = 0
    input_tokens: int = 0
    output_tokens: int = 0

    def __str__(self) -> str:
        if self.host is None:
            return f"{self.scorer}: {self.item_count:,} translations, scored on this machine."
        cached = f"{self.cached_count:,} of {self.item_count:,} translations have a cached reply."
        if not self.call_count:
            return f"{self.scorer}: no calls. {cached}"
        return (
            f"{self.scorer}: {self.call_count:,} call{'s' * (self.call_count != 1)} to {self.host}, with "
            f"about {self.input_tokens:,} input and {self.output_tokens:,} output tokens."
            + f" {cached}"
            * bool(self.cached_count)
        )


@dataclass(frozen=True)
class ScoringPlan:
    """A scorer and its input.

    `rows` are the scorable items, with their `index` in `item_ids` and, for a judge, the `digest` of their
    message. `messages` maps each digest to its message, in the order of the calls.
    """

    scorer: Scorer | Judge
    item_ids: pl.Series
    rows: pl.DataFrame
    estimate: Estimate
    messages: dict[str, str] = field(default_factory=dict)


def list_scorers() -> list[ScorerInfo]:
    return _REGISTRY.list_scorers()


def validate_scorer_names(names: Iterable[str], *, has_reference: bool = True) -> None:
    """Raise InputError if one of `names` is unknown, cannot run, or needs a reference that is missing."""
    for name in names:
        available = {info.name: info for info in list_scorers()}
        if name not in available:
            raise InputError(
                f"There is no scorer {name[:40]!r}. Choose from: {', '.join(available)}.", field="scorers"
            )
        if problem := available[name].problem:
            raise InputError(f"The scorer {name!r} cannot run. {problem}", field="scorers")
        if available[name].needs_reference and not has_reference:
            raise _build_reference_error(name)


def _build_reference_error(name: str) -> InputError:
    return InputError(
        Message(
            f"The scorer {name!r} needs a reference. Give one ",
            Setting("reference", preposition="with"),
            ", or choose a scorer that needs none, such as agreement.",
        )
    )


def plan_scoring(store: Store | None, name: str, items: pl.DataFrame, question: Question) -> ScoringPlan:
    """Return the plan for scoring `items` with the scorer `name`. Raises InputError. Nothing is sent.

    `items` has the columns `item`, `system`, `segment`, `source` and `translation`, and optionally
    `reference`, `document` and `instructions`. Each system's rows are in document order. If `store` is None,
    a judge opens the default database.
    """
    scorer = _REGISTRY.create_scorer(name, question)
    rows = _normalize_items(items)
    if scorer.needs_reference:
        rows = rows.filter(pl.col("reference").str.strip_chars() != "")
        if rows.is_empty():
            raise _build_reference_error(name)
    if isinstance(scorer, AgreementScorer):
        check_several_outputs(rows)
    if not isinstance(scorer, Judge):
        return ScoringPlan(scorer, items["item"], rows, Estimate(name, None, rows.height))
    item_messages = build_item_messages(question, rows.drop("index"))
    digests = [scorer.compute_cache_key(message) for message in item_messages]
    # Whole segments in a fixed pseudo-random order, so that a capped run is a random sample of segments.
    order = [hashlib.sha256(segment.encode()).digest() for segment in rows["segment"]]
    messages = {digests[row]: item_messages[row] for row in sorted(range(rows.height), key=order.__getitem__)}
    with open_cache(store) as cache_store:
        cached = load_judgments(cache_store, list(messages))
    uncached = [message for digest, message in messages.items() if digest not in cached]
    cached_count = sum(digest in cached for digest in digests)
    estimate = Estimate(
        name, scorer.host, rows.height, cached_count, len(uncached), *scorer.estimate_tokens(uncached)
    )
    rows = rows.select("index", digest=pl.Series(digests, dtype=pl.String))
    return ScoringPlan(scorer, items["item"], rows, estimate, messages)


def _normalize_items(items: pl.DataFrame) -> pl.DataFrame:
    rows = items.with_columns(pl.lit(None).alias(name) for name in _TEXT_COLUMNS if name not in items.columns)
    rows = rows.select(pl.col("item", *_TEXT_COLUMNS).cast(pl.String))
    rows = rows.with_columns(pl.col("translation").fill_null(""), segment=pl.coalesce("segment", "item"))
    return rows.drop("item").with_row_index()
