"""The arguments of `adequa.Client`, as scripts really pass them."""

from datetime import date
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import adequa
from adequa.errors import AdequaError, InputError
from adequa.studies.study import find_study

EXAMPLES = Path(__file__).parents[2] / "examples" / "protocols"
INPUTS = {"pair": "de-en", "source": ["eins", "zwei"], "systems": {"A": ["one", "two"]}, "screening": False}


def test_one_name_gets_one_invitation(study):
    assert [each.name for each in study.invite("first")] == ["first"]


@pytest.mark.parametrize("lines", [{"a", "b"}, {"eins": "a", "zwei": "b"}, None], ids=["set", "dict", "None"])
def test_lines_that_are_not_a_sequence_are_rejected(client, lines):
    with pytest.raises(InputError, match="'B' must be a list of texts in the segments' order"):
        client.create_study("s", **INPUTS | {"systems": {"B": lines}})


@pytest.mark.parametrize("systems", [[["a", "b"]], pd.DataFrame({"A": ["a", "b"]})], ids=["list", "frame"])
def test_systems_without_a_mapping_are_rejected(client, systems):
    with pytest.raises(InputError, match="`systems` must map each system's name"):
        client.create_study("s", **INPUTS | {"systems": systems})


def test_dates_decimals_and_numpy_numbers_are_settings(client, store):
    study = client.create_study("s", task_size=np.int64(7), reward=Decimal("1.5"), glossary=None, **INPUTS)
    study.extend(closes=date(2099, 1, 2))
    spec = find_study(store, "s").spec
    assert (spec.task_size, spec.reward, str(spec.closes)[:4]) == (7, 1.5, "2099")


@pytest.mark.parametrize("value", [float("nan"), object()], ids=["nan", "object"])
def test_setting_without_a_json_value_is_rejected(client, value):
    with pytest.raises(InputError):
        client.create_study("s", reward=value, **INPUTS)


def test_lone_surrogate_does_not_fail_the_upload(client):
    study = client.create_study("s", **INPUTS | {"systems": {"A": ["one\ud800", "two"]}})
    assert [text[:3] for text in study.report().ratings.items["translation"]] == ["one", "two"]


def test_documents_may_be_numbers(client):
    study = client.create_study("s", documents=np.array([4, 5]), **INPUTS)
    assert study.report().ratings.items["document"].to_list() == ["4", "5"]


def test_study_file_is_sent_with_its_attachments(client):
    attachments = [EXAMPLES / "signs.csv", EXAMPLES / "sign.png"]
    assert (
        client.create_study("s", items=EXAMPLES / "custom.toml", attachments=attachments).get_progress().size
        == 2
    )


def test_export_creates_its_directory(study, tmp_path):
    study.export(tmp_path / "results" / "answers.csv")
    assert "old sentence 9" in (tmp_path / "results" / "answers.csv").read_text("utf-8")


def test_repeated_deletion_succeeds(client, study):
    study.delete()
    study.delete()
    assert client.list_studies() == []


def test_url_may_end_in_the_api_path(server, token, study):
    with adequa.Client(f"{server}/api/v1/\n", token=token) as client:
        assert client.get_study("weekly").link == study.link


@pytest.mark.parametrize("url", ["localhost:8000", "http://", "http://localhost:port"])
def test_invalid_url_is_rejected(url):
    with pytest.raises(InputError, match="`url` must be an address"):
        adequa.Client(url, token="token")


def test_tls_error_is_not_retried(server, token):
    client = adequa.Client(server.replace("http:", "https:"), token=token)
    with client, pytest.raises(AdequaError, match="The TLS connection to"):
        client.list_studies()
