"""Raters' comments on answers. They may identify the rater, so they are stored in the `personal` table."""

from collections.abc import Mapping

import polars as pl
import sqlalchemy as sa

from adequa.studies.models import Participant
from adequa.studies.store import Transaction
from adequa.studies.store.schema import participants, personal
from adequa.studies.study import Study

MAX_COMMENT_CHARS = 2_000

# Followed by the assignment id. The colon prevents a collision with a survey question's name.
_PREFIX = "comment:"
IS_COMMENT = personal.c.name.startswith(_PREFIX)


def save_comments(tx: Transaction, participant: Participant, comments: Mapping[int, str]) -> None:
    """Replace the participant's `comments`, keyed by assignment id. An empty text deletes the comment."""
    texts = {f"{_PREFIX}{assignment}": text for assignment, text in comments.items()}
    is_participant = personal.c.participant_id == participant.id
    tx.execute(sa.delete(personal).where(is_participant, personal.c.name.in_(texts)))
    if rows := [{"name": name, "value": text} for name, text in texts.items() if text]:
        tx.execute(sa.insert(personal).values(participant_id=participant.id), rows)


def load_comment_column(connection: sa.Connection, study: Study) -> pl.Expr:
    """Return a Polars expression that maps the `assignment` column to its comment, or to null.

    Below the owner's role, every comment is null.
    """
    if not study.is_owner:
        return pl.lit(None, pl.String)
    query = sa.select(personal).join(participants).where(participants.c.study_id == study.id, IS_COMMENT)
    texts = {int(entry.name.removeprefix(_PREFIX)): entry.value for entry in connection.execute(query)}
    return pl.col("assignment").replace_strict(texts, default=None, return_dtype=pl.String)
