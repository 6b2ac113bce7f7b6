"""Hidden attention checks: their content, position and accounting."""

import json
import random
import time

import polars as pl
import pytest
import sqlalchemy as sa
from helpers.studies import Rater, make_study

from adequa.formats.tables.source import Upload
from adequa.stats.quality_control import run_rater_test
from adequa.studies import management
from adequa.studies.input_files import InputFiles
from adequa.studies.kinds.rating.results import read_ratings
from adequa.studies.kinds.rating.spans import shift_spans
from adequa.studies.participants import tasks
from adequa.studies.store import schema
from adequa.studies.study import load_study
from adequa.text.degradation import degrade_text
from adequa.text.tokenization import extract_words

ALL_CHECKS = {"repeat": 0.1, "degraded": 0.2, "reference": 0.1}


def build_inputs(segments=24, gold=0):
    rows = [
        {
            "segment": n,
            "system": "A",
            "source": f"Frase {n}",
            "translation": " ".join(f"{letter}{n}" for letter in "abcdef") + ".",
            "reference": f"Reference {n}.",
            "gold": 90 if n < gold else None,
        }
        for n in range(segments)
    ]
    return InputFiles(Upload("items.jsonl", "\n".join(map(json.dumps, rows)).encode()))


def score_attentively(item):
    is_whole = len({word[1:] for word in extract_words(item["translation"])}) == 1
    return 90 if is_whole or item["translation"].startswith("Reference") else 10


def load_study_snapshot(store, study):
    """Return the reloaded study, its ratings and the total claimed count of its units."""
    with store.read() as connection:
        study = load_study(connection, study.id)
        claimed_count = connection.scalar(sa.select(sa.func.sum(schema.units.c.taken)))
        return study, read_ratings(connection, study), claimed_count


def test_quality_checks_are_indistinguishable_from_regular_items(store, server):
    study = make_study(store, build_inputs(), protocol="esa", checks=ALL_CHECKS, ratings_per_item=50)
    for _ in range(8):
        items = Rater(server, study.link).join().items
        assert [item["id"] for item in items] == [str(n) for n in range(10)]
        assert {tuple(item) for item in items} == {("id", "source", "translation", "spans")}
        sources = [item["source"] for item in items]
        gaps = [n - sources.index(source) for n, source in enumerate(sources) if source in sources[:n]]
        assert gaps == [5] * 4


def test_quality_checks_detect_random_rater(store, server):
    study = make_study(store, build_inputs(), protocol="da", checks=ALL_CHECKS, ratings_per_item=2)
    Rater(server, study.link).join().rate_all_tasks(score_attentively)
    Rater(server, study.link).join().rate_all_tasks(50)
    _, ratings, claimed_count = load_study_snapshot(store, study)
    counts = dict(ratings.rows["type"].value_counts().iter_rows())
    assert counts.keys() == {"SYSTEM", "REPEAT", "BAD_REF", "REF"}
    assert counts["SYSTEM"] == claimed_count == 48
    assert (
        ratings.rows.filter(pl.col("shown").is_not_null())["type"].to_list()
        == ["BAD_REF"] * counts["BAD_REF"]
    )
    assert run_rater_test(ratings, "score")["passed"].to_list() == [True, False]


@pytest.mark.parametrize("database", ["sqlite", "postgresql"])
def test_quality_checks_reserve_budget_until_lease_expiry(store, server, database):
    study = make_study(store, build_inputs(), protocol="da", checks=ALL_CHECKS, max_total=25)
    rater = Rater(server, study.link).join()
    first = rater.items

    def expire_leases(tx):
        tx.execute(sa.update(schema.tasks).values(expires_at=time.time() - 1))
        tasks.expire_overdue_leases(tx, load_study(tx.connection, study.id))

    store.write(expire_leases, study.id)
    assert (load_study_snapshot(store, study)[0].remaining, load_study_snapshot(store, study)[2]) == (25, 0)
    assert rater.fetch_state()["task"]["items"] == first
    assert (load_study_snapshot(store, study)[0].remaining, load_study_snapshot(store, study)[2]) == (15, 6)
    rater.rate_all_tasks(50)
    spent, ratings, claimed_count = load_study_snapshot(store, study)
    assert (spent.remaining, ratings.rows.height) == (0, 25)
    management.set_rater_excluded(store, study, "p1")
    assert load_study_snapshot(store, study)[2] == 0
    management.set_rater_excluded(store, study, "p1", excluded=False)
    assert (load_study_snapshot(store, study)[0].remaining, load_study_snapshot(store, study)[2]) == (
        0,
        claimed_count,
    )


def test_every_rater_gets_gold_items_after_their_quota_is_filled(store, server):
    study = make_study(
        store, build_inputs(60, gold=2), protocol="da", checks={"gold": 0.2}, ratings_per_item=1
    )
    for _ in range(4):
        rater = Rater(server, study.link).join()
        sources = [item["source"] for item in rater.items]
        assert len(set(sources)) == 10
        assert {"Frase 0", "Frase 1"} <= set(sources)
        assert "gold" not in json.dumps(rater.state)
    assert load_study_snapshot(store, study)[1].known["score"].to_list() == [90, 90]


@pytest.mark.parametrize(
    ("text", "other"),
    [
        ("  The ferry 😀 leaves\r\nat six, in the dark.", "Books can be returned to the box."),
        ("第一班渡轮六点出发，港口还很黑。", "图书馆星期一因为修理屋顶而关闭。"),
        ("पहली नाव सुबह छह बजे निकलती है।", "पुस्तकालय सोमवार को बंद रहेगा।"),
        ("เรือเที่ยวแรกออกตอนหกโมงเช้า", "ห้องสมุดจะปิดในวันจันทร์"),
        ("تغادر العبّارة الأولى في السادسة صباحًا.", "ستغلق المكتبة يوم الاثنين."),
        ("Yes.", "No way."),
    ],
)
def test_degrading_replaces_whole_words_in_any_script(text, other):
    for seed in range(20):
        degraded = degrade_text(text, [other], random.Random(seed))
        prefix, replaced, tail = (
            text[: degraded.start],
            text[degraded.start : degraded.end],
            text[degraded.end :],
        )
        phrase = degraded.text.removeprefix(prefix).removesuffix(tail)
        assert prefix + phrase + tail == degraded.text
        assert phrase in other
        assert set(extract_words(replaced)) <= set(extract_words(text))
        assert len(extract_words(replaced)) >= len(extract_words(text)) / 3


def test_text_that_cannot_be_degraded_is_not_used_as_a_check():
    assert degrade_text("...", ["Some words."], random.Random(0)) is None
    assert degrade_text("Thank you.", ["thank you", ""], random.Random(0)) is None


def test_imported_spans_are_remapped_to_degraded_text():
    spans = [{"start": start, "end": start + 2} for start in (0, 4, 8)]
    assert shift_spans(spans, 3, 7, 5) == [{"start": 0, "end": 2}, {"start": 13, "end": 15}]
