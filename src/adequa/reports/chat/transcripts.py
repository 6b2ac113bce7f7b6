"""Exports chat transcripts as an HTML page or a table. Only the study's owner may access them."""

from typing import Any

import polars as pl

from adequa.errors import NotFoundError
from adequa.reports.page import render_page
from adequa.reports.tables import describe_truncation
from adequa.studies.kinds.chat.results import (
    SIMULATION_WARNING,
    format_signature,
    read_log,
    read_texts,
    select_original_texts,
)
from adequa.studies.kinds.chat.spec import get_chat_spec
from adequa.studies.queries import convert_to_utc, load_participant_table
from adequa.studies.store import Store
from adequa.studies.study import Study

# A page holds whole teams, up to this many translations and untranslated messages.
MAX_ROWS = 12_000
# The predefined clarification messages, in the order of their buttons in the chat window.
REPAIRS = (
    "I don’t understand.",
    "Please say it another way.",
    "Please use simpler words.",
    "Is that a yes or a no?",
    "That is not what I meant.",
    "Did you understand me?",
    "Now I understand.",
)


def load_message_table(store: Store, study: Study) -> pl.DataFrame:
    """Return the chat log as a table with one row per message and engine.

    A message without translations, or a trial without messages, has one row.
    """
    with store.read() as connection:
        log, texts = read_log(connection, study), read_texts(connection, study)
        participants = load_participant_table(connection, study)
    spec = get_chat_spec(study)
    choices = (
        log.choices.with_columns(convert_to_utc("at"))
        .group_by("message")
        .agg(choices=pl.struct("at", "engine", "chosen"))
    )
    translations = log.translations.join(texts, ["message", "engine"], "left")
    is_source = pl.col("by_first") | (pl.col("condition") == "control")
    return (
        log.trials.join(log.messages, ["team", "trial"], "left")
        .join(select_original_texts(texts).select("message", "text"), "message", "left")
        .join(translations.rename({"text": "translation", "seconds": "engine_seconds"}), "message", "left")
        .join(choices, "message", "left")
        .sort("team", "trial", "sequence", "engine")
        .select(
            pl.col("team").cast(pl.String),
            "condition",
            "trial",
            (pl.col("trial") <= spec.practice).alias("practice"),
            "excluded",
            pl.when(pl.col("target").is_not_null())
            .then(pl.when("first_asks").then("first").otherwise("second"))
            .alias("asker"),
            convert_to_utc("started_at"),
            "seconds",
            "correct",
            "sequence",
            pl.when("by_first").then("first").when(~pl.col("by_first")).then("second").alias("rater"),
            pl.when(is_source)
            .then(pl.lit(spec.source_language))
            .when(~is_source)
            .then(pl.lit(spec.target_language))
            .alias("language"),
            convert_to_utc("sent_at"),
            convert_to_utc("shown_at"),
            "text",
            pl.col("repair").replace_strict(dict(enumerate(REPAIRS)), default=None, return_dtype=pl.String),
            *("first_engine", "last_engine", "views", "replaces", "choices", "uncounted_reason"),
            *("engine", "translation", "engine_seconds", "failure"),
            pl.lit(study.simulated).alias("simulated"),
        )
        .join(participants, "rater", "left", maintain_order="left")
    )


def render_transcripts(store: Store, study: Study, team: str | None = None) -> str:
    """Render the conversation of `team`, or of as many teams as fit MAX_ROWS, as one offline page.

    Raises NotFoundError if `team` is unknown or has not started.
    """
    rows = load_message_table(store, study)
    if team is not None and (rows := rows.filter(team=team)).is_empty():
        raise NotFoundError(f"{study.name} has no team {team!r} that has begun.")
    sizes = rows["team"].rle().struct.field("len")
    included_sizes = sizes.filter(sizes.cum_sum() <= max(MAX_ROWS, sizes.head(1).sum()))
    rows = rows.head(int(included_sizes.sum()))
    teams: dict[str, dict[int, dict[int | None, list[dict[str, Any]]]]] = {}
    for row in rows.drop("choices", "started_at", "sent_at", "shown_at", "consented", "finished").iter_rows(
        named=True
    ):
        teams.setdefault(row["team"], {}).setdefault(row["trial"], {}).setdefault(row["sequence"], []).append(
            row
        )
    return render_page(
        "chat_transcripts.html",
        title=study.name,
        simulated=SIMULATION_WARNING * study.simulated,
        signature=format_signature(study),
        teams=teams,
        truncation_notice=describe_truncation(len(included_sizes), len(sizes), "first teams"),
        spec=get_chat_spec(study),
    )
