"""Loads the sentences, translations and votes of a translation study, for its results and exports."""

from dataclasses import dataclass
from functools import cache

import polars as pl
import sqlalchemy as sa

from adequa.studies.kinds.translation.sentences import TEXT_COLUMNS
from adequa.studies.kinds.translation.tables import BENCHMARK, IS_PAIR, decisions, unit_exclusions
from adequa.studies.kinds.translation.voting import load_team_ids
from adequa.studies.queries import fetch_dataframe, load_current_answers
from adequa.studies.store.schema import assignments, participants, units
from adequa.studies.study import Study
from adequa.text.tournament import make_token_key

_VALUE = pl.Struct({**dict.fromkeys(("text", "choice", "left", "right"), pl.String), "pasted": pl.Float64})


@dataclass(frozen=True)
class CollectedData:
    """The sentences, answers and open work of a translation study."""

    # segment, source, mt, reference, benchmark, and `decided`: the requester's wording, or null.
    sentences: pl.DataFrame
    # Every translation and vote, including those of excluded participants.
    answers: pl.DataFrame
    # The translations of non-excluded participants, in the layout of `formats.translations`.
    translations: pl.DataFrame
    # The valid votes, as rows of segment, winner, loser and voter. A text's id is its first author.
    votes: pl.DataFrame
    open_pair_count: int
    # Open pairs and sentences for which no current participant is eligible.
    unassignable_pair_count: int
    unassignable_sentence_count: int

    @property
    def references(self) -> pl.DataFrame:
        """The reference translations of the sentences that have a translation."""
        references = self.sentences.select("segment", text="reference").drop_nulls()
        return references.join(self.translations, on="segment", how="semi", maintain_order="left")


def load_collected_data(connection: sa.Connection, study: Study) -> CollectedData:
    sentences = read_sentences(connection, study)
    answers = (
        load_current_answers(connection, study)
        .with_columns(pl.col("value").str.json_decode(_VALUE))
        .unnest("value")
        .rename({"unit": "segment"})
        .select(
            "segment", "rater", "excluded", "text", "pasted", "left", "right", "choice", "seconds", "time"
        )
    )
    included = answers.filter(~pl.col("excluded"))
    translations = (
        sentences.select("segment", "source", "mt")
        .join(included.drop_nulls("text"), on="segment", maintain_order="left_right")
        .select("segment", pl.col("rater").alias("translator"), "text", "source", "mt", "seconds", "pasted")
    )
    votes = _resolve_votes(translations, included.filter(pl.col("choice") != "tie"))
    return CollectedData(sentences, answers, translations, votes, *_count_open_units(connection, study))


def read_sentences(connection: sa.Connection, study: Study) -> pl.DataFrame:
    query = sa.select(units.c.segment, units.c.content, units.c.weight == BENCHMARK)
    query = query.where(units.c.study_id == study.id, ~IS_PAIR).order_by(units.c.id)
    stored = fetch_dataframe(
        connection, query, {"segment": pl.String(), "content": pl.String(), "benchmark": pl.Boolean()}
    )
    decision_query = sa.select(*decisions.c["segment", "text"]).where(decisions.c.study_id == study.id)
    decision_rows = fetch_dataframe(
        connection,
        decision_query.order_by(decisions.c.id),
        dict.fromkeys(("segment", "decided"), pl.String()),
    )
    return (
        stored.with_columns(
            pl.col("content").str.json_decode(pl.Struct(dict.fromkeys(TEXT_COLUMNS, pl.String)))
        )
        .unnest("content")
        .join(decision_rows.unique("segment", keep="last"), on="segment", how="left", maintain_order="left")
    )


def _resolve_votes(translations: pl.DataFrame, raw_votes: pl.DataFrame) -> pl.DataFrame:
    """Return `raw_votes` with each text replaced by its first author, omitting authors' own votes."""
    authors: dict[tuple[str, tuple[str, ...]], list[str]] = {}
    get_token_key = cache(make_token_key)
    voted_on = translations.join(raw_votes, on="segment", how="semi", maintain_order="left")
    for segment, translator, text in voted_on.select("segment", "translator", "text").iter_rows():
        authors.setdefault((segment, get_token_key(text)), []).append(translator)
    rows = []
    for segment, voter, choice, *texts in raw_votes.select(
        "segment", "rater", "choice", "left", "right"
    ).iter_rows():
        winners, losers = (
            authors.get((segment, get_token_key(t))) for t in (texts if choice == "left" else texts[::-1])
        )
        if winners and losers and voter not in winners + losers:
            rows.append((segment, winners[0], losers[0], voter))
    return pl.DataFrame(rows, dict.fromkeys(("segment", "winner", "loser", "voter"), pl.String), orient="row")


def _count_open_units(connection: sa.Connection, study: Study) -> tuple[int, int, int]:
    """Return the counts of open pairs, and of open pairs and sentences with no eligible participant."""
    open_count = sa.select(sa.func.count()).where(units.c.study_id == study.id, units.c.open)
    open_pair_count = connection.execute(open_count.where(IS_PAIR)).scalar_one()
    if not (team_ids := load_team_ids(connection, study)):
        return open_pair_count, 0, 0

    def build_exists_clause(table: sa.Table, *conditions: sa.ColumnElement[bool]) -> sa.Exists:
        join_conditions = (table.c.unit_id == units.c.id, table.c.participant_id == participants.c.id)
        return sa.exists().where(*join_conditions, *conditions).correlate_except(table)

    has_eligible_participant = sa.exists().where(
        participants.c.id.in_(team_ids),
        ~build_exists_clause(unit_exclusions),
        ~build_exists_clause(assignments, assignments.c.counted == sa.true()),
    )
    unassignable_query = open_count.where(~has_eligible_participant)
    return (
        open_pair_count,
        connection.execute(unassignable_query.where(IS_PAIR)).scalar_one(),
        connection.execute(unassignable_query.where(~IS_PAIR)).scalar_one(),
    )
