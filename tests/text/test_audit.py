import random

import fastchrf
import numpy as np
import polars as pl
import pytest
from helpers.simulated_translators import (
    HONEST_ERROR_RATES,
    VOCABULARY,
    build_translation_table,
    corrupt_words,
    get_flags_by_translator,
    replace_translations,
    simulate_translators,
)
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal
from sacrebleu import BLEU, CHRF
from scipy.stats import mannwhitneyu, spearmanr

from adequa.errors import InputError
from adequa.formats.translations.reader import read_references, read_translations
from adequa.text import batches, pairwise_scores
from adequa.text.audit import audit_translations, measures
from adequa.text.audit.chrf import compute_cohort_chrf

MACHINE_COPY_FLAG, OUTLIER_FLAG = "hugs the machine output", "far from the cohort"


def test_four_distances_match_manual_computation():
    rows = [
        ("1", "a", "The cat sat on the red mat, purring.", "A cat lay near mats."),
        ("2", "a", "Elephants trumpet", "Elephants dance"),
        ("3", "a", "Hello", None),
        ("4", "a", "", "the cat"),
    ]
    actual = (
        audit_translations(build_translation_table(rows, "mt"), "de", "en")
        .translations.select("f1", "f2", "f4", "f4_share")
        .rows()
    )
    # Function words: the, on, the against a, near.
    assert actual[0] == pytest.approx((3**0.3 / 5, 1**0.6 / 2, 7, 7 / 8))
    assert actual[1:3] == [(0, None, 1, 0.5), (None,) * 4]
    assert actual[3] == pytest.approx((2**0.3 / 2, 1, 2, 1))


@given(
    st.lists(
        st.tuples(*[st.lists(st.sampled_from("abcd"), min_size=n, max_size=9) for n in (0, 1)]), min_size=1
    )
)
def test_f3_is_one_minus_sacrebleus_sentence_bleu(pairs):
    rows = [(str(n), "a", " ".join(text), " ".join(machine)) for n, (text, machine) in enumerate(pairs)]
    bleu = BLEU(effective_order=True)
    expected = [1 - bleu.sentence_score(text, [machine]).score / 100 for *_, text, machine in rows]
    assert measures.measure_translations(build_translation_table(rows, "mt"), "en")[
        "f3"
    ].to_list() == pytest.approx(expected, abs=1e-9)


def test_divergence_ranking_matches_manual_computation():
    texts = ["the cat sat", "The cat sat.", "the dog sat", "dogs bark all night"]
    rows = [("1", f"p{n}", text) for n, text in enumerate(texts)] + [("2", "p0", "alone")]
    actual = (
        audit_translations(build_translation_table(rows))
        .translations.select("divergence", "rank", "depth")
        .rows()
    )
    assert actual == [(5, 1, 4), (5, 1, 4), (6, 3, 4), (12, 4, 4), (None, None, 1)]


def test_scripts_without_spaces_are_measured_in_words():
    rows = [("1", "a", "我们今天去学校", "我们明天去学校"), ("1", "b", "我们今天去学校。", "我们明天去学校")]
    assert audit_translations(build_translation_table(rows, "mt"), "en", "zh").translations.select(
        "words", "f4"
    ).row(0) == (4, 1)


def test_similarity_is_chrf_where_no_letter_repeats():
    texts = pl.DataFrame(
        {"segment": ["1", "2", "1"], "key": ["abcdefghij", "abc", "abcdefgxyzw"], "weight": 1.0}
    )
    expected = CHRF(beta=3).sentence_score("abcdefghij", ["abcdefgxyzw"]).score / 100
    assert compute_cohort_chrf(texts).to_list()[:2] == [pytest.approx(expected), None]


def test_equivalence_equals_mann_whitney_test_within_length_stratum():
    rng, machine = random.Random(2), " ".join(VOCABULARY[:8])
    shares = {"a": 0.1, "b": 0.3, "c": 0.4}
    rows = [
        (f"{p}{n}", p, corrupt_words(machine, s, rng), machine) for p, s in shares.items() for n in range(15)
    ]
    references = pl.DataFrame({"segment": [f"c{n}" for n in range(15)]})
    references = references.with_columns(text=pl.Series([row[2] for row in rows[30:]]))
    for given_references in (None, references):
        result = audit_translations(build_translation_table(rows, "mt"), references=given_references)
        f3 = result.translations["f3"].round(9)
        test = mannwhitneyu(f3[:15], f3[15 if given_references is None else 30 :], use_continuity=False)
        first = result.translators.filter(translator="a").row(0, named=True)
        assert first["baseline"] == ("others" if given_references is None else "references")
        assert first["p"] == pytest.approx(test.pvalue)
        assert first["effect"] == pytest.approx(
            test.statistic / (225 if given_references is None else 112.5) - 1
        )
        assert first["p_adjusted"] == pytest.approx(3 * test.pvalue)


def test_easy_sentences_do_not_make_a_translator_differ():
    rng, rows = random.Random(0), []
    for group, share in (("easy", 0.1), ("hard", 0.7)):
        for number in range(40):
            machine = " ".join(rng.sample(VOCABULARY, 15))
            rows += [
                (f"{group}{number}", f"{group}{n}", corrupt_words(machine, share, rng), machine)
                for n in range(4)
            ]
    result = audit_translations(build_translation_table(rows, "mt"))
    assert result.translators["equivalent"].all()
    assert not get_flags_by_translator(result)


@pytest.mark.parametrize("overlap", [False, True])
def test_equal_translators_rarely_differ_significantly(overlap):
    rows, _ = simulate_translators({f"p{n}": 0.3 for n in range(150)}, overlap=overlap)
    translators = audit_translations(rows).translators
    assert 0.01 < (translators["p"] < 0.05).mean() < 0.1
    assert translators["equivalent"].all()
    assert translators["review"].mean() <= 0.02


@pytest.mark.parametrize("post_editing", [False, True])
@pytest.mark.parametrize("overlap", [False, True])
def test_only_machine_translation_copiers_are_flagged(overlap, post_editing):
    rows, _ = simulate_translators(
        HONEST_ERROR_RATES | {"exact": 0, "light": 0}, overlap=overlap, post_editing=post_editing
    )
    rows = replace_translations(
        rows, exact=pl.col("mt").str.to_uppercase(), light=pl.col("mt").str.replace(r"\w+", "well")
    )
    result = audit_translations(rows)
    flagged_copiers = {
        translator
        for translator, flags in get_flags_by_translator(result).items()
        if MACHINE_COPY_FLAG in flags
    }
    assert flagged_copiers == {"exact", "light"} == set(result.translators.filter("review")["translator"])
    assert result.translators["translator"][0] not in flagged_copiers
    example = result.flags.filter(translator="exact")["examples"][0][0]
    assert example["text"].lower() == example["other"]


@pytest.mark.parametrize("has_mt", [False, True])
def test_copier_majority_does_not_distort_translator_ranking(has_mt):
    copiers = {f"c{n}": pl.col("mt") + f" {n}" for n in range(5)}
    rows = replace_translations(
        simulate_translators(dict.fromkeys(["a", "b", "c", *copiers], 0.15))[0], **copiers
    )
    result = audit_translations(rows if has_mt else rows.drop("mt"))
    assert set(result.translators["translator"][:3]) == {"a", "b", "c"}
    assert set(get_flags_by_translator(result)) == set(copiers)


def test_references_detect_copying_by_all_translators():
    rows, references = simulate_translators(HONEST_ERROR_RATES)
    rows = rows.with_columns(text=pl.col("mt") + " " + pl.col("translator"))
    assert (
        list(get_flags_by_translator(audit_translations(rows, references=references)).values())
        == [[MACHINE_COPY_FLAG]] * 8
    )


def test_remaining_flag_types_are_reported_with_evidence():
    translators = ["source", "german", "blank", "twin", "near", "paster"]
    rows, _ = simulate_translators(HONEST_ERROR_RATES | dict.fromkeys(translators, 0.2) | {"far": 0.9})
    rows = rows.drop("mt").with_columns(source="これは原文の文です " + pl.col("segment"))
    first, second = (pl.col("text").filter(translator=name).first().over("segment") for name in ("p6", "p7"))
    rows = replace_translations(
        rows,
        source=pl.col("source"),
        german=pl.lit("Das ist nicht die Sprache, und wir haben sie auch nicht bestellt."),
        blank=pl.lit(" ... "),
        twin=first,
        near=second + " so",
    )
    result = audit_translations(
        rows.with_columns(pasted=(pl.col("translator") == "paster") * 0.9), "ja", "en"
    )
    assert get_flags_by_translator(result) == {
        "source": ["copies the source"],
        "german": ["wrong language"],
        "blank": ["empty"],
        "paster": ["pasted"],
        "far": [OUTLIER_FLAG],
        **{translator: ["duplicates another person"] for translator in ("twin", "p6", "near", "p7")},
    }
    assert result.flags["examples"].list.len().to_list() == [3] * 9
    assert "as p6, or nearly, in 20 of the 20" in result.flags.filter(translator="twin")["reason"].item()
    assert result.translators["quality"].tail(3).to_list() == [0, 0, 0]
    assert result.translations.height == rows.height


def test_translators_who_coincide_on_easy_sentences_are_not_duplicates():
    pairs = [simulate_translators({f"a{n}": 0.01, f"b{n}": 0.01}, seed=n)[0] for n in range(8)]
    rows = pl.concat(pair_rows.with_columns(pl.col("segment") + f".{n}") for n, pair_rows in enumerate(pairs))
    assert not get_flags_by_translator(audit_translations(rows.drop("mt")))


@pytest.mark.parametrize("evidence", ["overlap", "mt", "both", "references"])
def test_quality_correlates_with_skill_for_each_evidence_type(evidence):
    errors = {"good": 0.1, "fair": 0.3, "fair too": 0.3, "weak": 0.5, "lost": 0.97}
    rows, references = simulate_translators(errors, overlap=evidence in ("overlap", "both"), sentences=40)
    rows = rows if evidence in ("mt", "both") else rows.drop("mt")
    result = audit_translations(rows, references=references if evidence == "references" else None)
    assert result.translators["translator"].gather([0, 3, 4]).to_list() == ["good", "weak", "lost"]
    assert get_flags_by_translator(result)["lost"] == [OUTLIER_FLAG]


def test_quality_score_availability_depends_on_evidence():
    rows = pl.concat(
        [
            simulate_translators(HONEST_ERROR_RATES)[0].drop("mt"),
            build_translation_table([("0", "brief", "word"), ("x", "alone", "word")]),
        ]
    )
    translators = audit_translations(rows).translators.filter(pl.col("judged") < 5)
    assert translators.select("translator", pl.col("quality").is_null(), "flags", "review").rows() == [
        ("brief", False, ["not enough to judge"], False),
        ("alone", True, ["not enough to judge"], False),
    ]


def test_repeating_ones_own_translation_does_not_count_as_agreement():
    result = audit_translations(
        build_translation_table([("1", "a", "the same words"), ("1", "a", "the same words")])
    )
    assert result.translators["quality"].item() is None
    assert "cannot be judged" in result.warnings[0]


def test_participation_shares_are_computed():
    rows = [(str(n), "busy", "x") for n in range(81)] + [("0", f"p{n}", "x") for n in range(19)]
    shares = dict(audit_translations(build_translation_table(rows)).participation.rows())
    assert shares == pytest.approx({5: 0.81, 10: 0.82, 25: 0.85, 50: 0.9})


def test_empty_table_yields_empty_audit():
    rows, references = simulate_translators(HONEST_ERROR_RATES)
    assert audit_translations(rows.clear(), "ja", "en", references).translators.is_empty()


def test_unmatched_references_are_rejected():
    rows, references = simulate_translators(HONEST_ERROR_RATES)
    with pytest.raises(InputError, match="None of the references"):
        audit_translations(rows, references=references.with_columns(pl.col("segment") + "x"))


def test_audit_is_independent_of_processing_order(monkeypatch):
    rows, references = simulate_translators(HONEST_ERROR_RATES | {"far": 0.9})
    whole = audit_translations(rows, references=references)
    monkeypatch.setattr(batches, "BATCH_BYTES", 5_000)
    monkeypatch.setattr(pairwise_scores, "_PAIRS_PER_BATCH", 100)
    split = audit_translations(rows.reverse(), references=references)
    assert_frame_equal(split.translators, whole.translators)
    assert_frame_equal(split.translations.reverse(), whole.translations)


@pytest.mark.parametrize(
    ("name", "least"), [("crowd-transcripts", 0.9), ("crowd-ja-en-t1", 0.78), ("crowd-ja-en-j1", 0.7)]
)
def test_quality_correlates_with_reference_score_on_public_data(data, name, least):
    rows = read_translations(data / name / "translations.tsv")
    scored = rows.join(read_references(data / name / "references.tsv"), on="segment")
    sides = ([[text.lower()] for text in scored[side]] for side in ("text", "text_right"))
    truth = (
        scored.with_columns(chrf=np.ravel(fastchrf.pairwise_chrf(*sides)))
        .group_by("translator")
        .agg(pl.mean("chrf"))
    )
    translators = audit_translations(rows, "und", "en").translators.join(truth, on="translator")
    assert spearmanr(translators["quality"], translators["chrf"])[0] >= least
