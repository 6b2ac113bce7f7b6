"""Queries and analysis of a chat study's teams, trials and messages, with or without their text."""

from dataclasses import dataclass, replace
from typing import Any

import polars as pl
import sqlalchemy as sa

from adequa.stats import chat as stats
from adequa.stats.analysis import analyze
from adequa.studies.kinds.chat.spec import get_chat_spec
from adequa.studies.kinds.chat.tables import (
    ORIGINAL,
    choices,
    members,
    messages,
    samples,
    teams,
    texts,
    translations,
    trials,
)
from adequa.studies.kinds.rating.results import read_ratings
from adequa.studies.queries import fetch_dataframe
from adequa.studies.store.schema import participants
from adequa.studies.study import Study, load_study
from adequa.version import __version__

SIMULATION_WARNING = "These teams are simulated. They say nothing about how real people choose."

_POLARS_TYPES: dict[type, pl.DataType] = {
    int: pl.Int64(),
    float: pl.Float64(),
    str: pl.String(),
    bool: pl.Boolean(),
}


@dataclass(frozen=True)
class ChatLog:
    """A chat study's events, without message text. Frames join on `team`, `trial` and `message`."""

    teams: pl.DataFrame
    trials: pl.DataFrame
    messages: pl.DataFrame
    translations: pl.DataFrame
    choices: pl.DataFrame

    @property
    def counted_messages(self) -> pl.DataFrame:
        """The messages sent during a scored trial, excluding its feedback phase."""
        return self.messages.filter(pl.col("uncounted_reason").is_null())


def _load_frame(
    connection: sa.Connection, study: Study, source: sa.FromClause, *columns: Any
) -> pl.DataFrame:
    query = sa.select(*columns).select_from(source).where(teams.c.study_id == study.id)
    return fetch_dataframe(
        connection, query, {column.name: _POLARS_TYPES[column.type.python_type] for column in columns}
    )


def read_log(connection: sa.Connection, study: Study) -> ChatLog:
    spec, team, message = get_chat_spec(study), teams.c.number.label("team"), messages.c.id.label("message")
    first, second, team_messages = participants.alias(), participants.alias(), messages.join(teams)
    all_teams = _load_frame(
        connection,
        study,
        teams.join(first, teams.c.first_id == first.c.id).join(second, teams.c.second_id == second.c.id),
        team,
        *teams.c["condition", "state"],
        first.c.number.label("first"),
        second.c.number.label("second"),
        (first.c.excluded | second.c.excluded).label("excluded"),
    ).with_columns(first=pl.format("p{}", "first"), second=pl.format("p{}", "second"))
    all_trials = (
        _load_frame(
            connection,
            study,
            trials.join(teams),
            team,
            trials.c.number.label("trial"),
            *trials.c["first_asks", "target", "picked", "started_at", "ended_at"],
        )
        .join(all_teams, "team")
        .with_columns(
            seconds=pl.col("ended_at") - pl.col("started_at"),
            correct=pl.col("target") == pl.col("picked"),
            counts=(pl.col("trial") > spec.practice) & pl.col("ended_at").is_not_null() & ~pl.col("excluded"),
        )
    )
    all_translations = _load_frame(
        connection,
        study,
        translations.join(team_messages),
        message,
        *translations.c["engine", "seconds", "failure"],
    )
    all_choices = _load_frame(
        connection, study, choices.join(team_messages), message, *choices.c["engine", "chosen", "at"]
    )
    message_columns = messages.c[
        "sequence", "trial", "by_first", "repair", "sent_at", "shown_at", "first_engine", "engine"
    ]
    choice_counts = all_choices.group_by("message").agg(
        views=pl.col("chosen").null_count(), replaces=pl.col("chosen").count()
    )
    uncounted_reason = pl.coalesce(
        pl.when(condition).then(pl.lit(reason))
        for reason, condition in (
            ("excluded", pl.col("excluded")),
            ("practice", pl.col("trial") <= spec.practice),
            ("unfinished", pl.col("ended_at").is_null()),
            ("feedback", pl.col("sent_at") > pl.col("ended_at")),
        )
    )
    all_messages = (
        _load_frame(connection, study, team_messages, team, message, *message_columns)
        .join(choice_counts, "message", "left")
        .with_columns(
            pl.col("views", "replaces").fill_null(0), last_engine=pl.col("engine").replace(ORIGINAL, None)
        )
        .join(all_trials.select("team", "trial", "excluded", "ended_at"), ["team", "trial"], "left")
        .with_columns(uncounted_reason=uncounted_reason)
        .drop("engine", "excluded", "ended_at")
    )
    return ChatLog(
        all_teams.sort("team"),
        all_trials.sort("team", "trial"),
        all_messages.sort("team", "sequence"),
        all_translations,
        all_choices.sort("at"),
    )


def select_original_texts(all_texts: pl.DataFrame) -> pl.DataFrame:
    """Return the rows of `read_texts` that hold a message as its sender typed it."""
    return all_texts.filter(engine=ORIGINAL)


def read_texts(connection: sa.Connection, study: Study) -> pl.DataFrame:
    """Return all message texts and translations. They are personal data, for the study's owner only."""
    source = texts.join(messages).join(teams)
    return _load_frame(connection, study, source, messages.c.id.label("message"), *texts.c["engine", "text"])


def load_rating_studies(connection: sa.Connection, study: Study) -> list[Study]:
    query = sa.select(samples.c.rating_study_id).where(samples.c.study_id == study.id)
    return [load_study(connection, each) for each in sorted(connection.scalars(query))]


def count_waiting_by_language(connection: sa.Connection, study: Study) -> dict[str, int]:
    conditions = (members.c.study_id == study.id, members.c.waiting_since.is_not(None), members.c.present)
    query = sa.select(members.c.language, sa.func.count()).where(*conditions).group_by(members.c.language)
    return dict(connection.execute(query).all())


def analyze_study(connection: sa.Connection, study: Study, log: ChatLog) -> stats.ChatAnalysis:
    spec = get_chat_spec(study)
    completed = log.translations.drop_nulls("seconds")
    available = completed.group_by("message").agg(available=pl.col("failure").null_count())
    counted_messages = log.counted_messages.join(available, "message", "left").with_columns(
        engine="first_engine", repair=pl.col("repair").is_not_null()
    )
    scheduled_engines = [
        spec.get_engine_order(*each)[0] for each in log.messages.select("team", "trial").rows()
    ]
    calls = completed.join(
        log.messages.with_columns(due=pl.Series(scheduled_engines, dtype=pl.String)), "message"
    ).with_columns(
        missed=(pl.col("due") == pl.col("engine"))
        & pl.col("first_engine").ne_missing(pl.col("engine"))
        & pl.col("shown_at").is_not_null()
    )
    sample_scores, kappas, warnings = _load_sample_ratings(connection, study, log)
    frames = (
        (log.trials.filter("counts"), stats.TRIAL_SCHEMA),
        (counted_messages, stats.MESSAGE_SCHEMA),
        (calls, stats.CALL_SCHEMA),
        (sample_scores, stats.RATED_SCHEMA),
    )
    analysis = stats.analyze_chat(
        spec.engines, *(frame.select(*schema).cast(pl.Schema(schema)) for frame, schema in frames)
    )
    for engine, missed_count in (
        analysis.latency.filter(pl.col("missed") > 0).select("engine", "missed").rows()
    ):
        warnings.append(
            f"{engine} failed or was late for {missed_count:,} of the messages that it should have shown. "
            "Each is credited to the engine that was shown."
        )
    if excluded_count := log.teams["excluded"].sum():
        warnings.append(f"Teams left out for an excluded member: {excluded_count}.")
    uncounted = log.messages.filter(pl.col("views") > 0).drop_nulls("uncounted_reason")
    return replace(
        analysis,
        uncounted_views=dict(
            uncounted.group_by("uncounted_reason").agg(pl.sum("views")).sort("uncounted_reason").rows()
        ),
        ratings=[*map(_clip_interval, analysis.ratings)],
        rater_agreement=kappas,
        simulated=study.simulated,
        warnings=[SIMULATION_WARNING] * study.simulated + warnings,
        signature=format_signature(study),
    )


def _clip_interval(mean: stats.Record) -> stats.Record:
    """Clip the t-interval of `mean` to the rating scale, 1 to 5, which it can exceed in small samples."""
    return (
        mean if mean["low"] is None else mean | {"low": max(mean["low"], 1.0), "high": min(mean["high"], 5.0)}
    )


def format_signature(study: Study) -> str:
    spec = get_chat_spec(study)
    return (
        f"adequa:{__version__}|kind:chat|task:{'free' if spec.free_chat else 'pictures'}"
        f"|trials:{spec.practice}+{spec.trials}|fallback:{spec.fallback_seconds:g}s|tests:t,two-sided,holm"
    )


def _load_sample_ratings(
    connection: sa.Connection, study: Study, log: ChatLog
) -> tuple[pl.DataFrame, list[dict[str, Any]], list[str]]:
    """Return the sampled messages' mean scores, the raters' linear kappas, and warnings."""
    frames, kappas, warnings = [pl.DataFrame(schema=stats.RATED_SCHEMA)], [], []
    unrated_names = []
    included_teams = log.teams.filter(~pl.col("excluded"))["team"].to_list()
    for sample in load_rating_studies(connection, study):
        ratings, language = read_ratings(connection, sample, texts=False), sample.spec.source_language
        if ratings.rows.is_empty():
            unrated_names.append(sample.name)
            continue
        if sample.simulated:
            warnings.append(f"The ratings in {sample.name} are simulated.")
        for criterion, result in analyze(ratings, method="mean").criteria.items():
            scores = result.items.select("item", "score").join(ratings.items, "item").drop_nulls("score")
            scores = scores.filter(
                pl.col("segment").str.extract("([0-9]+)").cast(pl.Int64, strict=False).is_in(included_teams)
            )
            labelled = scores.with_columns(
                language=pl.lit(language), criterion=pl.lit(criterion), engine="system"
            )
            frames.append(labelled.select(*stats.RATED_SCHEMA))
            kappas.append(
                {"criterion": criterion, "language": language, "kappa_linear": result.agreement.kappa_linear}
            )
    if unrated_names:
        warnings.append(f"The messages in {' and '.join(unrated_names)} have no ratings yet.")
    return pl.concat(frames), kappas, warnings
