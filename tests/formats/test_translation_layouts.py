"""Common layouts of translation tables, and completed review sheets."""

import polars as pl
import pytest
from scipy.stats import binomtest

from adequa import InputError, audit, consensus
from adequa.formats.tables.source import Upload
from adequa.formats.translations.review_sheets import compute_row_checksums
from adequa.reports.translation.consensus_review import evaluate_spot_checks

RAIN, SNOW = "雨が降っている", "雪が降った"
EXPECTED_ROWS = [("1", "ann", "It is raining."), ("1", "bo", "It rains now."), ("2", "bo", "It snowed.")]
TRANSLATIONS_CSV = f"""segment,translator,text,source
01,ann,It is raining.,{RAIN}
01,bo,It is raining.,
01,007,It is raining now.,
02,007,Snow was.,{SNOW}
03,ann,Hot today.,暑い
03,bo,What a warm afternoon!,
"""


def build_upload(text):
    return Upload("table.csv", text.encode())


def build_corpus(**options):
    return consensus(
        build_upload(TRANSLATIONS_CSV),
        pair="ja-en",
        **{name: build_upload(text) for name, text in options.items()},
    )


@pytest.mark.parametrize(
    "text",
    [
        f"Japanese,Name,English\n{RAIN},ann,It is raining.\n{RAIN} ,bo,It rains now.\n{SNOW},bo,It snowed.\n",
        f"Sentence,Worker,en\n{RAIN},ann,It is raining.\n{RAIN},bo,It rains now.\n{SNOW},bo,It snowed.\n",
        f"No.,日本語,ann,bo\n1,{RAIN},It is raining.,It rains now.\n2,{SNOW},,It snowed.\n3,暑い,,\n",
        f"Source,Notes,ann,bo,Level,Words\n{RAIN},Ask the client,It is raining.,It rains now.,A2,3\n"
        f"{SNOW},,,It snowed.,A1,2\n",
        f"ja,English (ann),English (bo)\n{RAIN},It is raining.,It rains now.\n{SNOW},,It snowed.\n",
        "Source,Worker 1,Translation 1,WorkerId2,Translation #2\n"
        f"{RAIN},ann,It is raining.,bo,It rains now.\n{SNOW},bo,It snowed.,,\n",
    ],
)
def test_every_layout_gives_the_same_translations(text):
    assert (
        audit(build_upload(text), pair="ja-en").translations["segment", "translator", "text"].rows()
        == EXPECTED_ROWS
    )
    assert consensus(build_upload(text), pair="ja-en").segments["source"].to_list() == [RAIN, SNOW]


def test_references_without_ids_are_read():
    by_id, by_source = "segment,text\n03,It is hot.\n", "Japanese,English\n暑い,It is hot.\n"
    first, second = (
        audit(build_upload(TRANSLATIONS_CSV), pair="ja-en", references=build_upload(text))
        for text in (by_id, by_source)
    )
    assert first.translations["reference"].count() == 2
    assert first.translators.equals(second.translators)
    with pytest.raises(InputError, match="line 2: no translation has the source '寒い'"):
        build_corpus(references=by_source.replace("暑い", "寒い"))


def test_columns_read_as_translators_are_reported():
    text = f"Source,ann,bo,Level\n{RAIN},It is raining.,It rains now.,A2\n{SNOW},,,A1\n"
    assert consensus(build_upload(text), pair="ja-en").warnings == (
        "Each of these columns is read as one translator: ann, bo. These are not: Level. "
        'To choose, give --column "translators=HEADER,HEADER".',
        "Left out for having no translation: line 3.",
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "ID,Vorlage,ann,bo\n1,Es regnet.,It rains.,It is raining.\n",
            "a column for each translator: Vorlage, ann, bo",
        ),
        (
            "Source,Who,Answer.out\nEs regnet.,Annabel,It rains.\nEs regnet.,Bonifaz,Rain.\n",
            "no 'translator'",
        ),
        ("Source,Worker 1,Text 1,Worker 2,Text 2\nJa,ann,Yes,,Yes\n", "under 'Worker 2' is empty"),
    ],
)
def test_ambiguous_layout_is_rejected(text, message):
    with pytest.raises(InputError, match=message):
        consensus(build_upload(text), pair="de-en")


def test_dropping_translator_preserves_line_alignment():
    result = build_corpus(decisions="Translator;Decision\nann;keep\nbo;review\n7;Drop\n")
    without = consensus(
        build_upload("\n".join(x for x in TRANSLATIONS_CSV.splitlines() if "007" not in x)), pair="ja-en"
    )
    assert result.dropped == ("007",)
    assert result.segments[[0, 2]].equals(without.segments)
    assert result.segments["source", "text", "review"].row(1) == (SNOW, "", True)
    assert consensus(build_upload(TRANSLATIONS_CSV), pair="ja-en", drop="007").segments.equals(
        result.segments
    )


@pytest.mark.parametrize(
    ("sheet", "texts"),
    [
        ("segment,text\n2,It snowed.\n3,Hot today.\n", {"02": "It snowed.", "03": "Hot today."}),
        (
            "segment,text,reviewed,shown\n2,Old.,,{}\n3,New.,,{}\n1,Seen.,✓,{}\n".format(
                *compute_row_checksums(pl.Series(["02", "03", "01"]), pl.Series(["Old.", "Old.", "Seen."]))
            ),
            {"01": "Seen.", "03": "New."},
        ),
        ("segment,text,reviewed\n01,It is raining.,FALSE\n02,,FALSE\n", {"02": ""}),
        ("segment,text,Correction\n01,It is raining.,\n02,Snow was.,It snowed.\n", {"02": "It snowed."}),
    ],
)
def test_edited_or_reviewed_rows_of_a_sheet_are_fixes(sheet, texts):
    segments = build_corpus(fixes=sheet).segments
    assert dict(segments.filter("reviewed")["segment", "text"].rows()) == texts
    assert segments.filter("reviewed", "review").is_empty()


@pytest.mark.parametrize(
    ("corpus_options", "message"),
    [
        ({"decisions": "translator,decision\nann,maybe\n"}, "line 2: 'maybe' is not a decision"),
        ({"decisions": "translator,decision\nanne,drop\n"}, "line 2: there is no translator 'anne'"),
        ({"decisions": "translator,decision\nann,drop\nbo,drop\n007,drop\n"}, "Every translator is dropped"),
        ({"fixes": "segment,text\n9,a\n"}, "line 2: there is no segment '9'"),
        ({"fixes": f"segment,source,text\n01,{SNOW},a\n"}, "has another source"),
        ({"fixes": "segment,text\n01,a\n01,b\n"}, "line 3: segment '01' has another wording on line 2"),
    ],
)
def test_mismatched_review_sheet_is_rejected(corpus_options, message):
    with pytest.raises(InputError, match=message):
        build_corpus(**corpus_options)


def test_sheet_is_overwritten_only_while_it_is_unedited(tmp_path):
    sheets = (
        (build_corpus().write_review, "Snow was.", "Snow."),
        (audit(build_upload(TRANSLATIONS_CSV)).write, "keep", "drop"),
    )
    for number, (write, old, new) in enumerate(sheets):
        write(path := tmp_path / f"{number}.csv")
        write(path)
        path.write_text(filled := path.read_text().replace(old, new, 1))
        with pytest.raises(InputError, match="Delete it, or choose another name"):
            write(path)
        assert path.read_text() == filled


@pytest.mark.parametrize("changed", [0, 7, 50])
def test_spot_check_interval_is_exact_only_for_complete_review(changed):
    rows = pl.DataFrame({"changed": [n < changed for n in range(50)], "spot": range(1, 51)})
    rows = rows.with_columns(reviewed=True, rejected=False, drawn=50)
    check = evaluate_spot_checks(rows)
    assert (check.low, check.high) == pytest.approx(tuple(binomtest(changed, 50).proportion_ci()))
    if changed < 50:
        assert "unmarked" in evaluate_spot_checks(rows.with_columns(reviewed="changed")).describe_error_rate(
            100
        )
