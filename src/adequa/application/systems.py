"""Withdrawing and replacing the systems of a rating study, and importing earlier ratings."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import PurePath

import polars as pl

from adequa.application.results import StudyResult
from adequa.errors import InputError
from adequa.formats.ratings.reader import read_ratings as read_rating_files
from adequa.formats.tables.source import Source, get_source_name
from adequa.reports.formatting import format_count
from adequa.stats.ratings import Ratings
from adequa.studies.input_files import InputFiles
from adequa.studies.kinds.rating import imported_ratings, withdrawal
from adequa.studies.kinds.rating.items import insert_items
from adequa.studies.kinds.rating.results import read_ratings
from adequa.studies.kinds.rating.spec import get_rating_spec
from adequa.studies.management import apply_study_change
from adequa.studies.scoring.study_jobs import requeue_scorers
from adequa.studies.store import Store, Transaction
from adequa.studies.study import Study
from adequa.studies.workloads.planning import get_coverage_warnings, replan_workloads


@dataclass(frozen=True)
class SystemStatus(StudyResult):
    system: str
    withdrawn: bool

    def __str__(self) -> str:
        if self.withdrawn:
            return f"{self.system} is withdrawn. It gets no more ratings, and the results leave it out."
        return f"{self.system} is compared again."


@dataclass(frozen=True)
class ReplaceResult(StudyResult):
    """`archived_as` names the withdrawn system that holds the old output. It is None if nothing changed."""

    system: str
    archived_as: str | None
    changed_count: int
    unchanged_count: int
    warnings: list[str]

    def __str__(self) -> str:
        if self.archived_as is None:
            return f"{self.system} already has this output."
        return (
            f"Replaced {format_count(self.changed_count, 'translation')} of {self.system}; the other "
            f"{self.unchanged_count:,} keep their ratings. The old output is withdrawn as {self.archived_as}."
        )


@dataclass(frozen=True)
class ImportResult(StudyResult):
    """`known_count` ratings were imported before, and `unmatched_count` match no item or lack a score."""

    origin: str
    imported_count: int
    known_count: int
    unmatched_count: int
    warnings: list[str]

    def __str__(self) -> str:
        return (
            f"Imported {format_count(self.imported_count, 'rating')} from {self.origin}."
            + f" Imported before: {self.known_count:,}." * bool(self.known_count)
            + f" Without a matching item or a score: {self.unmatched_count:,}." * bool(self.unmatched_count)
        )


class _UnchangedOutputError(Exception):
    """Rolls back a replacement that changes nothing, which makes the operation idempotent."""


def list_systems(store: Store, study: Study) -> list[SystemStatus]:
    """Return the systems in the order in which they were added. Raises an error for another kind of study."""
    get_rating_spec(study)
    with store.read() as connection:
        return [
            SystemStatus(study.name, *entry) for entry in withdrawal.load_systems(connection, study).items()
        ]


def withdraw_system(store: Store, study: Study, system: str, *, withdrawn: bool = True) -> SystemStatus:
    """Withdraw `system`, or restore it if `withdrawn` is false. Leased tasks can be finished and are paid.

    Raises NotFoundError for an unknown system, and InputError if too few systems would remain.
    """
    name = _resolve_system(store, study, system)

    def update_system(tx: Transaction, current: Study) -> None:
        withdrawal.set_system_withdrawn(tx, current, name, withdrawn=withdrawn)
        if not withdrawn:
            requeue_scorers(tx, study.id)

    apply_study_change(
        store,
        study,
        f"{'Withdrew' if withdrawn else 'Restored'} the system {name}",
        update_system,
        is_free=withdrawn,
    )
    return SystemStatus(study.name, name, withdrawn)


def replace_output(store: Store, study: Study, input_files: InputFiles) -> ReplaceResult:
    """Replace the output of the one system in `input_files`. Unchanged segments keep their ratings.

    Raises NotFoundError for an unknown system, and InputError if a segment of the system is missing.
    """
    get_rating_spec(study)
    table, warnings = study.kind.read_added_items(store, study, input_files)
    if table["system"].has_nulls() or table["system"].n_unique() != 1:
        raise InputError("Give the new output of exactly one system, with the system's name.")
    name = _resolve_system(store, study, table["system"][0])

    def replace_items(tx: Transaction, current: Study) -> ReplaceResult:
        archived = withdrawal.archive_system(tx, current, name)
        renamed = table.with_columns(system=pl.lit(name))
        added, _ = insert_items(tx, current, renamed, {archived: name})
        if not (changed_count := withdrawal.link_replacement(tx, current, name, archived)):
            raise _UnchangedOutputError
        requeue_scorers(tx, study.id)
        replan_workloads(tx, current)
        all_warnings = [*warnings, *added.warnings, *study.kind.get_item_warnings(table, study.spec)]
        all_warnings += get_coverage_warnings(tx.connection, current)
        return ReplaceResult(
            study.name, name, archived, changed_count, table.height - changed_count, all_warnings
        )

    try:
        return apply_study_change(store, study, f"Replaced the output of {name}", replace_items)
    except _UnchangedOutputError:
        return ReplaceResult(study.name, name, None, 0, table.height, warnings)


def import_file_ratings(
    store: Store, study: Study, file: Source, columns: Mapping[str, str] | None = None
) -> ImportResult:
    """Import the ratings in `file`, which may be in any format that `analyze` reads."""
    source = read_rating_files(file, columns=columns)
    return _import_ratings(store, study, PurePath(get_source_name(file)).name, source)


def import_study_ratings(store: Store, study: Study, source_study: Study) -> ImportResult:
    """Import the ratings of `source_study`. The caller must have checked that it may read that study."""
    if source_study.id == study.id:
        raise InputError(f"{study.name} cannot import its own ratings. Name another study.")
    pairs: Sequence[str] = [
        f"{s.spec.source_language}-{s.spec.target_language}" for s in (source_study, study)
    ]
    if pairs[0] != pairs[1]:
        raise InputError(
            f"{source_study.name} has the language pair {pairs[0]}, and {study.name} {pairs[1]}."
        )
    with store.read() as connection:
        source = read_ratings(connection, source_study)
    return _import_ratings(store, study, source_study.name, source)


def _import_ratings(store: Store, study: Study, origin: str, source: Ratings) -> ImportResult:
    def insert_ratings(tx: Transaction, current: Study) -> ImportResult:
        study_items = read_ratings(tx.connection, current).items
        matched, unmatched_count = imported_ratings.match_ratings(
            get_rating_spec(current), study_items, source
        )
        count = imported_ratings.insert_ratings(tx, current, origin, matched)
        return ImportResult(
            study.name, origin, count, matched.height - count, unmatched_count, list(source.warnings)
        )

    return apply_study_change(store, study, f"Imported ratings from {origin}", insert_ratings)


def _resolve_system(store: Store, study: Study, name: str) -> str:
    return withdrawal.resolve_system_name([each.system for each in list_systems(store, study)], name)
