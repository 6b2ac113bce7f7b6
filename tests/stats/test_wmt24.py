"""WMT24's recipe, against the table that WMT24's own code computes and against SciPy."""

import numpy as np
import polars as pl
import pytest
from helpers.cli_runner import run_cli
from scipy.stats import combine_pvalues, wilcoxon

import adequa
from adequa.errors import InputError
from adequa.stats.wmt24 import compute_signed_rank_p_values


@pytest.fixture(scope="module")
def published_result(data):
    directory = data / "wmt24-esa"
    arguments = [directory / "en-hi.scores.csv", "--documents", directory / "en.docs"]
    return run_cli("analyze --json --method wmt24 --by domain", *arguments)["criteria"]["score"]


def build_ratings(seed=0):
    """Return simulated ratings of two systems on 90 news and 30 social segments."""
    rng = np.random.default_rng(seed)
    return pl.DataFrame(
        {"rater": f"r{segment % 4}", "system": system, "segment": segment}
        | {"score": int(mean - 20 * (segment > 90) + rng.integers(-15, 15))}
        for segment in range(1, 121)
        for system, mean in (("A", 75), ("B", 72))
    )


@pytest.fixture
def documents(tmp_path):
    path = tmp_path / "en.docs"
    path.write_text("".join(f"{'news' if line < 90 else 'social'}\tdoc{line // 10}\n" for line in range(120)))
    return path


def test_published_scores_ranks_and_clusters_are_reproduced(data, published_result):
    expected = pl.read_csv(data / "wmt24-esa/en-hi.expected.csv")
    actual = pl.DataFrame(published_result["systems"]).select(expected.columns)
    assert actual.with_columns(pl.col("score").round(4)).rows() == expected.rows()


def test_domain_scores_average_to_the_system_score(published_result):
    groups = pl.DataFrame(published_result["groups"])
    assert groups["group"].n_unique() == 4
    for system in published_result["systems"]:
        assert groups.filter(system=system["system"])["score"].mean() == pytest.approx(system["score"])


def test_p_value_is_stouffers_combination_of_signed_rank_tests(documents):
    ratings = build_ratings()
    gaps = ratings.filter(system="A")["score"] - ratings.filter(system="B")["score"]
    expected = combine_pvalues([wilcoxon(gaps[:90]).pvalue, wilcoxon(gaps[90:]).pvalue], "stouffer").pvalue
    result = adequa.analyze(ratings, documents=documents, method="wmt24")
    assert result.p_values["p"].to_list() == pytest.approx([expected, expected])


def test_score_gives_each_domain_equal_weight(documents):
    ratings = build_ratings()
    scores = ratings.filter(system="A")["score"]
    result = adequa.analyze(ratings, documents=documents, method="wmt24")
    assert result.systems.filter(system="A")["score"].item() == pytest.approx(
        (scores[:90].mean() + scores[90:].mean()) / 2
    )


def test_only_the_latest_score_of_a_rater_counts(documents):
    ratings = build_ratings()
    superseded = ratings.head(20).with_columns(score=pl.lit(0, pl.Int64))
    expected, actual = (
        adequa.analyze(table, documents=documents, method="wmt24").systems["score"].to_list()
        for table in (ratings, pl.concat([superseded, ratings]))
    )
    assert actual == pytest.approx(expected)


def test_method_without_domains_is_rejected():
    with pytest.raises(InputError, match="averages over domains"):
        adequa.analyze(build_ratings(), method="wmt24")


def test_documents_file_that_is_too_short_is_rejected(documents):
    documents.write_text("news\tdoc0\n" * 100)
    with pytest.raises(InputError, match="no line for the segment '101'"):
        adequa.analyze(build_ratings(), documents=documents)


def test_documents_file_of_another_test_set_is_rejected(documents):
    with pytest.raises(InputError, match="no line for the document 'other'"):
        adequa.analyze(build_ratings().with_columns(document=pl.lit("other")), documents=documents)


@pytest.mark.parametrize("suffix", ["html", "md", "tex", "csv"])
def test_result_is_written_with_its_ranks(documents, tmp_path, suffix):
    build_ratings().write_csv(tmp_path / "ratings.csv")
    output = tmp_path / f"table.{suffix}"
    run_cli("analyze --method wmt24", tmp_path / "ratings.csv", "--documents", documents, "-o", output)
    assert ("best_rank" if suffix == "csv" else "signed-rank") in output.read_text()


def test_language_pairs_are_ranked_separately(documents):
    ratings = {"en-de": build_ratings(1), "en-hi": build_ratings(2)}
    combined = pl.concat(table.with_columns(pair=pl.lit(pair)) for pair, table in ratings.items())
    results = adequa.analyze(combined, documents=documents, method="wmt24").criteria
    for pair, table in ratings.items():
        expected = adequa.analyze(table, documents=documents, method="wmt24").systems["score"]
        assert results[f"{pair}/score"].systems["score"].to_list() == pytest.approx(expected.to_list())


@pytest.mark.parametrize(
    "gaps",
    [[3], [1, -1], [0, 2, 2], [5, -1, 2, 7, -3], [0, 1, 1, -1, 2.5, -4, -4, -6], range(-3, 11), range(1, 14)],
)
def test_signed_rank_p_value_equals_scipys(gaps):
    gaps = np.array(gaps, float)
    actual = compute_signed_rank_p_values(np.zeros(len(gaps), int), gaps)
    assert actual == pytest.approx([wilcoxon(gaps).pvalue])


def test_simultaneous_signed_rank_tests_equal_scipys_on_both_sides_of_the_exact_limits():
    rng = np.random.default_rng(0)
    samples = [rng.normal(0.5, 2, size) for size in (6, 14, 15, 50, 51, 200)]
    samples += [*map(np.round, samples), np.r_[0, samples[1]]]
    test = np.repeat(np.arange(len(samples)), list(map(len, samples)))
    order = rng.permutation(len(test))
    actual = compute_signed_rank_p_values(test[order], np.concatenate(samples)[order])
    assert actual == pytest.approx([wilcoxon(gaps).pvalue for gaps in samples])


def test_domain_column_of_a_ratings_table_is_used():
    rows = [("A", 1, "news", 90), ("A", 2, "news", 70), ("A", 3, "chat", 20)]
    rows += [("B", 1, "news", 50), ("B", 2, "news", 50), ("B", 3, "chat", 60)]
    table = pl.DataFrame(rows, ["system", "segment", "Domain", "score"], orient="row")
    result = adequa.analyze(table.with_columns(rater=pl.lit("anna")), method="wmt24", by="domain")
    assert result.systems["system", "score"].rows() == [("B", 55), ("A", 50)]
    assert result.groups["score"].to_list() == [60, 20, 80, 50]
