"""The state that a new participant gets while a translation study's only work is a leased vote."""

import pytest
from helpers.translation_studies import Translator, make_translation_study


@pytest.mark.parametrize("database", ["sqlite", "postgresql"])
@pytest.mark.parametrize(("best_of", "expected_reason"), [(1, "full"), (3, "votes_follow")])
def test_new_participant_is_notified_of_possible_votes(store, best_of, expected_reason):
    study = make_translation_study(store, 1, translations_per_sentence=2, best_of=best_of)
    authors = [Translator(store, study, word) for word in ("Ann", "Bob")]
    for author in authors:
        author.complete_tasks()
    assert Translator(store, study, "Cy").items
    while (new_participant := Translator(store, study, "Dee")).items:
        pass
    assert new_participant.state["reason"] == expected_reason
    assert [author.visit.load_state()["votes_follow"] for author in authors] == [False, False]
