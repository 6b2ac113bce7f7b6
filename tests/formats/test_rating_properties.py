"""Renaming systems or raters, or reordering columns, gives the same numbers or a refusal."""

import random

import polars as pl
import pytest

from adequa.errors import InputError
from adequa.formats.ratings.reader import read_ratings
from adequa.formats.tables.mapping import MappingError
from adequa.formats.tables.source import Upload

PLAIN_NAMES = ["DeepL", "base+ft", "GPT-4 (new)", "Li Bing", "Tom Best", "Zoë", "007", "2030", "v1.2"]
# Names that are also headers, statistics, criteria or measures.
KEYWORD_NAMES = [
    *("Reference", "Gold", "Model", "MT", "Source", "Target", "Judge", "User", "Metric", "Type", "Output"),
    *("Max", "Min", "Mean", "Mark", "Score", "Quality", "Style", "Rank", "Comet", "Time", "Edit", "Task"),
    *("Run 2", "R1"),
]
SEED_COUNT = 40
SYSTEMS, RATERS, SEGMENTS = range(3), range(3), range(1, 7)


def build_long_table(scores, systems, raters):
    return [
        {"rater": raters[r], "system": systems[s], "segment": n, "score": score, "seconds": 20 + n * score}
        for (r, s, n), score in scores.items()
    ]


def build_system_columns(scores, systems, raters):
    return [
        [("rater", raters[r]), ("segment", n), *((systems[s], scores[r, s, n]) for s in SYSTEMS)]
        for r in RATERS
        for n in SEGMENTS
    ]


def build_rater_columns(scores, systems, raters, prefix=""):
    return [
        [("system", systems[s]), ("segment", n), *((prefix + raters[r], scores[r, s, n]) for r in RATERS)]
        for s in SYSTEMS
        for n in SEGMENTS
    ]


def build_labelled_rater_columns(scores, systems, raters):
    rows = build_rater_columns(scores, systems, raters, "Rater ")
    return [[*row, ("Result", round(sum(score for _, score in row[2:]) / 3, 2))] for row in rows]


def build_grid(scores, systems, raters):
    return [
        [
            ("rater", raters[r]),
            *((f"Sentence {n} [{systems[s]}]", scores[r, s, n]) for s in SYSTEMS for n in SEGMENTS),
        ]
        for r in RATERS
    ]


# Each layout, with the role that settles it.
LAYOUTS = {
    build_long_table: None,
    build_system_columns: "systems",
    build_rater_columns: "raters",
    build_labelled_rater_columns: "raters",
    build_grid: "grid",
}


def draw_names(generator):
    """Draw three names, of which one is ordinary: columns "Quality" and "Style" alone are criteria."""
    first = generator.choice(PLAIN_NAMES)
    names = [first, *generator.sample([name for name in PLAIN_NAMES + KEYWORD_NAMES if name != first], 2)]
    return generator.sample(names, 3)


def build_case(layout, seed):
    """Return a file with random names and column order, and the expected ratings."""
    generator = random.Random(seed)
    scores = {(r, s, n): generator.randint(1 + s, 3 + s) for r in RATERS for s in SYSTEMS for n in SEGMENTS}
    systems, raters = draw_names(generator), draw_names(generator)
    rows = [dict(row) for row in layout(scores, systems, raters)]
    headers = generator.sample([*rows[0]], len(rows[0]))
    expected = sorted((raters[r], systems[s], score) for (r, s, _), score in scores.items())
    file = Upload("r.csv", pl.DataFrame(rows).select(pl.col(headers)).write_csv().encode())
    return file, expected


def list_ratings(ratings):
    rows = ratings.rows.join(ratings.items, on="output")
    return sorted(rows.select(pl.col("rater").str.strip_prefix("Rater "), "system", "score").rows())


@pytest.mark.parametrize("layout", LAYOUTS)
def test_accepted_ratings_are_invariant_to_column_labelling(layout):
    for seed in range(SEED_COUNT):
        file, expected = build_case(layout, seed)
        try:
            ratings = read_ratings(file)
        except InputError:
            assert layout is not build_long_table, f"seed {seed}"
        else:
            assert list_ratings(ratings) == expected, f"seed {seed}"


@pytest.mark.parametrize("layout", [layout for layout, role in LAYOUTS.items() if role])
def test_mapping_error_suggests_correct_interpretation(layout):
    rejection_count = 0
    for seed in range(SEED_COUNT):
        file, expected = build_case(layout, seed)
        try:
            read_ratings(file)
        except MappingError as error:
            interpretations = [
                interpretation
                for interpretation in error.interpretations
                if LAYOUTS[layout] in interpretation.columns
            ]
            results = [
                list_ratings(read_ratings(file, columns=interpretation.columns))
                for interpretation in interpretations[:1]
            ]
            assert results == [expected], f"seed {seed}"
            rejection_count += 1
    assert rejection_count
