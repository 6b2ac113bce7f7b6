"""Eligibility on Prolific: language filters, country filters and quotas."""

import pytest
from helpers.cli_runner import run_cli
from helpers.fake_prolific import FILTERS
from helpers.paid_studies import ProlificWorker, make_paid_study, publish_study
from helpers.requester_client import Requester

from adequa.errors import InputError
from adequa.studies.recruiting import publishing
from adequa.studies.recruiting.sync import sync_campaign


def get_selected_names(prolific, filter_id):
    (entry,) = (entry for entry in prolific.study["filters"] if entry["filter_id"] == filter_id)
    return sorted(FILTERS[filter_id][key] for key in entry["selected_values"])


@pytest.mark.parametrize(
    ("tag", "expected"),
    [
        ("lo", ["Laotian"]),
        ("gd", ["Gaelic"]),
        ("hak", ["Hakka"]),
        ("cmn", ["Chinese", "Mandarin"]),
        ("zh-Hant", ["Chinese", "Mandarin"]),
        ("prs", ["Dari"]),
        ("fa", ["Farsi"]),
        ("pes", ["Farsi"]),
        ("es-MX", ["Spanish"]),
        ("tl", ["Tagalog-Filipino"]),
        ("nn", ["Norwegian"]),
        ("iu", ["Inuktitut (Eskimo)"]),
        ("ckb", ["Kurdish"]),
    ],
)
def test_language_filter_selects_matching_choices(store, site, prolific, monkeypatch, tag, expected):
    for name in ("Tagalog-Filipino", "Norwegian", "Inuktitut (Eskimo)", "Kurdish", "Rather not say"):
        monkeypatch.setitem(FILTERS["fluent-languages"], str(100 + len(name)), name)
    offer = publish_study(store, make_paid_study(store, pair=f"{tag}:en"))
    assert get_selected_names(prolific, "fluent-languages") == expected
    assert offer.audience == f"Anybody who is fluent in {' or '.join(expected)}"


def test_language_without_filter_choice_is_rejected_with_remedy(store, site, prolific):
    with pytest.raises(InputError, match=r"no choice for Cantonese \(yue\).*'any'"):
        publishing.request_quote(store, make_paid_study(store, pair="yue-en"))


def test_web_form_accepts_same_filters_as_cli(store, site, prolific):
    make_paid_study(store)
    assert run_cli("prolific quote study --language Dari --json")["audience"].endswith("fluent in Dari")
    requester = Requester(site, store)
    assert "fluent in Dari" in requester.get_text("/studies/study/recruiting/publish", language="Dari")


def test_publishing_page_rejects_zero_minutes(store, site, prolific):
    make_paid_study(store)
    requester = Requester(site, store)
    assert "1 to 600 minutes" in requester.get("/studies/study/recruiting/publish", minutes=0).text


def test_country_matches_its_short_name(store, site, prolific, monkeypatch):
    names = ["Hong Kong", "Myanmar", "Saint Lucia"]
    for index, name in enumerate(names):
        monkeypatch.setitem(FILTERS["current-country-of-residence"], str(100 + index), name)
    publish_study(store, make_paid_study(store, countries="HK, MM, LC"))
    assert get_selected_names(prolific, "current-country-of-residence") == names


@pytest.mark.parametrize("countries", [None, "GB, US"])
def test_quota_study_completes_with_weightings_preserved(store, site, prolific, countries):
    study = make_paid_study(store, countries=countries)
    publishing.create_draft(store, study, publishing.request_quote(store, study))
    quota = {
        "filter_id": "current-country-of-residence",
        "selected_values": ["0", "1"],
        "weightings": {"0": 1, "1": 1},
    }
    prolific.study["filters"] = [quota]
    publish_study(store, study)
    assert quota in prolific.study["filters"]
    worker = ProlificWorker(site, prolific).join().complete_tasks(1).submit_code()
    assert worker.query["STUDY_ID"] != prolific.study["id"]
    sync_campaign(store, study.id)
    assert worker.received == 70
