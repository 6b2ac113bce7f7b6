"""The method paragraph and captions describe shared translations and flagged raters."""

from pathlib import PurePath

import numpy as np
import polars as pl

import adequa
from adequa.reports.paper_tables import serialize_paper_tables
from adequa.reports.rating.method_paragraph import build_method_paragraph
from adequa.reports.tables import build_systems_table


def test_method_text_describes_rating_adjustments():
    rng = np.random.default_rng(0)
    rows = [
        (rater, system, segment, f"{'A' if segment < 5 else system}{segment}", score)
        for segment in range(30)
        for system, true_quality in zip("AB", rng.uniform(20, 80, 2), strict=True)
        if segment >= 5 or system == "A"
        for rater, score in zip("abcde", [*rng.normal(true_quality, 3, 4), 100 - true_quality], strict=True)
    ]
    rows += [("a", "B", segment, f"A{segment}", None) for segment in range(5)]
    result = adequa.analyze(
        pl.DataFrame(rows, ["rater", "system", "segment", "output", "score"], orient="row")
    )
    method, table = build_method_paragraph(result), build_systems_table(result.criteria["score"], 5)
    assert "gave 275 ratings" in method
    assert "were rated as one" in method
    assert "flagged 1 rater as unreliable: reversed scores were read the other way round." in method
    assert [row[-1] for row in table.rows] == ["150", "150"]
    assert b"can sum to more than the number collected.}" in serialize_paper_tables(
        PurePath("a.tex"), {"S": table}, [], method
    )
