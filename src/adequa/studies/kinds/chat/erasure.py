"""Erasure of a participant's chat, including the partner's messages, which may quote or name them."""

from functools import partial

import sqlalchemy as sa

from adequa.studies.kinds.chat import game, lobby
from adequa.studies.kinds.chat.tables import messages, samples, texts, translations
from adequa.studies.models import Participant
from adequa.studies.participants import pool
from adequa.studies.store import Store, Transaction
from adequa.studies.store.schema import assignments, tasks, units
from adequa.studies.study import Study, adjust_study_size, increment_revision, load_study


def format_segment_prefix(team_number: int | str) -> str:
    """Return the prefix of the segment ids of a team's messages in a rating study."""
    return f"team{team_number}-"


def erase_team_texts(store: Store, study: Study, participant: Participant) -> None:
    """Delete the texts of `participant`'s team, and its sampled messages with their ratings.

    Counts and timestamps are kept.
    """

    def delete_texts(tx: Transaction) -> int | None:
        lobby.leave_chat(tx, load_study(tx.connection, study.id), participant)
        member = lobby.find_member(tx.connection, participant.id)
        if member is None or member.team_id is None:
            return None
        team = game.load_team(tx, member.team_id)
        message_ids = sa.select(messages.c.id).where(messages.c.team_id == team.id)
        is_pending = translations.c.claimed_until.is_not(None)
        # Deleting a pending translation's row prevents the engine's result from being stored later.
        tx.execute(sa.delete(translations).where(translations.c.message_id.in_(message_ids), is_pending))
        tx.execute(sa.delete(texts).where(texts.c.message_id.in_(message_ids)))
        return int(team.number)

    if (team := store.write(delete_texts, study.id)) is not None:
        delete_team_samples(store, study, team)


def delete_team_samples(store: Store, study: Study, team: int) -> None:
    """Delete the messages of team number `team` from every rating study sampled from `study`."""
    with store.read() as connection:
        rating_study_ids = connection.scalars(
            sa.select(samples.c.rating_study_id).where(samples.c.study_id == study.id)
        ).all()
    for study_id in rating_study_ids:
        store.write(partial(_delete_sampled_units, study_id=study_id, team=team), study_id)
    if rating_study_ids:
        store.purge_deleted_data(units.name)


def _delete_sampled_units(tx: Transaction, study_id: int, team: int) -> None:
    conditions = (units.c.study_id == study_id, units.c.segment.startswith(format_segment_prefix(team)))
    deleted_count = tx.execute(sa.delete(units).where(*conditions)).rowcount
    is_empty = ~sa.exists().where(assignments.c.task_id == tasks.c.id)
    tx.execute(sa.delete(tasks).where(tasks.c.study_id == study_id, tasks.c.state != "submitted", is_empty))
    adjust_study_size(tx, study_id, -deleted_count)
    increment_revision(tx, study_id)
    pool.recount_units(tx, load_study(tx.connection, study_id))


def purge_deleted_texts(store: Store) -> None:
    store.purge_deleted_data(texts.name)
