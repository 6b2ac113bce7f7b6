"""The `StudyKind` implementation for questionnaire studies.

A unit is one distinct translation of a whole text. Its content names the systems that produced it.
"""

import json
from typing import Any, final

import polars as pl
import sqlalchemy as sa
from typing_extensions import override

from adequa.errors import InputError, LimitError
from adequa.formats.questionnaire import MAX_SYSTEMS
from adequa.stats.questionnaire import LEVELS
from adequa.studies.input_files import InputFiles
from adequa.studies.kinds.base import StudyKind
from adequa.studies.kinds.questionnaire.spec import QuestionnaireSpec, get_questionnaire_spec
from adequa.studies.matching import describe_renamed_systems, match_system_names, normalize_text
from adequa.studies.models import Participant, Unit, UnitSchedule
from adequa.studies.participants import pool
from adequa.studies.store import Transaction
from adequa.studies.store.schema import assignments, units
from adequa.studies.study import AddItemsResult, Study, adjust_study_size

MAX_TEXT_CHARS = 50_000

_started_units = units.alias()
# The remaining translations of the texts that the participant has started.
_REMAINING_UNITS = (
    pool.OPEN_NEW_UNITS.where(
        units.c.segment.in_(
            sa.select(_started_units.c.segment)
            .join(assignments, assignments.c.unit_id == _started_units.c.id)
            .where(assignments.c.participant_id == sa.bindparam("participant"))
        )
    )
    .order_by(sa.func.random())
    .limit(sa.bindparam("count"))
)


@final
class QuestionnaireKind(StudyKind[QuestionnaireSpec]):
    spec_class = QuestionnaireSpec
    adjustable_settings = ("ratings_per_item",)

    @override
    def read_items(self, input_files: InputFiles, spec: QuestionnaireSpec) -> pl.DataFrame:
        """Join the lines of each document into one text. Without documents, all the lines are one text."""
        lines = input_files.read_translations().with_columns(
            pl.col("system").fill_null("translation"), pl.col("document").fill_null("")
        )
        texts = lines.group_by("document", "system", maintain_order=True).agg(
            pl.col("source", "translation").fill_null("").str.join("\n")
        )
        for document, sources in (
            texts.group_by("document", maintain_order=True).agg(pl.col("source").unique()).rows()
        ):
            location = f"the document {document!r}" if document else "the text"
            if len(sources) > 1:
                raise InputError(f"The systems have not all translated the same lines of {location}.")
        if (
            longest := texts.select(
                pl.max_horizontal(pl.col("source", "translation").str.len_chars()).max()
            ).item()
        ) > MAX_TEXT_CHARS:
            raise LimitError(
                f"Readers grade a text as a whole, and one has {longest:,} characters (the limit is "
                f"{MAX_TEXT_CHARS:,}). Divide it into texts with a documents file or a document column."
            )
        return texts

    @override
    def add_items(self, tx: Transaction, study: Study, table: pl.DataFrame) -> AddItemsResult:
        stored = tx.execute(sa.select(units).where(units.c.study_id == study.id)).all()
        contents = {unit.name: json.loads(unit.content) for unit in stored}
        # A text is identified by its source, regardless of its document's name.
        segment_by_source = {contents[unit.name]["source"]: unit.segment for unit in stored}
        stored_sources = {normalize_text(source): source for source in segment_by_source}
        stored_systems = (system for content in contents.values() for system in content["systems"])
        stored_names = match_system_names(table["system"], stored_systems)
        new_count = 0
        for document, added_name, added_source, translation in table.rows():
            system = stored_names.get(added_name, added_name)
            source = stored_sources.get(normalize_text(added_source), added_source)
            segment = segment_by_source.setdefault(source, str(len(segment_by_source) + 1))
            same_text = [content for content in contents.values() if content["source"] == source]
            if existing := next((content for content in same_text if system in content["systems"]), None):
                if normalize_text(existing["translation"]) != normalize_text(translation):
                    raise InputError(
                        f"{system} has another translation of this text already. Use a new system name."
                    )
                continue
            new_count += 1
            if identical := next(
                (content for content in same_text if content["translation"] == translation), None
            ):
                identical["systems"].append(system)
            else:
                text = {"text": document or segment, "source": source, "translation": translation}
                contents[f"{segment}.{len(same_text) + 1}"] = text | {"systems": [system]}
        if len({system for content in contents.values() for system in content["systems"]}) > MAX_SYSTEMS:
            raise LimitError(f"A questionnaire compares at most {MAX_SYSTEMS} systems.")
        pool.update_units(
            tx, [{"unit": unit.id, "content": json.dumps(contents.pop(unit.name))} for unit in stored]
        )
        common_values = {"study_id": study.id, "open": True, "priority": 0, "weight": 1, "variance": 1}
        for name, content in contents.items():
            values = {
                "name": name,
                "segment": segment_by_source[content["source"]],
                "content": json.dumps(content),
            }
            tx.execute(sa.insert(units).values(**common_values, **values, shuffle=pool.shuffler.random()))
        adjust_study_size(tx, study.id, len(contents))
        return AddItemsResult(
            new_count,
            new_count - len(contents),
            table.height - new_count,
            describe_renamed_systems(stored_names),
        )

    @override
    def get_page_settings(self, study: Study) -> dict[str, Any]:
        return get_questionnaire_spec(study).model_dump(include={"indicators", "levels"})

    @override
    def select_units(self, tx: Transaction, study: Study, participant: Participant, size: int) -> list[Unit]:
        """Return the remaining translations of a started text, or else the highest-priority units.

        A reader grades every system on one text before the next, so that their strictness cancels out.
        """
        remaining = tx.execute(
            _REMAINING_UNITS, {"study": study.id, "participant": participant.id, "count": size}
        ).all()
        return list(remaining) or pool.load_top_priority_units(tx, study, participant, size)

    @override
    def get_visible_content(self, study: Study, content: dict[str, Any]) -> dict[str, Any]:
        return {"source": content["source"], "translation": content["translation"]}

    @override
    def validate_answer(self, study: Study, content: dict[str, Any], value: dict[str, Any]) -> dict[str, Any]:
        levels, names = (
            value.get("levels"),
            {indicator.name for indicator in get_questionnaire_spec(study).indicators},
        )
        is_complete = value.keys() == {"levels"} and isinstance(levels, dict) and levels.keys() == names
        if not is_complete or not all(
            type(level) is int and 1 <= level <= LEVELS for level in value["levels"].values()
        ):
            raise InputError(f"An answer needs a level from 1 to {LEVELS} for each indicator.")
        return value

    @override
    def compute_priority(self, study: Study, unit: UnitSchedule, taken: int) -> tuple[bool, float]:
        return taken < get_questionnaire_spec(study).ratings_per_item, -taken
