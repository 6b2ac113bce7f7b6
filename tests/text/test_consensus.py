import random
import sys

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from adequa.errors import InputError, LimitError
from adequa.formats.translations.reader import count_wins_and_losses, read_references, read_translations
from adequa.text import batches, pairwise_scores
from adequa.text.consensus import METHODS, build_consensus
from adequa.text.consensus.alignment import align_sentences
from adequa.text.consensus.candidates import MAX_CHARS, MAX_COHORT_SIZE
from adequa.text.consensus.cohort import Cohort, WeightedTranslation
from adequa.text.consensus.search import search_best_path
from adequa.text.consensus.tagging import load_tagger

# Figure 2 of Bourdaillet et al. (2013).
FIGURE_2 = [
    "The lawyer makes appeal of this silly judgment",
    "The attorney appeals the decision",
    "The attorney appeals against this dummy decision",
    "The attorney appeals against this decision",
    "The judge goes into appeal against this judgment",
]
ONE_ERROR_EACH = [
    "The old hound sleeps in the warm kitchen every night.",
    "The old dog sleeps in the hot kitchen every night.",
    "The old dog sleeps in the warm kitchen every evening.",
]
VALID_TEXTS = [
    "The committee postponed its decision until the new budget was approved.",
    "The committee postponed the decision until the new budget was approved.",
    "The committee delayed its decision until the new budget had been approved.",
]
PASTED = "Committee is putting off of decide by the time when fresh budget approval does."
both_methods = pytest.mark.parametrize("method", METHODS)


def build_cohort(texts, translators=None, segment="1", **columns):
    translators = translators or [f"t{number}" for number in range(len(texts))]
    frame = pl.DataFrame({"segment": segment, "translator": translators, "text": texts})
    return frame.with_columns(**{name: pl.lit(value) for name, value in columns.items()})


def compute_consensus_row(texts, translators=None, *, source=None, mt=None, language="en", **options):
    translations = build_cohort(texts, translators, source=source, mt=mt)
    return build_consensus(translations, language=language, **options).segments.row(0, named=True)


def compute_translator_weights(translations, references=None):
    return build_consensus(translations, references=references).translators


def search_with_first_text_favoured(texts):
    group = Cohort(
        [WeightedTranslation(str(number), text, 1 if number else 2) for number, text in enumerate(texts)]
    )
    return " ".join(group.decode(search_best_path(group, [], load_tagger("en"))[1]))


def align_columns(texts, tagger):
    group = Cohort([WeightedTranslation(str(number), text) for number, text in enumerate(texts)])
    rows = align_sentences(group, [group.tokenizations[text][0] for text in texts], tagger).rows
    return [[group.tokens.get(code, "") for code in column] for column in zip(*rows, strict=True)]


def test_figure_2_of_the_paper_is_reproduced():
    assert (
        compute_consensus_row(FIGURE_2, method="lattice")["text"]
        == "The attorney appeals against this decision"
    )
    columns = align_columns(FIGURE_2, load_tagger("en"))
    assert ["lawyer", "attorney", "attorney", "attorney", "judge"] in columns
    assert ["appeal", "appeals", "appeals", "appeals", "appeal"] in columns
    assert ["of", "", "against", "against", "against"] in columns
    assert ["this", "the", "this", "this", "this"] in columns
    assert ["silly", "", "dummy", "", ""] in columns
    assert ["judgment", "decision", "decision", "decision", "judgment"] in columns


@both_methods
def test_combined_sentence_gives_the_origin_of_each_span(method):
    row = compute_consensus_row(ONE_ERROR_EACH, method=method)
    assert row["text"] == "The old dog sleeps in the warm kitchen every night."
    assert row["composed"]
    assert len(row["spans"]) == 2
    for span in row["spans"]:
        assert span["translators"] == [
            translator
            for translator in span["translators"]
            if span["text"].strip() in ONE_ERROR_EACH[int(translator[1])]
        ]
        assert span["translators"]


def test_words_align_with_their_own_part_of_speech():
    texts = ["they sold houses quickly", "they sold cars"]
    assert ["houses", "cars"] in align_columns(texts, load_tagger("en"))
    assert ["houses", "cars"] not in align_columns(texts, None)


def test_english_tags_match_textblob():
    from textblob.en import tag

    sentence = "the quick dogs were blorking happily near 12 old zibbers and Quorvin"
    assert list(load_tagger("en-GB")(sentence.split())) == [
        expected_tag for _, expected_tag in tag(sentence, tokenize=False)
    ]


def test_tagging_depends_on_plugin_availability(tmp_path, monkeypatch):
    translations = build_cohort(["Hundurinn sefur hér.", "Hundurinn sefur þar."])
    without = build_consensus(translations, language="is", method="lattice")
    assert without.tagger is None
    assert "no part-of-speech tagger for Icelandic" in without.warnings[0]
    (tmp_path / "islenska.py").write_text("seen = []\ndef tag(words):\n seen.extend(words)\n return words\n")
    package = tmp_path / "islenska-1.dist-info"
    package.mkdir()
    (package / "METADATA").write_text("Name: islenska\nVersion: 1\n")
    (package / "entry_points.txt").write_text("[adequa.taggers]\nis = islenska:tag\n")
    monkeypatch.syspath_prepend(tmp_path)
    load_tagger.cache_clear()
    try:
        with_plugin = build_consensus(translations, language="is", method="lattice")
    finally:
        load_tagger.cache_clear()
    assert (with_plugin.tagger, with_plugin.warnings) == ("islenska:tag", ())
    assert "sefur" in sys.modules["islenska"].seen


@pytest.mark.parametrize("copies", [3, 8])
def test_translators_who_paste_one_text_count_once(copies):
    assert compute_consensus_row([PASTED] * copies + VALID_TEXTS)["text"] in VALID_TEXTS


def test_group_that_pastes_short_sentences_is_detected_across_segments():
    nouns = ["cat", "dog", "bird", "horse", "goat", "fish", "cow", "hen", "fox", "owl", "bee", "ant"]
    translations = pl.concat(
        build_cohort(
            [f"{pronoun} of me be."] * 3
            + [f"It is my {pronoun}.", f"This is my {pronoun}.", f"That is my {pronoun}."],
            None,
            pronoun,
        )
        for pronoun in nouns
    )
    result = build_consensus(translations, language="en")
    assert result.segments["text"].str.contains("is my").all()
    assert (result.translators["copying"] > 1).to_list() == [True] * 3 + [False] * 3


def test_independent_agreement_is_not_discounted_as_copying():
    assert (
        compute_consensus_row(["Thank you."] * 3 + ["Thanks a lot.", "Thanks a lot, sir."])["text"]
        == "Thank you."
    )
    transcripts = "she walked along the river until the bells of the village rang for evening prayer"
    errors = [
        transcripts.replace("bells", "belles"),
        transcripts.replace("bells", "belles").replace("rang", "rung"),
    ]
    row = compute_consensus_row([transcripts] * 3 + errors)
    assert (row["text"], row["review"]) == (transcripts, False)


def test_copies_of_the_machine_output_count_once():
    row = compute_consensus_row(["Thank you."] * 4, mt="Thank you.")
    assert row["reason"] == "the translations look like copies of one"
    assert not compute_consensus_row(["Thank you."] * 4)["review"]


@both_methods
def test_one_translator_has_one_vote(method):
    texts = ["We sold the red car."] * 3 + ["We sold the new car."] * 2
    row = compute_consensus_row(texts, ["ann", "ann", "ann", "bo", "cy"], method=method)
    assert (row["text"], row["translators"]) == ("We sold the new car.", 3)


@both_methods
@pytest.mark.parametrize(
    "invalid_text",
    [
        "",
        " ... ",
        "委員会は新しい予算が承認されるまで決定を延期した。",
        "Der Ausschuss hat seine Entscheidung verschoben, bis der neue Haushalt genehmigt wurde.",
        "Komitee verschiebt Entscheidung wegen Haushalt",
    ],
)
def test_invalid_texts_do_not_change_consensus(method, invalid_text):
    options = {"method": method, "source": "Komitee verschiebt Entscheidung wegen Haushalt."}
    assert compute_consensus_row([*VALID_TEXTS, *[invalid_text] * 4], **options) == compute_consensus_row(
        VALID_TEXTS, **options
    )
    assert (
        compute_consensus_row([invalid_text, invalid_text, VALID_TEXTS[0]], **options)["text"]
        == VALID_TEXTS[0]
    )


def test_reversed_language_pair_is_reported():
    assert "Check the language pair" in build_consensus(build_cohort(VALID_TEXTS), language="ja").warnings[0]


def test_padding_does_not_increase_translator_weight():
    padded = f"{VALID_TEXTS[0]} Thank you for this nice task, and please send me many more like it very soon."
    translators = compute_translator_weights(
        pl.concat(build_cohort([*VALID_TEXTS, padded], None, str(n)) for n in range(10))
    )
    assert translators["fullness"].arg_min() == 3


def test_untranslated_proper_name_is_valid():
    assert compute_consensus_row(["Berlin", "Berlin", "Burlin"], source="Berlin")["text"] == "Berlin"


@both_methods
def test_low_evidence_cohorts_are_flagged_for_review(method):
    single = compute_consensus_row(["just  this ,as typed"], method=method)
    assert (single["text"], single["reason"]) == ("just  this ,as typed", "only one translator")
    dissimilar = ["It rains.", "Water falls from the sky today."]
    pair = compute_consensus_row(dissimilar, method=method)
    assert pair["text"] in dissimilar
    assert pair["reason"] == "the translations disagree"
    assert not compute_consensus_row(VALID_TEXTS[:2], method=method)["review"]
    empty = compute_consensus_row(["", " "], method=method)
    assert (empty["text"], empty["confidence"], empty["review"], empty["spans"]) == ("", 0, True, [])
    assert (
        compute_consensus_row(["雨が降る。"] * 3, method=method)["reason"]
        == "no sound translation (wrong language)"
    )


@both_methods
@pytest.mark.parametrize(
    ("language", "texts", "expected"),
    [
        (
            "en",
            ["yes ,we met anna in paris", "yes,we met Anna in Paris", "Yes, we saw Anna in Paris."],
            "Yes, we met Anna in Paris.",
        ),
        ("en", ["We met Anna |", "We met Anna|", "We saw Anna.", "I met Anna."], "We met Anna."),
        (
            "zh",
            ["他明天在学校学习中文和历史。", "我明天在学校学习中文和数学。", "我明天在家里学习中文和历史。"],
            "我明天在学校学习中文和历史。",
        ),
        (
            "fr",
            ["Où est la grande gare\u00a0?", "Où est la grande gare\u00a0?", "où est la petite gare?"],
            "Où est la grande gare\u00a0?",
        ),
        (
            "ar",
            [
                "ذهب الطفل إلى المدرسة في الصباح.",
                "ذهب الولد إلى المدرسة في المساء.",
                "ذهب الولد إلى المدرسة في الصباح",
            ],
            "ذهب الولد إلى المدرسة في الصباح.",
        ),
    ],
)
def test_consensus_preserves_orthography_in_any_script(method, language, texts, expected):
    assert compute_consensus_row(texts, language=language, method=method)["text"] == expected


@pytest.mark.parametrize(
    ("written", "others", "expected"),
    [
        ("stuggle", ("struggle", "fight"), "struggle"),
        ("maintaning", ("maintain", "maintain"), "maintaning"),
        ("noodles", ("noodle", "noodle"), "noodles"),  # a plural that the lexicon lacks
        ("Zaffar", ("afar", "Jafer"), "Zaffar"),
        ("Jhashi", ("Jhansi", "Jhansi"), "Jhansi"),
        ("Jhashi", ("jhansi", "jhansi"), "Jhashi"),
    ],
)
def test_error_in_the_best_translation_is_corrected(written, others, expected):
    best = f"They all remember the {written} of those long years."
    texts = [best, f"Each one recalls the {others[0]} back then.", f"Nobody forgot this {others[1]} of old."]
    votes = count_wins_and_losses(pl.DataFrame({"segment": "1", "winner": "t0", "loser": ["t1", "t2"]}))
    assert compute_consensus_row(texts, votes=votes)["text"] == best.replace(written, expected)
    reference = pl.DataFrame({"segment": ["1"], "text": [best]})
    assert compute_consensus_row(texts, references=reference)["text"] == best


def test_phrase_that_others_put_elsewhere_is_not_duplicated():
    texts = [
        "Delays in the reports may occur on weekends.",
        "There may be delays in the reports on weekends.",
        "There may be delays in the reports at the weekend.",
        "Delays in the reports may occur at weekends.",
    ]
    assert compute_consensus_row(texts)["text"].count("may") == 1


def test_two_verbs_of_one_subject_keep_one_number():
    texts = [
        "Retailers consider this unnecessary and complain about falling sales in the big towns.",
        "The trade considers this unnecessary and complains of poor business in the big towns.",
        "The trade considers this unnecessary and laments about falling sales in large cities.",
        "The trade considers this unnecessary and is unhappy about falling sales downtown.",
    ]
    text = search_with_first_text_favoured(texts)
    assert not ("considers" in text and "complain " in text)


def test_verb_that_others_have_elsewhere_is_not_lost():
    texts = [
        '"We need clear rules for the winter," said Anna Berg, the mayor, to the paper.',
        '"We need firm rules for the winter," Anna Berg, the mayor, told reporters.',
        '"We want clear rules for the winter," Anna Berg, the mayor, informed a newspaper.',
        '"We need clear rules this winter," Anna Berg, the mayor, declared.',
    ]
    assert {"said", "told", "informed", "declared"} & set(search_with_first_text_favoured(texts).split())


@both_methods
def test_votes_can_override_majority_wording(method):
    texts = ["The bank was closed.", "The bank is closed.", "The bank was shut.", "The shore was fenced off."]
    comparisons = pl.DataFrame({"segment": "1", "winner": "t3", "loser": ["t0", "t1", "t2"] * 2})
    assert compute_consensus_row(texts, method=method)["text"] == texts[0]
    row = compute_consensus_row(texts, method=method, votes=count_wins_and_losses(comparisons))
    assert (row["text"], row["review"]) == (texts[3], False)


def test_vote_on_punctuation_alone_counts():
    texts = ["Let us eat Grandma.", "Let us eat, Grandma."]
    for winner, loser in ((0, 1), (1, 0)):
        comparison = pl.DataFrame({"segment": ["1"], "winner": f"t{winner}", "loser": f"t{loser}"})
        result = build_consensus(build_cohort(texts), language="en", votes=count_wins_and_losses(comparison))
        assert result.segments["text"][0] == texts[winner]
        assert result.candidates["share"][winner] > 0.8


def test_translator_who_omits_content_weighs_less():
    def build_texts(n):
        return [
            f"Room {n} is cheap.",
            f"Room {n} is cheap, sunny and quiet.",
            f"Room {n} is cheap, bright, calm.",
            f"Room {n} costs little, is light and has no noise.",
        ]

    translators = compute_translator_weights(
        pl.concat(build_cohort(build_texts(n), None, str(n)) for n in range(30))
    )
    assert translators["agreement"][0] > translators["agreement"][3]
    assert translators["weight"].arg_min() == translators["fullness"].arg_min() == 0


def test_references_for_some_sentences_inform_translator_weights():
    def build_texts(n):
        return [
            f"Room {n} is big and cheap.",
            f"Room {n} is large and cheap.",
            f"Suite {n} offers ample space.",
        ]

    translations = pl.concat(build_cohort(build_texts(n), None, str(n)) for n in range(20))
    references = pl.DataFrame([{"segment": str(n), "text": build_texts(n)[2]} for n in range(8)])
    assert build_consensus(translations).segments["text"][-1].startswith("Room")
    assert build_consensus(translations, references=references).segments["text"][-1] == build_texts(19)[2]
    assert compute_translator_weights(translations, references)["weight"].arg_max() == 2


def test_oversized_cohort_is_rejected():
    with pytest.raises(LimitError, match="200 translations"):
        compute_consensus_row(["a"] * (MAX_COHORT_SIZE + 1))


def test_overlong_text_is_rejected():
    with pytest.raises(LimitError, match="5,000 characters"):
        compute_consensus_row(["a" * (MAX_CHARS + 1)])


def test_unmatched_references_are_rejected():
    with pytest.raises(InputError, match="None of the references"):
        compute_consensus_row(VALID_TEXTS, references=pl.DataFrame({"segment": ["other"], "text": ["x"]}))


@both_methods
@given(st.lists(st.text('ab A.,("我 \0\u0301\u200b', max_size=14), min_size=1, max_size=5))
def test_spans_concatenate_to_consensus_text(method, texts):
    row = compute_consensus_row(texts, method=method, language="und")
    assert "".join(span["text"] for span in row["spans"]) == row["text"]
    assert bool(row["text"]) == any(text.strip() for text in texts)
    assert 0 <= row["confidence"] <= 1


@both_methods
def test_consensus_is_independent_of_processing_order(method, monkeypatch):
    rng = random.Random(0)
    translations = pl.concat(
        build_cohort(rng.sample(FIGURE_2 + VALID_TEXTS, 4), None, str(n)) for n in range(12)
    )
    plain = build_consensus(translations, language="en", method=method).segments.sort("segment")
    monkeypatch.setattr(batches, "BATCH_BYTES", 3_000)
    monkeypatch.setattr(pairwise_scores, "_PAIRS_PER_BATCH", 40)
    shuffled = translations.sample(fraction=1, shuffle=True, seed=1)
    repeated = build_consensus(shuffled, language="en", method=method).segments.sort("segment")
    assert repeated["text"].to_list() == plain["text"].to_list()


def test_consensus_outperforms_chrf_selection_on_public_data(data):
    from sacrebleu import BLEU

    directory = data / "crowd-ja-en-j1"
    segments = build_consensus(read_translations(directory / "translations.tsv"), language="en").segments
    both = segments.join(read_references(directory / "references.tsv"), on="segment")
    score = BLEU(lowercase=True).corpus_score(both["text"].to_list(), [both["text_right"].to_list()]).score
    assert score > 28.0 + 1.5  # the best that selection has reached
