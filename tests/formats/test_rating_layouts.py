"""Each layout of a ratings table is read correctly, or rejected with advice that leads to the correct
mapping.
"""

import io
import statistics

import openpyxl
import polars as pl
import pytest
from helpers.rating_mappings import build_file, compute_means, get_readings, read_with_suggestion

import adequa
from adequa.errors import InputError
from adequa.formats.ratings.reader import read_ratings
from adequa.formats.tables.source import Upload

EXPECTED = {"X": 4.5, "Y": 1.5}
# The rater, the system, the segment and the score.
RATINGS = [
    (rater, system, segment, level + (segment + offset) % 2)
    for offset, rater in enumerate(("ida", "jon"))
    for system, level in (("X", 4), ("Y", 1))
    for segment in (1, 2)
]


def build_long_table(header, row):
    lines = [row.format(rater=r, system=s, segment=n, score=score) for r, s, n, score in RATINGS]
    return build_file(" / ".join([header, *lines]))


def build_wide_table(*headers):
    return build_file(f"rater,segment,{','.join(headers)} / ida,1,5,2 / ida,2,4,1 / jon,1,4,1 / jon,2,5,2")


# Ids that do not fit the data


@pytest.mark.parametrize(
    ("header", "row"),
    [
        (
            "rater,vendor,id,source,target,score",
            "{rater},{system},{segment},s{segment},{system}{segment},{score}",
        ),
        ("rater,vendor,segment,score", "{rater},{system},{segment},{score}"),
        (
            "rater,vendor,item,translation,score",
            "{rater}{system},{system},{segment},{system}{segment},{score}",
        ),
    ],
    ids=["two translations", "no texts", "other raters for each system"],
)
def test_error_identifies_unknown_system_column(header, row):
    source = build_long_table(header, row)
    assert get_readings(source)[0].columns == {"system": "vendor"}
    assert compute_means(read_with_suggestion(source, "names the systems")) == EXPECTED


@pytest.mark.parametrize("ids", ["segment", "item"])
@pytest.mark.parametrize("text", ["source", "note"])
def test_ids_that_restart_in_each_domain_are_rejected_until_the_domain_is_named(ids, text):
    rows = [
        f"{rater},{genre},{system},{segment},{genre * (text == 'source')}{segment},{score}"
        for rater, system, segment, score in RATINGS
        for genre in ("law", "talk")
    ]
    ratings = read_with_suggestion(
        build_file(" / ".join([f"rater,genre,system,{ids},{text},score", *rows])), "groups"
    )
    assert (ratings.items.height, compute_means(ratings)) == (8, EXPECTED)


def test_column_of_versions_may_name_the_systems():
    source = build_long_table("rater,version,segment,score", "{rater},{system},{segment},{score}")
    assert compute_means(read_with_suggestion(source, "names the systems")) == EXPECTED


def test_texts_that_differ_by_rater_can_be_ignored():
    source = build_long_table(
        "rater,system,segment,target,score", "{rater},{system},{segment},{rater},{score}"
    )
    assert compute_means(read_with_suggestion(source, "may differ")) == EXPECTED


def test_numbered_rounds_are_read_as_repeated_ratings():
    source = build_file("rater,item,round,score / a,1,1,4 / a,1,2,5 / a,2,1,2 / a,2,2,1")
    assert read_ratings(source).rows.height == 4


def test_error_identifies_unknown_criterion_column():
    source = build_file("rater,item,what,score / a,1,tone,4 / a,1,wit,5 / a,2,tone,2 / a,2,wit,1")
    assert list(read_with_suggestion(source, "names the criteria").scales) == ["tone", "wit"]


# Which column holds the scores


def test_known_score_header_takes_precedence_over_metric():
    source = build_long_table(
        "rater,system,segment,model_score,DA", "{rater},{system},{segment},0.{segment},{score}"
    )
    assert compute_means(read_ratings(source)) == EXPECTED


@pytest.mark.parametrize("metric", ["model_score", "score", "auto"])
def test_metric_is_not_taken_for_the_score(metric):
    row = "{rater},{system},{segment},0.{segment},{score}"
    source = build_long_table(f"rater,system,segment,{metric},human", row)
    assert get_readings(source)[0].columns == {"score": "human"}
    assert compute_means(read_with_suggestion(source, "'human'")) == EXPECTED


def test_two_known_headers_of_scores_are_rejected():
    source = build_long_table(
        "rater,system,segment,score,rating", "{rater},{system},{segment},{segment},{score}"
    )
    assert compute_means(read_with_suggestion(source, "'rating'")) == EXPECTED


def test_extra_columns_of_long_table_are_read_as_criteria():
    source = build_long_table("rater,system,segment,Tone,Wit", "{rater},{system},{segment},{score},{score}")
    assert compute_means(read_ratings(source), "wit") == EXPECTED


def test_hidden_column_is_not_read_as_scores():
    workbook = openpyxl.Workbook()
    for row in (["item", "Rater 1", "Rater 2", "Rater 3"], [1, 4, 5, 1]):
        workbook.active.append(row)
    workbook.active.column_dimensions["D"].hidden = True
    workbook.save(content := io.BytesIO())
    ratings = read_ratings(Upload("r.xlsx", content.getvalue()))
    assert ratings.rows["score"].to_list() == [4, 5]
    assert "hidden columns were not read as scores: Rater 3" in " ".join(ratings.warnings)


# A column for each system or rater


@pytest.mark.parametrize("header", ["{}", "{} score", "score_{}", "Rating ({})", "Fluency [{}]"])
def test_column_for_each_system_is_read(header):
    assert (
        compute_means(read_with_suggestion(build_wide_table(*map(header.format, "XY")), "are systems"))
        == EXPECTED
    )


def test_columns_of_errors_for_each_system_keep_their_direction():
    assert compute_means(read_with_suggestion(build_wide_table("X errors", "Y errors"), "are systems")) == {
        "X": -4.5,
        "Y": -1.5,
    }


def test_without_ids_each_row_of_system_columns_is_a_segment():
    ratings = read_with_suggestion(build_file("X,Y / 5,2 / 4,1"), "are systems")
    assert (compute_means(ratings), ratings.items["segment"].to_list()) == (EXPECTED, ["1", "1", "2", "2"])


def test_wide_columns_can_be_mapped_to_criteria():
    assert list(read_with_suggestion(build_wide_table("Tone", "Wit"), "is a criterion").scales) == [
        "tone",
        "wit",
    ]


def test_system_by_criterion_columns_are_read():
    source = build_file("rater,segment,X fluency,X style,Y fluency,Y style / a,1,5,4,2,1")
    ratings = read_with_suggestion(source, "are systems")
    assert [compute_means(ratings, name) for name in ratings.scales] == [{"X": 5, "Y": 2}, {"X": 4, "Y": 1}]


def test_each_systems_scores_are_read_beside_its_translations():
    source = build_file("Source,X,X score,Y,Y score / Eins,One,5,Once,2 / Zwei,Two,4,Too,1")
    ratings = read_with_suggestion(source, "are systems")
    assert compute_means(ratings) == EXPECTED
    assert ratings.items["translation"].to_list() == ["One", "Once", "Two", "Too"]


def test_suggested_mapping_excludes_mean_column():
    source = build_file("rater,segment,X,Y,Average / a,1,5,2,3.5 / a,2,4,1,2.5")
    assert compute_means(read_with_suggestion(source, "are systems")) == EXPECTED


def test_column_for_each_named_rater_is_read():
    ratings = read_with_suggestion(build_file("system,segment,Ida,Jon / X,1,4,5 / Y,1,,1.5"), "are raters")
    assert (compute_means(ratings), ratings.rows["rater"].to_list()) == (EXPECTED, ["Ida", "Jon", "Jon"])


def test_named_rater_beside_numbered_ones_is_not_dropped():
    ratings = read_with_suggestion(build_file("item,Rater 1,Rater 2,Ida / 1,4,5,3 / 2,2,2,1"), "are raters")
    assert ratings.rows.height == 6


# No rater column


def test_table_without_raters_is_attributed_to_one_rater():
    source = build_file("system,segment,adequacy,fluency / X,1,4,4 / X,2,5,5 / Y,1,1,1 / Y,2,2,2")
    result = adequa.analyze(source, method="mean").criteria["fluency"]
    assert (dict(result.systems["system", "score"].rows()), result.items["n"].max()) == (EXPECTED, 1)


def test_repeated_items_without_raters_are_by_unknown_raters():
    result = adequa.analyze(
        build_long_table("system,segment,score", "{system},{segment},{score}"), method="mean"
    )
    assert (dict(result.systems["system", "score"].rows()), result.items["n"].min()) == (EXPECTED, 2)


@pytest.mark.parametrize("segment", ["{segment}", "{rater}{segment}"], ids=["shared items", "own items"])
def test_error_identifies_unknown_rater_column(segment):
    source = build_long_table("Wer,system,segment,score", f"{{rater}},{{system}},{segment},{{score}}")
    assert set(read_with_suggestion(source, "names the raters").rows["rater"]) == {"ida", "jon"}


def test_candidate_rater_column_can_be_unmapped():
    source = build_file("part,item,score / law,1,4 / law,2,5 / talk,3,1 / talk,4,2")
    assert read_with_suggestion(source, "one rater").rows["rater"].n_unique() == 1


# Lists of scores


@pytest.mark.parametrize(
    "cell",
    [
        "[{}, {}, {}]",
        "[{} {} {}]",
        "({},{},{})",
        "{};{};{}",
        "{} | {} | {}",
        "{},{},{}",
        "{} {} {}",
        "['{}', '{}', '{}']",
    ],
)
def test_list_of_scores_in_a_cell_is_read(cell):
    rows = [
        f"7\tEins\tOne\t{cell.format(60, 75, 90)}\t75\t[0.1, 0.2]",
        f"8\tZwei\tToo\t{cell.format(10, 20, 60)}\t30\t[1, 2]",
    ]
    source = build_file(" / ".join(["index\toriginal\ttranslation\tscores\tmean\tz_scores", *rows]), "r.tsv")
    items = adequa.analyze(source).items
    assert items["item", "score", "n"].rows() == [("7", 75, 3), ("8", 30, 3)]


def test_order_within_a_list_changes_nothing_in_the_model():
    scores = [[60, 75, 90], [10, 20], [40, 55, 45, 80], [95, 70]]
    first, second = (
        adequa.analyze(pl.DataFrame({"item": range(4), "scores": score_lists}), method="model")
        .items["score"]
        .to_list()
        for score_lists in (scores, [scores[0][::-1], *scores[1:]])
    )
    assert first == pytest.approx(second)


def test_list_of_raters_is_paired_with_a_list_of_scores():
    lines = [
        '{"item": 1, "raters": ["a", "b"], "scores": [4, 5]}',
        '{"item": 2, "raters": ["b"], "scores": [2]}',
    ]
    assert read_ratings(build_file(" / ".join(lines))).rows["rater", "score"].rows() == [
        ("a", 4),
        ("b", 5),
        ("b", 2),
    ]
    with pytest.raises(
        InputError, match="line 2: the list under 'raters' has 1 entries, but there are 2 scores"
    ):
        read_ratings(build_file(" / ".join(lines).replace("[2]", "[2, 3]")))


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["4", "4;5", "3"], "'4;5' under"),
        (["0", "(4)"], r"'\(4\)' under"),
        (["[4; 5]", "[4; x]"], "'x' under"),
    ],
)
def test_typing_error_is_not_read_as_a_list(cells, message):
    with pytest.raises(InputError, match=f"line 3: {message}"):
        read_ratings(build_file(" / ".join(["item,score", *(f"{n},{cell}" for n, cell in enumerate(cells))])))


# A form tool's grid


def build_form(header):
    headers = [header.format(system=system, n=n) for n in (1, 2) for system in "XY"]
    rows = ["1,2030-03-19 10:56,ida,4,5,2,4,1,fine", "2,2030-03-19 11:56,jon,5,4,1,5,2,"]
    return build_file(
        " / ".join([f"ID,Timestamp,Your name,Your English (1-5),{','.join(headers)},Comments", *rows])
    )


@pytest.mark.parametrize(
    "header",
    [
        "Sentence {n} [{system}]",
        "{system} [Sentence {n}]",
        "Q{n}_{system}",
        "{system} - Item {n}",
        "Text {n} - {system} [Fluency]",
    ],
)
def test_forms_grid_has_a_response_in_each_row(header):
    ratings = read_ratings(build_form(header))
    assert (compute_means(ratings), ratings.items.height, ratings.rows["rater"].n_unique()) == (
        EXPECTED,
        4,
        2,
    )


@pytest.mark.parametrize("header", ["Es ist {n} Uhr. [{system}]", "{system} [Es ist {n} Uhr.]"])
def test_suggested_mapping_resolves_ambiguous_grid_headers(header):
    assert compute_means(read_with_suggestion(build_form(header), "'X' is a system")) == EXPECTED


def test_grid_of_ranks_is_rejected_until_its_direction_is_given():
    source = build_file("Q1 [X],Q1 [Y],Q2 [X],Q2 [Y] / 1,2,1,2 / 1,2,2,1")
    assert compute_means(read_with_suggestion(source, "lower is")) == {"X": -1.25, "Y": -1.75}


def test_grid_of_words_is_rejected_at_its_first_answer():
    with pytest.raises(InputError, match=r"line 2: 'Good' under 'Sentence 1 \[X\]' is not a plain number"):
        read_ratings(build_file("Timestamp,Sentence 1 [X],Sentence 1 [Y] / 10:56,Good,Poor"))


def test_one_column_of_words_in_a_grid_is_not_left_out():
    with pytest.raises(InputError, match=r"line 2: 'good' under 'Q2 \[Y\]' is not a plain number"):
        read_ratings(build_file("Timestamp,Q1 [X],Q1 [Y],Q2 [X],Q2 [Y],Q2 [Why?] / 10:56,4,2,5,good,odd"))


def test_roles_that_do_not_fit_a_grid_are_rejected():
    with pytest.raises(InputError, match="grid=segment does not fit the headers such as 'Q1_X'"):
        read_ratings(build_form("Q{n}_{system}"), columns={"grid": "segment"})


@pytest.mark.parametrize(
    ("header", "compute"),
    [
        ("variance", statistics.variance),
        ("SEM", lambda scores: statistics.stdev(scores) / len(scores) ** 0.5),
        ("range", lambda scores: max(scores) - min(scores)),
        ("mode", statistics.mode),
        ("consensus", statistics.median),
    ],
)
def test_named_statistic_beside_raters_is_left_out(header, compute):
    scores = [(1, 2, 5), (4, 4, 2), (3, 5, 5), (2, 1, 2), (5, 3, 4), (1, 4, 4)]
    rows = [f"{item},{a},{b},{c},{compute((a, b, c)):.2f}" for item, (a, b, c) in enumerate(scores)]
    ratings = read_ratings(build_file(" / ".join([f"item,Rater 1,Rater 2,Rater 3,{header}", *rows])))
    assert sorted(ratings.rows["score"]) == sorted(score for row in scores for score in row)
