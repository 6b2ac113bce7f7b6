"""The tables that translation studies add, and the encoding of their units.

A unit is a sentence to translate, or a pair of its translations to vote on. Its `weight` says which. A pair's
`variance` is the total number of votes that it needs, and a sentence's is the number of extra translations
that replace copies of the source.
"""

import sqlalchemy as sa

from adequa.studies.store.schema import (
    make_foreign_key_column,
    make_id_column,
    make_required_column,
    metadata,
    units,
)

PAIR, SENTENCE, BENCHMARK = 0.0, 1.0, 2.0
IS_PAIR = units.c.weight == PAIR

# Units that a participant must not get: pairs with their own text, and sentences that they voted on.
unit_exclusions = sa.Table(
    "translation_bars",
    metadata,
    make_foreign_key_column("unit_id", "units", primary_key=True),
    make_foreign_key_column("participant_id", "participants", primary_key=True, index=True),
)

# Append-only: the requester's wording of a sentence. The latest applies; null restores the computed one.
decisions = sa.Table(
    "translation_decisions",
    metadata,
    make_id_column(),
    make_foreign_key_column("study_id", "studies", index=True),
    make_required_column("segment", sa.Text),
    sa.Column("text", sa.Text),
    make_required_column("simulated", sa.Boolean),
    make_required_column("at", sa.Double),
)
