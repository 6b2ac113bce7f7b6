import json

import pytest
from helpers.studies import Rater, build_sample_inputs, build_text_upload, make_study, run_subprocess

from adequa.errors import InputError
from adequa.library.questionnaire import questionnaire
from adequa.reports.questionnaire import reporter
from adequa.simulation import run_simulation
from adequa.studies import management
from adequa.studies.input_files import InputFiles

CUSTOM_INDICATORS = [
    {"name": "Tone", "category": "Style", "question": "Is the tone right?"},
    {"name": "Grammar"},
]


@pytest.fixture
def database(both_databases):
    return both_databases


def build_answers(rater, level):
    levels = {indicator["name"]: level for indicator in rater.state["study"]["indicators"]}
    return {"answers": [{"id": item["id"], "value": {"levels": levels}} for item in rater.items]}


def test_questionnaire_tasks_are_grouped_by_text(store, server):
    outputs = build_sample_inputs(4, ["Zeta9", "Omega7", "Kappa5"])
    input_files = InputFiles(
        source=outputs.source, systems=outputs.systems, documents=build_text_upload("a", "a", "b", "b")
    )
    rater = Rater(server, make_study(store, input_files, kind="questionnaire").link).join()
    observed = []
    while rater.state["step"] == "task":
        assert "Zeta9" not in json.dumps(rater.state)
        observed += [item["source"] for item in rater.items]
        rater.post(rater.task_path, build_answers(rater, 2))
    assert sorted([observed[:3], observed[3:]]) == [["Frase 1.\nFrase 2."] * 3, ["Frase 3.\nFrase 4."] * 3]


def test_custom_indicators_are_graded_on_identical_translations(store, server):
    systems = {"A": build_text_upload("one"), "B": build_text_upload("one"), "C": build_text_upload("won")}
    study = make_study(
        store,
        InputFiles(source=build_text_upload("uno"), systems=systems),
        kind="questionnaire",
        indicators=CUSTOM_INDICATORS,
    )
    assert [
        s["distance"]
        for s in json.loads(reporter.compute_questionnaire_results(store, study).to_json())["systems"]
    ] == [None] * 3
    assert "Nobody has graded" in reporter.compute_questionnaire_results(store, study).to_html()
    rater = Rater(server, study.link).join()
    assert rater.client.post(rater.task_path, json=build_answers(rater, 6)).status_code == 400
    for _ in range(2):
        rater.post(rater.task_path, build_answers(rater, 1 if rater.items[0]["translation"] == "one" else 5))
    assert rater.state["step"] == "survey"
    systems = reporter.compute_questionnaire_results(store, study).profile.systems
    assert systems.select("system", "distance", "rank").rows() == [("A", 0, 1), ("B", 0, 1), ("C", 2**0.5, 3)]
    with pytest.raises(InputError, match="new system name"):
        management.add_study_items(
            store, study, InputFiles(source=build_text_upload("uno"), systems={"C": build_text_upload("1")})
        )


def test_questionnaire_export_reproduces_report(store, server, tmp_path):
    study = make_study(store, build_sample_inputs(3, ["=A", "007"]), kind="questionnaire", ratings_per_item=8)
    run_simulation(store, study, server, 9)
    management.set_rater_excluded(store, study, "p2")
    management.add_study_items(
        store,
        study,
        InputFiles(source=build_sample_inputs(3).source, systems={"late": build_text_upload("x", "y", "z")}),
    )
    report = run_subprocess("report", "study", "--json")
    assert [(s["readers"] or 0) > 5 for s in report["systems"]] == [True, True, False]
    for suffix in (".csv", ".xlsx"):
        (tmp_path / f"export{suffix}").write_bytes(reporter.export_responses(store, study, suffix))
        assert json.loads(questionnaire(tmp_path / f"export{suffix}").to_json()) == report
