"""Tests of each rating protocol's answer validation, storage and reporting."""

import json
from pathlib import Path

import polars as pl
import pytest
from helpers.studies import Rater, build_sample_inputs, build_text_upload, make_study

from adequa import simulation, web
from adequa.errors import InputError
from adequa.formats.ratings.reader import read_ratings as read_file
from adequa.formats.tables.source import Upload
from adequa.reports.rating.reporter import RatingReporter, compute_rating_results, export_ratings
from adequa.stats.analysis import analyze
from adequa.studies import management
from adequa.studies.definition import build_definition
from adequa.studies.input_files import InputFiles
from adequa.studies.kinds.rating.criteria import BUILT_IN
from adequa.studies.kinds.rating.protocols import CATEGORIES, PROTOCOLS
from adequa.studies.kinds.rating.results import read_ratings
from adequa.studies.queries import load_progress
from adequa.studies.store.schema import metadata
from adequa.studies.study import load_study
from adequa.text.edits import compute_edit_rate

EXAMPLES_DIRECTORY = Path(__file__).parents[2] / "examples" / "protocols"
STRINGS_DIRECTORY = Path(web.__file__).with_name("static") / "participant" / "strings"


def load_ratings(store, study):
    with store.read() as connection:
        return read_ratings(connection, load_study(connection, study.id))


def submit_answers(rater, value):
    """Submit `value(item)` for every item of the task and return the response."""
    answers = [{"id": item["id"], "value": value(item), "seconds": 7} for item in rater.items]
    response = rater.client.post(rater.task_path, json={"answers": answers})
    if response.is_success:
        rater.state = response.json()
    return response


def build_single_item(translation):
    return InputFiles(source=build_text_upload("Original."), systems={"A": build_text_upload(translation)})


def build_jsonl_inputs(*rows):
    return InputFiles(Upload("items.jsonl", "\n".join(map(json.dumps, rows)).encode()))


@pytest.mark.parametrize("name", ["da", "side-by-side", "mqm", "pairwise", "ranking", "post-edit"])
def test_export_of_simulated_study_reproduces_report(store, server, name):
    checks = {"repeat": 0.1, "degraded": 0.2}
    study = make_study(
        store, InputFiles(EXAMPLES_DIRECTORY / f"{name}.toml"), checks=checks, ratings_per_item=2
    )
    simulation.run_simulation(store, study, server, 3)

    report = compute_rating_results(store, study)
    repeated = analyze(read_file(Upload("export.csv", export_ratings(store, study, ".csv"))))
    expected = json.loads(report.to_json(), parse_float=lambda number: pytest.approx(float(number), abs=1e-6))
    assert json.loads(repeated.to_json())["criteria"] == expected["criteria"]
    (result,) = report.analysis.criteria.values()
    assert result.items["n"].min() >= 2
    assert result.systems["score"].count() == 4
    assert "BAD_REF" in report.analysis.ratings.rows["type"]
    assert "alder" in report.to_html()


def test_every_protocol_has_an_example():
    used = {
        build_definition(InputFiles(path), {}).spec.protocol for path in EXAMPLES_DIRECTORY.glob("*.toml")
    }
    assert used == PROTOCOLS.keys() - {"adequacy", "fluency"}


def test_study_file_alone_defines_a_new_scale_protocol(store, server, tmp_path):
    (tmp_path / "items.csv").write_text("source,translation\nHola,Hey\n")
    (tmp_path / "study.toml").write_text(
        'items = "items.csv"\n[[criteria]]\nname = "politeness"\nquestion = "How polite is it?"\n'
        'low = -1\nhigh = 1\nstep = 0.5\nlevels = [{value = -1, label = "Rude"}]\n'
    )
    study = make_study(store, InputFiles(tmp_path / "study.toml"))
    rater = Rater(server, study.link).join()
    assert rater.state["study"]["criteria"][0]["title"] == "Politeness"
    assert submit_answers(rater, lambda _: {"scores": {"politeness": 0.25}}).status_code == 400
    rater.rate_task(-0.5)
    assert (
        compute_rating_results(store, study, method="mean").analysis.criteria["politeness"].items["score"][0]
        == -0.5
    )


def test_reference_based_protocol_omits_source(store, server):
    study = make_study(store, InputFiles(EXAMPLES_DIRECTORY / "da.toml"), context=3)
    rater = Rater(server, study.link).join()
    sent = json.dumps(rater.state["task"], ensure_ascii=False)
    assert all(item["reference"] for item in rater.items)
    assert not [text for text in load_ratings(store, study).items["source"] if text in sent]
    with pytest.raises(InputError, match="'A:1' has none"):
        make_study(store, name="other", against="reference")


def test_context_contains_adjacent_segments_of_same_document(store, server):
    rows = [
        {"segment": n, "document": "ab"[n > 11], "system": s, "source": f"S{n}", "translation": f"{s}{n}"}
        for n in (11, 9, 12, 10, 8)
        for s in "XY"
    ]
    rater = Rater(server, make_study(store, build_jsonl_inputs(*rows), context=2).link).join()
    observed = {
        item["translation"]: [[each["translation"] for each in item[side]] for side in ("before", "after")]
        for item in rater.items
    }
    assert observed["Y11"] == [["Y9", "Y10"], []]
    assert observed["X8"] == [[], ["X9", "X10"]]
    assert observed["X12"] == [[], []]


@pytest.mark.parametrize(("database", "width"), [("postgresql", 1), ("sqlite", 4)])
def test_tasks_can_use_document_order(store, server, database, width):
    input_files = InputFiles(EXAMPLES_DIRECTORY / "sqm.toml")
    study = make_study(store, input_files, in_order=True, side_by_side=width, task_size=4 * width)
    items = Rater(server, study.link).join().items
    read = list(dict.fromkeys(item["source"] for item in items))
    sources = load_ratings(store, study).items["source"].to_list()
    assert read in (sources[:4], sources[4:8])
    assert [item["row"] for item in items] == [row for row in range(4) for _ in range(len(items) // 4)]


def test_span_offsets_are_validated_in_code_points(store, server):
    study = make_study(store, build_single_item("😀😀 good BAD end"), protocol="esa")
    rater = Rater(server, study.link).join()

    def submit_span(**span):
        return submit_answers(
            rater, lambda _: {"scores": {"score": 40}, "spans": [{"severity": "major"} | span]}
        )

    for start, end in [(11, 8), (8, 8), (-1, 2), (8, 16), (8, None), (1.0, 2), (True, 2), ("8", "11")]:
        assert submit_span(start=start, end=end).status_code == 400
    for label in [{"severity": "huge"}, {"severity": []}, {"category": "Style"}, {"side": "x"}, {"by": 1}]:
        assert submit_span(start=8, end=11, **label).status_code == 400
    assert submit_answers(rater, lambda _: {"scores": {"score": 40}}).status_code == 400
    assert submit_span(start=8, end=15).is_success
    (spans,) = load_ratings(store, study).rows["spans"]
    assert json.loads(spans) == [{"start": 8, "end": 15, "severity": "major", "category": None}]


def test_mqm_scores_follow_the_weights(store, server):
    study = make_study(
        store, build_single_item("One two three."), protocol="mqm", weights={"Major": 10, "Style": 0.5}
    )
    marked = [
        ("major", "Accuracy/Omission"),
        ("minor", "Fluency/Punctuation"),
        ("major", "Style/Awkward"),
        ("minor", "Non-translation"),
    ]
    spans = [{"start": None, "end": None, "severity": s, "category": c} for s, c in marked]
    assert submit_answers(Rater(server, study.link).join(), lambda _: {"spans": spans}).is_success
    assert submit_answers(Rater(server, study.link).join(), lambda _: {"spans": []}).is_success
    ratings = load_ratings(store, study)
    assert ratings.rows["score"].to_list() == [-35.6, 0]
    assert ratings.scales["mqm"].low == -35.6
    errors = analyze(read_file(Upload("e.csv", export_ratings(store, study, ".csv")))).criteria["mqm"].errors
    assert dict(errors.select("category", "penalty").rows()) == {
        "Accuracy/Omission": 5,
        "Fluency/Punctuation": 0.05,
        "Style/Awkward": 0.25,
        "Non-translation": 12.5,
    }
    assert (
        "own weights are not written"
        in RatingReporter().export_in_layout(store, study, "mqm", None).warnings[0]
    )


@pytest.mark.parametrize("database", ["sqlite", "postgresql"])
def test_latest_comment_is_exported_until_erasure(store, server, database):
    study = make_study(store, build_sample_inputs(2, "A"), protocol="da", comments=True, task_size=1)
    rater = Rater(server, study.link).join()
    first = rater.task_path

    def submit_comment(comment):
        answers = [{"id": "0", "value": {"scores": {"score": 5}, "comment": comment}}]
        return rater.client.post(first, json={"answers": answers})

    def export_comments():
        return read_file(Upload("e.csv", export_ratings(store, study, ".csv"))).rows["comment"].to_list()

    assert [submit_comment(invalid_value).status_code for invalid_value in (3, "x" * 2001)] == [400, 400]
    assert submit_comment("A slip").is_success
    assert submit_comment(" Ask Marta, 555-0100 ").is_success
    rater.fetch_state()
    rater.rate_task()
    assert export_comments() == ["Ask Marta, 555-0100", None]
    assert "555-0100" not in compute_rating_results(store, study).to_html()
    management.erase_personal_data(store, study, "p1")
    assert export_comments() == [None, None]
    with store.read() as connection:
        assert "555-0100" not in str(
            [connection.execute(each.select()).all() for each in metadata.sorted_tables]
        )


def test_unused_columns_are_named_in_a_warning():
    row = {"source": "x", "translation": "y", "spans": "[]", "Instructions": "A button."}
    warnings = " ".join(build_definition(build_jsonl_inputs(row), {"protocol": "da"}).warnings)
    assert "spans are not shown" in warnings
    assert "Raters see each segment's 'instructions'" in warnings


def test_imported_spans_are_validated(store, server):
    def make_study_with_spans(spans, name):
        row = {"source": "x", "translation": " 😀\r\nbad", "Spans": json.dumps(spans)}
        return make_study(store, build_jsonl_inputs(row), name=name, protocol="mqm")

    study = make_study_with_spans([{"start": 4, "end": 7, "severity": "Major", "category": "Vibes"}], "sound")
    (item,) = Rater(server, study.link).join().items
    assert item["translation"][4:7] == "bad"
    assert item["spans"] == [{"start": 4, "end": 7, "severity": "major", "category": None}]
    with pytest.raises(InputError, match="spans of item '1': The span from 5 to 2"):
        make_study_with_spans([{"start": 5, "end": 2}], "reversed")


def test_post_edit_answer_is_stored_with_edit_rate(store, server):
    study = make_study(
        store, build_single_item("The cat sit on mat."), protocol="post-edit", ratings_per_item=None
    )
    rater = Rater(server, study.link).join()
    assert submit_answers(rater, lambda _: {"edit": " "}).status_code == 400
    assert submit_answers(rater, lambda _: {"edit": "The cat sits on the mat."}).is_success
    row = load_ratings(store, study).rows.row(0, named=True)
    assert (row["edit"], row["seconds"]) == ("The cat sits on the mat.", 7)
    assert row["score"] == pytest.approx(-2 / 7, abs=1e-6)


def test_edit_rate_counts_chinese_characters():
    assert compute_edit_rate("我喜欢猫。", "我喜欢狗。") == 1 / 4


def test_edit_rate_ignores_whitespace_differences():
    assert compute_edit_rate("a\r\nb", " a  b") == 0


def test_identical_outputs_tie_in_ranking(store, server):
    outputs = {
        "alder": build_text_upload("x", "same"),
        "birch": build_text_upload("x", "same"),
        "cedar": build_text_upload("y", "same"),
    }
    input_files = InputFiles(
        source=build_text_upload("Uno", "Dos"), systems=outputs | {"dogwood": build_text_upload("z", "same")}
    )
    study = make_study(store, input_files, protocol="ranking", ratings_per_item=1)
    rater = Rater(server, study.link).join()
    assert sorted(item["translation"] for item in rater.items) == ["x", "y", "z"]
    assert not any(name in json.dumps(rater.state) for name in outputs)
    assert submit_answers(rater, lambda _: {"rank": 4}).status_code == 400
    assert submit_answers(rater, lambda item: {"rank": 3 if item["translation"] == "z" else 2}).is_success

    ratings = load_ratings(store, study)
    ranks = ratings.rows.join(ratings.items, on="output").select("system", "score")
    assert dict(ranks.iter_rows()) == {"alder": -1, "birch": -1, "cedar": -1, "dogwood": -3}
    assert ratings.rows["screen"].n_unique() == 1
    with store.read() as connection:
        assert load_progress(connection, study).state == "complete"

    management.add_study_items(
        store,
        study,
        InputFiles(source=build_text_upload("Uno", "Dos"), systems={"elm": build_text_upload("x", "other")}),
    )
    assert {item["translation"] for item in Rater(server, study.link).join().items} == {"same", "other"}


@pytest.mark.parametrize("database", ["sqlite", "postgresql"])
def test_pairwise_study_with_odd_counts_completes_with_full_pairs(store, server, database):
    study = make_study(
        store, build_sample_inputs(4, "ABC"), protocol="pairwise", ratings_per_item=1, max_total=15
    )
    rater = Rater(server, study.link).join()
    while rater.state["step"] == "task":
        assert submit_answers(rater, lambda _: {"rank": 1}).is_success
    with store.read() as connection:
        assert load_progress(connection, load_study(connection, study.id)).state == "complete"
    ratings = load_ratings(store, study)
    screens = ratings.rows.join(ratings.items, on="output").group_by("screen")
    assert screens.agg(pl.n_unique("system", "segment")).drop("screen").rows() == [(2, 1)] * 7
    assert ratings.rows["output"].n_unique() == 11


def test_side_by_side_order_is_random(store, server):
    study = make_study(store, build_sample_inputs(30, "AB"), protocol="da", side_by_side=2, task_size=60)
    items = Rater(server, study.link).join().items
    assert [item["screen"] for item in items] == [n // 2 for n in range(60)]
    assert {item["translation"][-2] for item in items[::2]} == {"0", "1"}


def test_tutorial_answers_are_validated_on_the_server(store, server):
    rater = Rater(server, make_study(store, InputFiles(EXAMPLES_DIRECTORY / "esa.toml")).link)
    displayed = rater.client.get("tutorial/1").json()
    assert "cat" not in json.dumps([displayed, rater.fetch_state()["study"]]).replace("categories", "")

    def check_tutorial_answer(score, start, severity):
        value = {"scores": {"score": score}, "spans": [{"start": start, "end": 14, "severity": severity}]}
        return rater.post("tutorial/1", {"answers": [{"id": "0", "value": value}]})["misses"]

    assert check_tutorial_answer(40, 4, "major") == []
    assert check_tutorial_answer(40, 7, "major") == ["error"]
    assert check_tutorial_answer(90, 4, "minor") == ["error", "score"]
    assert rater.client.get("tutorial/2").status_code == 404


def test_tutorial_treats_source_span_as_omission(store, server):
    span = {"start": 0, "end": 2, "severity": "major", "category": "Accuracy/Omission", "side": "source"}
    lesson = {"source": "No voy.", "translation": "Go."}
    lessons = [lesson | {"errors": [{}]}, lesson | {"errors": [{"text": "Go"}]}]
    rater = Rater(server, make_study(store, protocol="mqm", tutorial=lessons).link)
    answers = {"answers": [{"id": "0", "value": {"spans": [span]}}]}
    assert [rater.post(f"tutorial/{n}", answers)["misses"] for n in (1, 2)] == [[], ["error"]]


def test_source_span_is_rejected_when_source_is_hidden(store, server):
    span = {"start": 0, "end": 2, "severity": "major", "category": "Accuracy/Omission", "side": "source"}
    reference_only = make_study(
        store, InputFiles(EXAMPLES_DIRECTORY / "mqm.toml"), name="blind", against="reference"
    )
    assert (
        "not shown"
        in submit_answers(Rater(server, reference_only.link).join(), lambda _: {"spans": [span]}).text
    )


def test_ranking_lesson_asks_only_for_the_order(store, server):
    lesson = {"source": "x", "translations": [{"translation": t, "rank": 1 + (t == "c")} for t in "abc"]}
    rater = Rater(server, make_study(store, protocol="ranking", tutorial=[lesson]).link)
    for ranks, misses in [((2, 2, 3), []), ((1, 2, 3), ["rank"])]:
        answers = [{"id": str(n), "value": {"rank": rank}} for n, rank in enumerate(ranks)]
        assert rater.post("tutorial/1", {"answers": answers})["misses"] == misses


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"protocol": "pairwize"}, "Did you mean 'pairwise'"),
        ({"protocol": "pairwise", "side_by_side": 3}, "2 for the protocol pairwise"),
        ({"protocol": "mqm", "weights": {"majr": 3}}, "'majr' matches none"),
        ({"protocol": "mqm", "severities": ["awful"]}, "Add it under `weights`"),
        ({"protocol": "post-edit", "side_by_side": 2}, "one translation at a time"),
        ({"side_by_side": 4, "task_size": 3}, "one screen holds up to 4"),
        ({"checks": True, "task_size": 5}, "must be 6 or more"),
        ({"checks": {"repeat": 0.3, "gold": 0.3}}, "at most half"),
        ({"in_order": True}, "these items name none"),
        ({"checks": {"gold": 0.1}}, "with a gold column"),
        ({"criteria": [{"name": "rank", "question": "?", "low": 0, "high": 1}]}, "Choose another"),
        ({"tutorial": [{"source": "x", "translation": "y", "scores": {"score": 1}}]}, "no score named"),
    ],
)
def test_invalid_settings_are_rejected(store, settings, message):
    with pytest.raises(InputError, match=message):
        make_study(store, **settings)


def test_non_adaptive_protocols_report_fixed_design():
    fixed = build_definition(build_sample_inputs(), {"protocol": "ranking", "screening": False})
    assert fixed.warnings == ["The protocol ranking does not adapt: each translation is judged 3 times."]
    assert not fixed.spec.design.adaptive
    assert build_definition(build_sample_inputs(), {"protocol": "esa"}).spec.design.adaptive


@pytest.mark.parametrize("language", ["de", "es", "ja", "zh"])
def test_every_protocol_string_is_translated(language):
    def load_strings(name):
        return json.loads((STRINGS_DIRECTORY / f"{name}.json").read_text("utf-8"))

    def find_placeholders(entry):
        text = entry if isinstance(entry, str) else entry["other"]
        return {part.partition("}")[0] for part in text.split("{")[1:]}

    translated = load_strings(language) | load_strings(f"rating.{language}")
    terms = translated.pop("terms")
    english = load_strings("en") | load_strings("rating.en")
    assert {key: find_placeholders(text) for key, text in translated.items()} == {
        k: find_placeholders(v) for k, v in english.items()
    }
    texts = {part for name in CATEGORIES for part in name.split("/")}
    for criterion in BUILT_IN:
        texts |= {criterion.title, criterion.question, criterion.definition}
        texts |= {text for level in criterion.levels for text in (level.label, level.description) if text}
    assert texts <= terms.keys()
