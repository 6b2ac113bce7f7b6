"""The `--documents` file, with and without WMT's domains."""

from dataclasses import replace

import pytest
from helpers.studies import build_sample_inputs, build_text_upload, make_study

from adequa.studies.kinds.rating.results import read_ratings


@pytest.mark.parametrize(
    ("documents", "expected"),
    [
        (["news\ta", "social\tb"], [("a", "news"), ("b", "social")]),
        (["news \t a\t\r", "news\t\ta"], [("a", "news"), ("a", "news")]),
        (["news\t1", "social\t1"], [("news/1", "news"), ("social/1", "social")]),
        (["news\ta", "b"], [("a", "news"), ("b", None)]),
        (["a", "b c"], [("a",), ("b c",)]),
    ],
)
def test_tab_separates_the_domain_from_the_document(store, documents, expected):
    study = make_study(store, replace(build_sample_inputs(2, "A"), documents=build_text_upload(*documents)))
    with store.read() as connection:
        assert read_ratings(connection, study).items.select("^(document|domain)$").rows() == expected
