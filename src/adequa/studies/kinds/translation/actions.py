"""Requester actions on a translation study: overriding a translation, and creating a rating study."""

import time

import polars as pl
import sqlalchemy as sa

from adequa.errors import InputError, NotFoundError
from adequa.formats.tables.source import Upload
from adequa.studies import management
from adequa.studies.definition import build_definition
from adequa.studies.input_files import InputFiles
from adequa.studies.kinds.translation.kind import validate_text
from adequa.studies.kinds.translation.results import CollectedData, load_collected_data
from adequa.studies.kinds.translation.tables import decisions
from adequa.studies.store import Store, Transaction
from adequa.studies.store.schema import units
from adequa.studies.study import AddItemsResult, Study

CORPUS, MACHINE = "corpus", "machine"


def store_decision(store: Store, study: Study, segment: str, text: str | None) -> None:
    """Store `text` as the sentence's translation in every result. None restores the computed one.

    Raises NotFoundError for an unknown `segment`, and InputError for an invalid `text`.
    """
    validated_text = None if text is None else validate_text(text)

    def insert_decision(tx: Transaction, current_study: Study) -> None:
        if not tx.execute(
            sa.select(units.c.id).where(units.c.study_id == current_study.id, units.c.segment == segment)
        ).first():
            raise NotFoundError(f"{current_study.name} has no sentence {segment!r}.")
        row = {
            "study_id": current_study.id,
            "segment": segment,
            "text": validated_text,
            "simulated": current_study.simulated,
        }
        tx.execute(sa.insert(decisions).values(at=time.time(), **row))

    management.apply_study_change(
        store,
        study,
        f"{'Reopened' if text is None else 'Settled'} sentence {segment}",
        insert_decision,
        is_free=True,
    )


def load_translator_text(store: Store, study: Study, segment: str, translator: str) -> str:
    with store.read() as connection:
        translations = load_collected_data(connection, study).translations.filter(segment=segment)
    texts = dict(translations.select("translator", "text").iter_rows())
    if translator.lower() not in texts:
        raise NotFoundError(
            f"Sentence {segment!r} has no text by {translator!r}. It has: {', '.join(texts) or 'none'}."
        )
    return str(texts[translator.lower()])


def create_rating_study(
    store: Store,
    study: Study,
    name: str,
    corpus: pl.DataFrame,
    collected: CollectedData,
    *,
    translators: bool = False,
) -> tuple[Study, AddItemsResult]:
    """Create a rating study of `corpus` and the machine output, and return it with its item counts.

    With `translators`, each translator is a system too. Raises InputError if `corpus` has no text.
    """
    finished = corpus.filter(pl.col("text") != "").select(
        "segment", system=pl.lit(CORPUS), translation="text"
    )
    if finished.is_empty():
        raise InputError(f"{study.name} has no translation to rate yet.")
    outputs = [finished, collected.sentences.select("segment", system=pl.lit(MACHINE), translation="mt")]
    if translators:
        outputs.append(collected.translations.select("segment", system="translator", translation="text"))
    sentences = collected.sentences.select("segment", "source", "reference").join(
        finished, on="segment", how="semi"
    )
    items = pl.concat(outputs).drop_nulls().join(sentences, on="segment", maintain_order="left")
    spec = study.spec
    settings = {"source_language": spec.source_language, "target_language": spec.target_language}
    definition = build_definition(
        InputFiles(Upload("corpus.jsonl", items.write_ndjson().encode())),
        {**settings, "open_link": spec.open_link, **({} if spec.screening else {"screening": False})},
    )
    return management.create_study(store, study.owner_id, name, definition, study.project_id)
