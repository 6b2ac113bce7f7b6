"""Computes the results of a translation study, and exports its corpus and tables."""

from pathlib import Path
from typing import final

import polars as pl
from typing_extensions import override

from adequa.errors import InputError
from adequa.formats.tables.writer import serialize_table, write_file
from adequa.formats.translations import corpus as corpus_files
from adequa.reports.reporter import Reporter
from adequa.reports.translation.report import TranslationResults, compute_translation_results
from adequa.studies.kinds.translation.results import load_collected_data
from adequa.studies.kinds.translation.spec import get_translation_spec
from adequa.studies.queries import load_participant_table
from adequa.studies.store import Store
from adequa.studies.study import Study

# The tables that `export_table` can export.
TABLES = ("translations", "votes", "references", "answers", "participants")


def export_corpus(store: Store, study: Study, suffix: str) -> bytes:
    return _serialize_corpus(store, study, [suffix])[0]


def export_table(store: Store, study: Study, table: str, suffix: str) -> bytes:
    if table not in TABLES:
        raise InputError(f"There is no table {table!r}. Choose one of: {', '.join(TABLES)}.")
    with store.read() as connection:
        if table == "participants":
            return serialize_table(load_participant_table(connection, study), suffix)
        collected = load_collected_data(connection, study)
    return serialize_table(_add_simulated_column(getattr(collected, table), study), suffix)


def _serialize_corpus(store: Store, study: Study, suffixes: list[str]) -> list[bytes]:
    spec = get_translation_spec(study)
    pair = (spec.source_language, spec.target_language)
    corpus = _add_simulated_column(compute_translation_results(store, study, with_audit=False).corpus, study)
    return [
        corpus_files.serialize_lines(corpus["source"])
        if suffix == ".source.txt"
        else corpus_files.serialize_corpus(corpus, suffix, pair)
        for suffix in suffixes
    ]


def _add_simulated_column(table: pl.DataFrame, study: Study) -> pl.DataFrame:
    return table.with_columns(simulated=True) if study.simulated else table


@final
class TranslationReporter(Reporter):
    export_suffixes = (".tsv", ".jsonl", ".tmx", ".xlsx", ".csv", ".txt", ".source.txt")

    @override
    def compute_results(
        self, store: Store, study: Study, *, method: str | None = None, gold: pl.DataFrame | None = None
    ) -> TranslationResults:
        return compute_translation_results(store, study, method=method, gold=gold)

    @override
    def export_answers(self, store: Store, study: Study, suffix: str) -> bytes:
        return export_corpus(store, study, suffix)

    @override
    def write_export_files(self, store: Store, study: Study, path: Path, table: str | None) -> list[Path]:
        """Write `table` (one of TABLES) or the corpus, and return the paths: two for line-aligned text."""
        if table:
            return [write_file(path, export_table(store, study, table, path.suffix))]
        paths = corpus_files.get_corpus_paths(path)
        contents = _serialize_corpus(store, study, [path.suffix.lower(), ".source.txt"][: len(paths)])
        return [write_file(file_path, content) for file_path, content in zip(paths, contents, strict=True)]
