"""A pasted copy of the source in a translation study."""

import pytest
from helpers.translation_studies import Translator, complete_all_tasks, make_translation_study

from adequa.reports.translation.reporter import compute_translation_results
from adequa.studies import management
from adequa.studies.queries import load_progress
from adequa.studies.study import load_study


class Copier(Translator):
    def write_translation(self, item):
        return item["source"]


def get_state(store, study):
    with store.read() as connection:
        return load_progress(connection, load_study(connection, study.id)).state


@pytest.mark.parametrize("database", ["sqlite", "postgresql"])
@pytest.mark.parametrize("voting", [True, False])
def test_source_copy_is_replaced_by_another_translation(store, voting):
    study = make_translation_study(store, 2, translations_per_sentence=1, voting=voting)
    Copier(store, study, "Cy").complete_tasks()
    report = compute_translation_results(store, study)
    assert (report.totals["Translated"], report.corpus["text"].to_list()) == (0, ["", ""])
    assert "copies the source" in report.to_html()
    assert get_state(store, study) == "open"

    Translator(store, study, "Ann").complete_tasks()
    assert compute_translation_results(store, study).corpus["text"].str.ends_with("says Ann.").all()
    assert get_state(store, study) == "complete"


def test_copy_is_never_shown_to_voters(store):
    study = make_translation_study(store, 2)
    team = [Copier(store, study, "Cy")]
    complete_all_tasks(team)
    for word in ("Ann", "Bob", "Dee", "Eve"):
        team.append(Translator(store, study, word))
        complete_all_tasks(team)
    displayed = {
        item[side] for participant in team for item in participant.judged for side in ("left", "right")
    }
    assert {text.split()[-1] for text in displayed} == {"Ann.", "Bob.", "Dee."}
    assert get_state(store, study) == "complete"


def test_at_most_three_copies_are_replaced(store):
    study = make_translation_study(store, 1, translations_per_sentence=1)
    assert [Copier(store, study, "Cy").complete_tasks() for _ in range(5)] == [True] * 4 + [False]


def test_excluding_a_copier_does_not_reopen_the_sentence_twice(store):
    study = make_translation_study(store, 1, translations_per_sentence=1)
    Copier(store, study, "Cy").complete_tasks()
    management.set_rater_excluded(store, study, "p1")
    assert [Translator(store, study, word).complete_tasks() for word in ("Ann", "Bob")] == [True, False]
