"""Stores a study's glossary, and finds its terms in the source texts of a task."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import sqlalchemy as sa

from adequa.formats.glossary import Term, read_glossary
from adequa.studies.input_files import InputFiles
from adequa.studies.kinds.rating.tables import glossary_terms
from adequa.studies.spec import StudySpec
from adequa.studies.store import Transaction
from adequa.studies.study import Study, update_study
from adequa.text.term_matching import PREFIX_LENGTH, SearchableText, normalize_term

# Below the number of bound parameters that SQLite and PostgreSQL allow.
_PREFIXES_PER_QUERY = 10_000


def read_study_glossary(input_files: InputFiles, spec: StudySpec) -> tuple[list[Term], list[str]]:
    """Return the terms of the glossary in `input_files`, if any, and warnings. Raises InputError."""
    if (file := input_files.files.get("glossary")) is None:
        return [], []
    return read_glossary(file, (spec.source_language, spec.target_language))


def replace_glossary(tx: Transaction, study: Study, terms: Sequence[Term]) -> None:
    """Store `terms` as the glossary of `study`, whose `spec` must be current, and set `has_glossary`."""
    update_study(tx, study.id, spec=study.spec.model_copy(update={"has_glossary": True}).model_dump_json())
    tx.execute(sa.delete(glossary_terms).where(glossary_terms.c.study_id == study.id))
    rows = [vars(term) | {"prefix": normalize_term(term.source)[:PREFIX_LENGTH]} for term in terms]
    tx.execute(sa.insert(glossary_terms).values(study_id=study.id), rows)


def add_term_matches(tx: Transaction, study_id: int, contents: Iterable[dict[str, Any]]) -> None:
    """Set `terms` in each of `contents` to the glossary's matches in its source."""
    query = sa.select(glossary_terms).where(glossary_terms.c.study_id == study_id)
    texts = [(content, SearchableText(content["source"])) for content in contents]
    prefixes = list({prefix for _, text in texts for prefix in text.get_prefixes()})
    entries = defaultdict(list)
    for start in range(0, len(prefixes), _PREFIXES_PER_QUERY):
        has_prefix = glossary_terms.c.prefix.in_(prefixes[start : start + _PREFIXES_PER_QUERY])
        for row in tx.execute(query.where(has_prefix).order_by(glossary_terms.c.id)):
            entries[normalize_term(row.source)].append(row)
    entries.pop("", None)
    for content, text in texts:
        content["terms"] = [
            {
                "start": match.start,
                "end": match.end,
                "term": entries[match.key][0].source,
                "translations": list(dict.fromkeys(row.translation for row in entries[match.key])),
                "notes": list(dict.fromkeys(row.note for row in entries[match.key] if row.note)),
            }
            for match in text.find_terms(entries)
        ]
