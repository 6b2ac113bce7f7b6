"""Synchronization of each sentence's pair units with its tournament.

Only a tournament's votes are stored. A vote belongs to two texts, not to a round, so after an exclusion or a
correction the tournament is replayed and only its missing votes are requested.
"""

import json
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import polars as pl
import sqlalchemy as sa

from adequa.studies.kinds.translation.spec import get_translation_spec
from adequa.studies.kinds.translation.tables import IS_PAIR, PAIR, decisions, unit_exclusions
from adequa.studies.kinds.translation.task_selection import PAIR_PRIORITY
from adequa.studies.models import AssignedUnit, Participant, Unit
from adequa.studies.participants import pool
from adequa.studies.store import Store, Transaction
from adequa.studies.store.schema import answers, assignments, participants, units
from adequa.studies.study import Study, adjust_study_size, load_study
from adequa.text.consensus.candidates import build_comparison_key, find_source_copies
from adequa.text.tournament import TokenKey, group_into_candidates, make_token_key, replay_tournament

_BATCH_SIZE = 500
# A team of this size always includes a participant who is eligible to vote on a pair.
_LARGE_TEAM_SIZE = 250
# Bounds the cost of a source that nobody can translate, such as a line of code.
_MAX_REPLACED_COPIES = 3

Pair = frozenset[TokenKey]


class StoredAnswer(Protocol):
    """An answer joined with its assignment, its unit's `segment` and its participant's `excluded`."""

    id: int
    assignment_id: int
    value: str
    unit_id: int
    participant_id: int
    segment: str
    excluded: bool


@dataclass
class _Sentence:
    """A sentence's units, and the latest version of each of its answers in submission order."""

    unit: Unit
    pairs: dict[Pair, Unit] = field(default_factory=dict)
    translations: list[tuple[StoredAnswer, str]] = field(default_factory=list)
    # By the pair's unit: each vote, with the preferred wording or None for a tie.
    votes: dict[int, list[tuple[StoredAnswer, TokenKey | None]]] = field(
        default_factory=lambda: defaultdict(list)
    )
    authors: dict[TokenKey, set[int]] = field(default_factory=lambda: defaultdict(set))
    # The answer ids of the translations that copy the source, apart from those of excluded participants.
    copy_ids: set[int] = field(default_factory=set)

    def get_authors(self, pair: Pair) -> set[int]:
        return set().union(*(self.authors[text] for text in pair))

    def get_votes(self, pair: Pair) -> list[tuple[StoredAnswer, TokenKey | None]]:
        return self.votes[self.pairs[pair].id] if pair in self.pairs else []


def process_answers(
    tx: Transaction, study: Study, participant: Participant, submitted: Sequence[tuple[AssignedUnit, Any]]
) -> None:
    """Update the tournaments of the sentences that `submitted` answers."""
    if not get_translation_spec(study).voting:
        # Without votes only a copy of the source changes anything.
        texts = [(json.loads(unit.content)["source"], value["text"]) for unit, value in submitted]
        frame = pl.DataFrame(texts, ["source", "text"], orient="row")
        is_same = frame.select(build_comparison_key("source") == build_comparison_key("text")).to_series()
        submitted = [each for each, same in zip(submitted, is_same, strict=True) if same or each[0].variance]
    if submitted:
        _update_tournaments(tx, study, {unit.segment for unit, _ in submitted})


def process_recount(tx: Transaction, study: Study, affected_units: sa.ColumnElement[bool]) -> None:
    """Delete the unassigned pairs of the sentences that a recount affects, and replay their tournaments."""
    in_study = units.c.study_id == study.id
    if not study.simulated:
        tx.execute(sa.delete(decisions).where(decisions.c.study_id == study.id, decisions.c.simulated))
    is_assigned = sa.exists().where(assignments.c.unit_id == units.c.id)
    is_started = is_assigned | (units.c.variance > 0) | IS_PAIR
    segments = set(tx.execute(sa.select(units.c.segment).where(affected_units, is_started)).scalars())
    sorted_segments = sorted(segments)
    for start in range(0, len(sorted_segments), _BATCH_SIZE):
        unused = (
            in_study,
            units.c.segment.in_(sorted_segments[start : start + _BATCH_SIZE]),
            IS_PAIR,
            ~is_assigned,
        )
        adjust_study_size(tx, study.id, -tx.execute(sa.delete(units).where(*unused)).rowcount)
    _update_tournaments(tx, study, segments)


def apply_corrections(store: Store, study: Study) -> None:
    """Replay the tournaments of sentences with corrected answers, which `process_answers` does not see."""
    corrected = sa.select(units.c.segment).select_from(answers.join(assignments).join(units)).distinct()
    with store.read() as connection:
        segments = connection.scalars(
            corrected.where(answers.c.study_id == study.id, answers.c.version > 1)
        ).all()
    if segments:
        store.write(
            lambda tx: _update_tournaments(tx, load_study(tx.connection, study.id), segments), study.id
        )


def load_team_ids(connection: sa.Connection, study: Study) -> set[int] | None:
    """Return the ids of the joined or invited participants who may still work, or None for a large team."""
    query = sa.select(participants.c.id).where(
        participants.c.study_id == study.id,
        ~participants.c.excluded,
        participants.c.step.not_in(["screened_out", "erased"]),
    )
    team_ids = set(connection.scalars(query.limit(_LARGE_TEAM_SIZE)))
    return team_ids if len(team_ids) < _LARGE_TEAM_SIZE else None


def _update_tournaments(tx: Transaction, study: Study, segments: Collection[str]) -> None:
    team_ids, sorted_segments = load_team_ids(tx.connection, study), sorted(segments)
    for start in range(0, len(sorted_segments), _BATCH_SIZE):
        sentences = _load_sentences(tx, study, sorted_segments[start : start + _BATCH_SIZE])
        _mark_source_copies(study, sentences)
        _replace_source_copies(tx, study, sentences)
        if get_translation_spec(study).voting:
            _store_pairs(
                tx,
                study,
                [(sentence, *_replay_tournament(study, sentence, team_ids)) for sentence in sentences],
            )


def _mark_source_copies(study: Study, sentences: list[_Sentence]) -> None:
    """Fill in each sentence's `copy_ids`, by the rule that the audit and the consensus apply."""
    rows = [
        (index, answer.id, json.loads(sentence.unit.content)["source"], text)
        for index, sentence in enumerate(sentences)
        for answer, text in sentence.translations
        if not answer.excluded
    ]
    schema = {"segment": pl.Int64, "answer_id": pl.Int64, "source": pl.String, "text": pl.String}
    frame = pl.DataFrame(rows, schema, orient="row").with_columns(key=build_comparison_key("text"))
    is_copy = find_source_copies(frame, study.spec.source_language, study.spec.target_language)
    for index, answer_id, *_ in frame.filter(is_copy).iter_rows():
        sentences[index].copy_ids.add(answer_id)


def _replace_source_copies(tx: Transaction, study: Study, sentences: list[_Sentence]) -> None:
    """Request one more translation of a sentence for each of its translations that copies the source."""
    updates: list[dict[str, object]] = [
        {"unit": sentence.unit.id, "variance": copy_count}
        for sentence in sentences
        if (copy_count := min(len(sentence.copy_ids), _MAX_REPLACED_COPIES)) != sentence.unit.variance
    ]
    if updates:
        pool.update_units(tx, updates)
        changed = sa.select(units).where(units.c.id.in_([update["unit"] for update in updates]))
        pool.adjust_claimed_count(tx, study, tx.execute(changed).all(), 0)


def _load_sentences(tx: Transaction, study: Study, segments: list[str]) -> list[_Sentence]:
    conditions = (units.c.study_id == study.id, units.c.segment.in_(segments))
    sentences: dict[str, _Sentence] = {}
    for unit in sorted(tx.execute(sa.select(units).where(*conditions)), key=lambda unit: unit.id):
        if unit.weight == PAIR:
            sentences[unit.segment].pairs[
                frozenset(map(make_token_key, json.loads(unit.content)["texts"]))
            ] = unit
        else:
            sentences[unit.segment] = _Sentence(unit)
    query = (
        sa.select(*answers.c["id", "assignment_id", "value"], *assignments.c["unit_id", "participant_id"])
        .add_columns(units.c.segment, participants.c.excluded)
        .select_from(units.join(assignments).join(answers))
        .join(participants, assignments.c.participant_id == participants.c.id)
        .where(*conditions)
    )
    latest = {row.assignment_id: row for row in sorted(tx.execute(query), key=lambda row: row.id)}
    for answer in latest.values():
        sentence, value = sentences[answer.segment], json.loads(answer.value)
        if "text" in value:
            sentence.translations.append((answer, value["text"]))
            sentence.authors[make_token_key(value["text"])].add(answer.participant_id)
        else:
            preferred = None if value["choice"] == "tie" else make_token_key(value[value["choice"]])
            sentence.votes[answer.unit_id].append((answer, preferred))
    return list(sentences.values())


def _replay_tournament(
    study: Study, sentence: _Sentence, team_ids: set[int] | None
) -> tuple[Counter[Pair], dict[TokenKey, str]]:
    """Replay the tournament with its stored votes, and return each pair's missing votes and the texts."""
    spec = get_translation_spec(study)
    translations = [
        (str(row.participant_id), text)
        for row, text in sentence.translations
        if not row.excluded and row.id not in sentence.copy_ids
    ]
    missing_votes: Counter[Pair] = Counter()
    # A copy's replacement may never come, so the tournament starts without it.
    if not translations or len(translations) + len(sentence.copy_ids) < spec.translations_per_sentence:
        return missing_votes, {}
    # Later translations, as of the benchmark, would restart the tournament repeatedly.
    candidates = group_into_candidates(translations[: spec.translations_per_sentence])
    texts = [make_token_key(candidate.text) for candidate in candidates]
    winner_by_match: dict[str, int | None] = {}
    used_vote_counts: Counter[Pair] = Counter()
    seen_match_keys: set[str] = set()
    seed = f"{study.link}:{sentence.unit.segment}"
    while matches := [
        m
        for m in replay_tournament(candidates, winner_by_match, spec.rules, seed).matches
        if m.key not in seen_match_keys
    ]:
        for match in matches:
            seen_match_keys.add(match.key)
            pair = frozenset((texts[match.left], texts[match.right]))
            authors, pair_votes = sentence.get_authors(pair), sentence.get_votes(pair)
            valid_votes = [
                vote for row, vote in pair_votes if not row.excluded and row.participant_id not in authors
            ]
            if used_vote_counts[pair] < len(valid_votes):
                vote = valid_votes[used_vote_counts[pair]]
                winner_by_match[match.key] = None if vote is None else texts.index(vote)
                used_vote_counts[pair] += 1
                continue
            missing_votes[pair] += 1
            # The pair stays open for a new participant, but does not block the next round.
            if (
                team_ids is not None
                and len(team_ids - authors - {row.participant_id for row, _ in pair_votes})
                < missing_votes[pair]
            ):
                winner_by_match[match.key] = None
    return missing_votes, {text: candidate.text for text, candidate in zip(texts, candidates, strict=True)}


def _store_pairs(
    tx: Transaction, study: Study, tournaments: list[tuple[_Sentence, Counter[Pair], dict[TokenKey, str]]]
) -> None:
    updates: list[dict[str, object]] = []
    exclusions: set[tuple[int, int]] = set()
    new_pairs, new_pair_authors = [], []
    for sentence, missing_votes, texts in tournaments:
        exclusions |= {
            (sentence.unit.id, row.participant_id)
            for pair_votes in sentence.votes.values()
            for row, _ in pair_votes
        }
        for pair, unit in sentence.pairs.items():
            exclusions |= {(unit.id, author) for author in sentence.get_authors(pair)}
            required_vote_count = missing_votes[pair] + sum(
                not row.excluded for row, _ in sentence.get_votes(pair)
            )
            if required_vote_count != unit.variance:
                updates.append(
                    {
                        "unit": unit.id,
                        "variance": required_vote_count,
                        "open": unit.taken < required_vote_count,
                    }
                )
        for pair in missing_votes.keys() - sentence.pairs.keys():
            new_pairs.append(
                _build_pair_row(sentence.unit, [texts[text] for text in pair], missing_votes[pair])
            )
            new_pair_authors.append(sentence.get_authors(pair))
    pool.update_units(tx, updates)
    if new_pairs:
        ids = tx.execute(
            sa.insert(units).returning(units.c.id, sort_by_parameter_order=True), new_pairs
        ).scalars()
        exclusions |= {
            (id_, author) for id_, authors in zip(ids, new_pair_authors, strict=True) for author in authors
        }
        adjust_study_size(tx, study.id, len(new_pairs))
    _insert_unit_exclusions(tx, study, exclusions, (sentence.unit.segment for sentence, *_ in tournaments))


def _build_pair_row(sentence: Unit, texts: list[str], vote_count: int) -> dict[str, object]:
    content = {"source": json.loads(sentence.content)["source"], "texts": texts}
    return (
        {"study_id": sentence.study_id, "name": sentence.name, "segment": sentence.segment}
        | {"content": json.dumps(content, ensure_ascii=False), "weight": PAIR, "variance": vote_count}
        | {"open": True, "priority": PAIR_PRIORITY, "shuffle": pool.shuffler.random()}
    )


def _insert_unit_exclusions(
    tx: Transaction, study: Study, exclusions: set[tuple[int, int]], segments: Iterable[str]
) -> None:
    """Store the (unit id, participant id) pairs in `exclusions` that are not yet stored."""
    stored_query = (
        sa.select(unit_exclusions)
        .join(units)
        .where(units.c.study_id == study.id, units.c.segment.in_(list(segments)))
    )
    if new_exclusions := exclusions - {(row.unit_id, row.participant_id) for row in tx.execute(stored_query)}:
        tx.execute(
            sa.insert(unit_exclusions),
            [{"unit_id": unit, "participant_id": participant_id} for unit, participant_id in new_exclusions],
        )
