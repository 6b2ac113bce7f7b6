"""Withdrawing a system, replacing its output, and importing earlier ratings."""

import json
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from helpers.cli_runner import run_cli
from helpers.simulated_studies import build_comparison_inputs, collect_ratings, load_pairs, load_ratings
from helpers.studies import Rater, build_text_upload, make_study

from adequa.application import systems
from adequa.application.reporting import compute_report
from adequa.errors import InputError, NotFoundError
from adequa.formats.tables.source import Upload
from adequa.studies import management
from adequa.studies.input_files import InputFiles
from adequa.studies.jobs import maintenance
from adequa.studies.queries import load_progress
from adequa.studies.recruiting.ledger import Ledger
from adequa.studies.study import load_study

pytestmark = pytest.mark.usefixtures("seed_scheduler")

QUALITY = {"A": 70, "B": 50, "C": 30, "D": 90}


def create_study(store, names="ABC", shared_count=0, **settings):
    input_files = build_comparison_inputs(names, 20, shared_count=shared_count)
    return make_study(store, input_files, **{"protocol": "da", "ratings_per_item": 1} | settings)


def collect_and_load_ratings(store, server, study):
    collect_ratings(store, server, study, lambda _, system: QUALITY[system], np.random.default_rng(0))
    return load_ratings(store, study)


def build_replacement(changed_count=5, line_count=20):
    lines = (f"Sentence {n} by {'D' if n < changed_count else 'C'}" for n in range(line_count))
    return InputFiles(systems={"C": build_text_upload(*lines)})


def build_rating_file(score=lambda n: 40 + n, name="earlier.csv", system="A"):
    rows = [f"worker{n % 3},{system},{n + 1},{score(n)}" for n in range(20)]
    return build_text_upload("rater,system,segment,score", *rows, name=name)


def get_scores(store, study):
    return compute_report(store, study).analysis.criteria["score"].systems


def assert_export_matches_report(tmp_path):
    run_cli("export study -o", tmp_path / "export.csv")
    exported, reported = run_cli("analyze --json", tmp_path / "export.csv"), run_cli("report study --json")
    for key in ("systems", "system_pairs", "items"):
        assert json.dumps(exported["criteria"]["score"][key]) == json.dumps(
            reported["criteria"]["score"][key]
        )


@pytest.mark.parametrize("ratings_per_item", [1, None])
def test_withdrawn_system_gets_no_ratings(store, server, ratings_per_item):
    study = create_study(store, ratings_per_item=ratings_per_item, aim="ranking")
    assert run_cli("withdraw study c --json") == {"study": "study", "system": "C", "withdrawn": True}
    assert set(collect_and_load_ratings(store, server, study).rows["output"].str.head(1)) == {"A", "B"}


def test_output_shared_with_an_active_system_is_still_rated(store, server):
    study = create_study(store, shared_count=5)
    systems.withdraw_system(store, study, "A")
    assert collect_and_load_ratings(store, server, study).rows.height == 5 + 2 * 15


def test_withdrawal_is_reversible(store, server):
    study = create_study(store)
    collect_and_load_ratings(store, server, study)
    before = compute_report(store, study).to_json()
    systems.withdraw_system(store, study, "A")
    assert get_scores(store, study)["system"].to_list() == ["B", "C"]
    run_cli("withdraw study A --undo")
    assert compute_report(store, study).to_json() == before


def test_leased_task_of_a_withdrawn_system_is_stored_and_paid(store, server):
    study = create_study(store, reward=1, fee_rate=0, task_size=12, budget=100)
    rater = Rater(server, study.link).join()
    assert any(item["translation"].endswith("C") for item in rater.items)
    systems.withdraw_system(store, study, "C")
    assert rater.rate_task(50)["progress"]["answered"] == 12
    assert not any(item["translation"].endswith("C") for item in rater.items)
    with store.read() as connection:
        assert Ledger.load_for_budget(connection, study).committed == 100 + 100 * len(rater.items) // 12


def test_comparison_keeps_two_systems(store):
    study = create_study(store, "AB")
    with pytest.raises(InputError, match="at least two systems"):
        systems.withdraw_system(store, study, "A")
    assert not any(each.withdrawn for each in systems.list_systems(store, study))


def test_unknown_system_is_rejected_with_the_choices(store):
    with pytest.raises(NotFoundError, match="A, B"):
        systems.withdraw_system(store, create_study(store), "Z")


def test_replacement_buys_only_changed_outputs_and_links(store, server, tmp_path):
    study = create_study(store)
    before = collect_and_load_ratings(store, server, study).rows
    result = systems.replace_output(store, study, build_replacement())
    assert (result.archived_as, result.changed_count, result.unchanged_count) == ("C (replaced 1)", 5, 15)
    after = collect_and_load_ratings(store, server, study).rows
    assert after.head(60)["score"].equals(before["score"])
    assert after.slice(60).filter(~pl.col("link")).height == 5
    # 15 outputs of quality 30, and 5 of quality 90.
    assert get_scores(store, study).filter(system="C")["score"].item() == pytest.approx(45, abs=4)
    assert_export_matches_report(tmp_path)
    assert pl.read_csv(tmp_path / "export.csv")["row"].n_unique() == after.height


def test_replacement_keeps_the_other_pairs_significant(store, server):
    study = create_study(store, ratings_per_item=None, aim="ranking")
    stage = collect_and_load_ratings(store, server, study).design.stages[0]
    systems.replace_output(store, study, build_replacement())
    assert load_ratings(store, study).design.stages[0] == stage
    assert load_pairs(store, study).filter(better="A", worse="B")["sure"].item()


def test_answer_in_flight_is_credited_to_the_replaced_output(store, server):
    study = create_study(store)
    rater = Rater(server, study.link).join()
    systems.replace_output(store, study, build_replacement(20))
    rater.rate_task(50)
    assert get_scores(store, study).filter(system="C")["n"].item() == 0


def test_repeating_a_replacement_changes_nothing(store):
    study = create_study(store)
    systems.replace_output(store, study, build_replacement())
    assert systems.replace_output(store, study, build_replacement()).archived_as is None
    assert len(systems.list_systems(store, study)) == 4


def test_replacement_in_whole_documents_keeps_unchanged_ratings(store, server):
    input_files = build_comparison_inputs("ABC", 20, documents=[f"d{n // 5}" for n in range(20)])
    study = make_study(store, input_files, protocol="da", ratings_per_item=1, in_order=True)
    collect_and_load_ratings(store, server, study)
    assert systems.replace_output(store, study, build_replacement()).changed_count == 5
    assert get_scores(store, study).filter(system="C")["n"].item() == 15
    assert collect_and_load_ratings(store, server, study).rows.height <= 60 + 2 * 5


def test_partial_replacement_is_rejected(store):
    study = create_study(store)
    table = build_text_upload("system,source,translation", "C,Frase 0.,Sentence 0 by D", name="new.csv")
    with pytest.raises(InputError, match="lacks 19 of its 20 segments"):
        systems.replace_output(store, study, InputFiles(table))
    assert [each.system for each in systems.list_systems(store, study)] == ["A", "B", "C"]


def test_raising_a_limit_after_adding_a_system_is_no_extension(store, server):
    study = create_study(store, "AB", ratings_per_item=None, aim="ranking", max_total=40)
    collect_and_load_ratings(store, server, study)
    management.add_study_items(store, study, build_comparison_inputs("C", 20))
    management.extend_study(store, study, {"max_total": 80})
    assert [stage.budget for stage in load_ratings(store, study).design.stages] == [40, 80]


@pytest.mark.parametrize("ratings_per_item", [1, None])
def test_imported_ratings_are_not_paid_or_charged(store, ratings_per_item):
    study = create_study(store, "AB", ratings_per_item=ratings_per_item, reward=1, budget=9, max_total=30)
    assert systems.import_file_ratings(store, study, build_rating_file()).imported_count == 20
    maintenance.refresh_study(store, study, force=True)
    with store.read() as connection:
        study = load_study(connection, study.id)
        assert (study.remaining, load_progress(connection, study).answers) == (30, 0)
        assert Ledger.load_for_budget(connection, study).committed == 0
    assert "imported:20" in compute_report(store, study).to_html()


def test_imported_ratings_replace_bought_ones_and_are_marked(store, server, tmp_path):
    study = create_study(store, "AB")
    systems.import_file_ratings(store, study, build_rating_file(lambda n: 80 + n % 7))
    rows = collect_and_load_ratings(store, server, study).rows
    assert rows["imported"].to_list() == ["earlier.csv"] * 20 + [None] * (rows.height - 20)
    assert rows.height <= 20 + 20 + 11
    # The earlier raters were 13 points more lenient, which the linking ratings reveal.
    assert load_pairs(store, study)["gap"].item() == pytest.approx(20, abs=6)
    assert_export_matches_report(tmp_path)
    assert "worker" not in (tmp_path / "export.csv").read_text()


def test_importing_a_renamed_file_again_adds_nothing(store):
    study = create_study(store)
    systems.import_file_ratings(store, study, build_rating_file())
    result = systems.import_file_ratings(store, study, build_rating_file(name="copy.csv"))
    assert (result.imported_count, result.known_count) == (0, 20)


def test_import_from_a_study_matches_texts_and_not_names(store, server):
    collect_and_load_ratings(store, server, create_study(store, "AB", name="old"))
    input_files = build_comparison_inputs("BD", 20)
    renamed = replace(input_files, systems=dict(zip("XA", input_files.systems.values(), strict=True)))
    study = make_study(store, renamed, protocol="da")
    result = run_cli("import study --study old --json")
    assert (result["imported_count"], result["unmatched_count"]) == (20, 20)
    assert dict(get_scores(store, study).select("system", "n").rows()) == {"X": 20, "A": 0}


@pytest.mark.parametrize(
    ("file", "message"),
    [
        (build_rating_file(lambda n: 1 + n % 5), "scale from 1 to 5"),
        (build_rating_file(system="Z"), "None of the 20 ratings matches"),
        (Upload("empty.csv", b""), "empty"),
    ],
)
def test_unsuitable_ratings_are_rejected(store, file, message):
    with pytest.raises(InputError, match=message):
        systems.import_file_ratings(store, create_study(store), file)
