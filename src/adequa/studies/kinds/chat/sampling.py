"""Sampling a chat's messages into rating studies, to check user choice against human judgment."""

from itertools import count

import polars as pl
import sqlalchemy as sa

from adequa.errors import ConflictError
from adequa.formats.tables.source import Upload
from adequa.formats.tables.writer import serialize_table
from adequa.studies import management
from adequa.studies.definition import build_definition
from adequa.studies.input_files import InputFiles
from adequa.studies.kinds.chat.erasure import delete_team_samples, format_segment_prefix
from adequa.studies.kinds.chat.results import load_rating_studies, read_log, read_texts
from adequa.studies.kinds.chat.spec import get_chat_spec
from adequa.studies.kinds.chat.tables import ORIGINAL, samples, teams
from adequa.studies.lifecycle import is_name_in_use
from adequa.studies.store import Store, Transaction
from adequa.studies.store.schema import units
from adequa.studies.study import AddItemsResult, Study, increment_revision

MESSAGES_PER_TRIAL = 2
RATINGS_PER_MESSAGE = 2


def sample_messages(
    store: Store, study: Study, per_trial: int = MESSAGES_PER_TRIAL
) -> list[tuple[Study, AddItemsResult]]:
    """Create or extend one adequacy and fluency study per direction, from the trials not yet sampled.

    Every engine's translation of a sampled message is rated, so that engines are compared on the same text.
    Returns each study with its added counts. Raises ConflictError if there is nothing to sample.
    """
    with store.read() as connection:
        log, texts, existing_studies = (
            read_log(connection, study),
            read_texts(connection, study),
            load_rating_studies(connection, study),
        )
        sampled_segments = connection.scalars(
            sa.select(units.c.segment).where(units.c.study_id.in_([s.id for s in existing_studies]))
        ).all()
    sources = texts.filter(engine=ORIGINAL).select("message", source="text")
    sampled_rows = (
        log.counted_messages.drop_nulls("first_engine")
        .join(sources, "message")
        .with_columns(segment=pl.format(format_segment_prefix("{}") + "{}", "team", "sequence"))
        .filter(~pl.col("segment").is_in(sampled_segments).any().over("team", "trial"))
        .filter(pl.int_range(pl.len()).shuffle().over("team", "trial") < per_trial)
        .join(texts.filter(pl.col("engine") != ORIGINAL), "message")
        .sort("team", "sequence", "engine")
    )
    if sampled_rows.is_empty():
        trial_description = "new trial since the last sample" if existing_studies else "finished trial"
        raise ConflictError(
            f"{study.name} has no {trial_description} with translated messages. Practice does not count."
        )
    results = []
    for (by_first,), rows in sampled_rows.sort("by_first", descending=True, maintain_order=True).group_by(
        "by_first", maintain_order=True
    ):
        source, target = get_chat_spec(study).languages[:: 1 if by_first else -1]
        items = rows.select("segment", "source", system="engine", translation="text")
        input_files = InputFiles(Upload("sample.jsonl", serialize_table(items, ".jsonl")))
        if existing := next((each for each in existing_studies if each.spec.source_language == source), None):
            results.append((existing, management.add_study_items(store, existing, input_files)))
        else:
            results.append(
                _create_rating_study(store, study, input_files, f"{source}:{target}", rows["team"][0])
            )
    # An erasure that ran after the texts were read did not delete these copies.
    with store.read() as connection:
        erased_rows = sampled_rows.join(read_texts(connection, study), "message", "anti")
    for team in erased_rows["team"].unique():
        delete_team_samples(store, study, team)
        store.purge_deleted_data()
    return results


def _create_rating_study(
    store: Store, study: Study, input_files: InputFiles, pair: str, team_number: int
) -> tuple[Study, AddItemsResult]:
    # A simulation's sample persists after the simulation is cleared, so its name must identify it.
    stem = f"{study.name[:40]}-rehearsal" if study.simulated else study.name[:50]
    stem += f"-{pair.replace(':', '-')}"
    names = (f"{stem}-{n}" if n > 1 else stem for n in count(1))
    with store.read() as connection:
        name = next(
            name for name in names if not is_name_in_use(connection, name, study.owner_id, study.project_id)
        )
    definition = build_definition(
        input_files, {"pair": pair, "protocol": "adequacy-fluency", "ratings_per_item": RATINGS_PER_MESSAGE}
    )
    rating_study, added = management.create_study(
        store, study.owner_id, name, definition, study.project_id, is_restricted=True
    )

    def insert_sample_link(tx: Transaction) -> None:
        team_id = (
            sa.select(teams.c.id)
            .where(teams.c.study_id == study.id, teams.c.number == team_number)
            .scalar_subquery()
        )
        tx.execute(
            sa.insert(samples).values(rating_study_id=rating_study.id, study_id=study.id, team_id=team_id)
        )
        increment_revision(tx, study.id)

    store.write(insert_sample_link, study.id)
    return rating_study, added
