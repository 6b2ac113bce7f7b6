"""Creates and deletes studies in short transactions, so that other studies are not blocked.

The study is hidden meanwhile, so both operations appear atomic. `delete_abandoned_studies` cleans up after a
crash.
"""

import time
from dataclasses import replace

import sqlalchemy as sa

from adequa.errors import ConflictError
from adequa.progress import report_progress
from adequa.studies.actor import get_actor
from adequa.studies.definition import Definition
from adequa.studies.kinds.rating.glossary import replace_glossary
from adequa.studies.kinds.rating.metric_scores import count_scores, store_scores
from adequa.studies.kinds.rating.spec import RatingSpec
from adequa.studies.kinds.registry import get_kind
from adequa.studies.participants import admission
from adequa.studies.projects.project import check_project_exists
from adequa.studies.scoring.study_jobs import enqueue_scorers
from adequa.studies.store import Store, Transaction
from adequa.studies.store.migrations import load_full_metadata
from adequa.studies.store.schema import participants, personal, screening_questions, studies, tasks, units
from adequa.studies.study import HIDDEN, AddItemsResult, Study, load_study
from adequa.studies.workloads.fixed_tasks import import_fixed_tasks

# Timeouts after which a hidden study counts as abandoned by the process creating or deleting it.
_CREATE_TIMEOUT_SECONDS = 6 * 3600
_DELETE_TIMEOUT_SECONDS = 2
_BATCH_SIZE = 1000
# Tables that grow with a study. They are deleted in batches; answers and items follow by cascade.
_LARGE_TABLES = ("tasks", "answers", "participants", "units", "items")


def insert_study(
    store: Store,
    owner_id: int,
    name: str,
    definition: Definition,
    project_id: int | None,
    is_restricted: bool,
) -> tuple[Study, AddItemsResult]:
    def check_name_is_free(tx: Transaction) -> None:
        if is_name_in_use(tx.connection, name, owner_id, project_id):
            raise ConflictError(f"There is a study named {name!r} already. Choose another name.")

    def insert_hidden_study(tx: Transaction) -> Study:
        check_name_is_free(tx)
        statement = sa.insert(studies).values(
            owner_id=owner_id,
            kind=definition.kind,
            spec=definition.spec.model_dump_json(),
            remaining=definition.spec.max_total,
            created_at=time.time(),
            created_by=get_actor(),
            is_restricted=is_restricted,
            **_build_hidden_values(_CREATE_TIMEOUT_SECONDS),
        )
        study = Study.from_record(tx.execute(statement.returning(studies)).one())
        for position, question in enumerate(definition.questions):
            values = {"image": question.image, "options": list(question.options), "correct": question.correct}
            tx.execute(sa.insert(screening_questions).values(study_id=study.id, position=position, **values))
        return replace(study, name=name)

    def unhide_study(tx: Transaction) -> Study:
        check_name_is_free(tx)
        if project_id:
            check_project_exists(tx, project_id)
        update = sa.update(studies).where(studies.c.id == study.id, studies.c.link == study.link)
        tx.execute(update.values(name=name, project_id=project_id, status="open", next_refresh_at=0))
        if isinstance(definition.spec, RatingSpec):
            enqueue_scorers(tx, study.id, definition.spec.initial_scorers)
        if definition.fixed_tasks:
            import_fixed_tasks(tx, load_study(tx.connection, study.id), definition.fixed_tasks)
        return load_study(tx.connection, study.id)

    study = store.write(insert_hidden_study)
    try:
        added = store.write_in_batches(lambda tx: study.kind.add_items(tx, study, definition.items), study.id)
        if (metrics := definition.metrics) is not None:
            store.write_in_batches(lambda tx: store_scores(tx, study.id, metrics), study.id)
            added = replace(added, metric_scores=count_scores(metrics))
        if definition.glossary:
            store.write_in_batches(lambda tx: replace_glossary(tx, study, definition.glossary), study.id)
        return store.write(unhide_study), added
    except BaseException:
        hide_study(store, study)
        delete_hidden_study(store, study.id)
        raise


def is_name_in_use(
    connection: sa.Connection, name: str, owner_id: int | None, project_id: int | None
) -> bool:
    """Return whether a study of the requester `owner_id`, or one in `project_id`, is named `name`."""
    scopes = [
        column == key
        for column, key in ((studies.c.owner_id, owner_id), (studies.c.project_id, project_id))
        if key
    ]
    return bool(
        connection.scalar(sa.select(sa.exists().where(studies.c.name == name, sa.or_(sa.false(), *scopes))))
    )


def hide_study(store: Store, study: Study) -> None:
    """Hide `study` and delete its personal data. `delete_hidden_study` deletes the remaining rows."""
    participant_ids = sa.select(participants.c.id).where(participants.c.study_id == study.id)
    small_table_keys = [
        key.parent
        for table in load_full_metadata().tables.values()
        for key in table.foreign_keys
        if key.references(studies) and table.name not in _LARGE_TABLES
    ]

    def hide_and_delete_details(tx: Transaction) -> None:
        update = sa.update(studies).where(studies.c.id == study.id, studies.c.link == study.link)
        if not tx.execute(
            update.values(report_link=None, **_build_hidden_values(_DELETE_TIMEOUT_SECONDS))
        ).rowcount:
            return
        tx.execute(sa.delete(personal).where(personal.c.participant_id.in_(participant_ids)))
        for column in small_table_keys:
            tx.execute(sa.delete(column.table).where(column == study.id))

    store.write(hide_and_delete_details, study.id)


def delete_hidden_study(store: Store, study_id: int) -> None:
    for table in (tasks, participants, units):
        deleted_count = 0
        while count := _delete_batch(store, table, study_id):
            report_progress(f"Deleted {(deleted_count := deleted_count + count):,} {table.name}")
    store.write(
        lambda tx: tx.execute(sa.delete(studies).where(_match_hidden_study(study_id))).close(), study_id
    )


def purge_study_data(store: Store, kind: str) -> None:
    get_kind(kind).purge_deleted_data(store)
    store.purge_deleted_data()


def delete_abandoned_studies(store: Store) -> None:
    abandoned = sa.select(*studies.c["id", "kind"]).where(
        studies.c.status == HIDDEN, studies.c.next_refresh_at <= time.time()
    )
    with store.read() as connection:
        rows = connection.execute(abandoned).all()
    for study_id, kind in rows:
        delete_hidden_study(store, study_id)
        purge_study_data(store, kind)


def _build_hidden_values(timeout_seconds: float) -> dict[str, object]:
    """Return the column values of a hidden study. Its name is an invalid one, which frees the real name."""
    link = admission.generate_link_token()
    return {
        "status": HIDDEN,
        "name": f"/{link}",
        "link": link,
        "project_id": None,
        "next_refresh_at": time.time() + timeout_seconds,
    }


def _match_hidden_study(study_id: int) -> sa.ColumnElement[bool]:
    """Return the SQL condition that the study is still hidden: a restore may unhide it during deletion."""
    return (studies.c.id == study_id) & (studies.c.status == HIDDEN)


def _delete_batch(store: Store, table: sa.Table, study_id: int) -> int:
    batch_ids = sa.select(table.c.id).where(
        table.c.study_id == study_id, sa.exists().where(_match_hidden_study(study_id))
    )
    batch_ids = batch_ids.limit(_BATCH_SIZE).correlate(None)
    with store.throttle_writes():
        return store.write(
            lambda tx: tx.execute(sa.delete(table).where(table.c.id.in_(batch_ids))).rowcount, study_id
        )
