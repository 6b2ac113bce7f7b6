"""Benchmark of how well `adequa audit` ranks translators and detects copiers.

    python benchmarks/audit.py quality|copiers [DATA]

DATA is the directory of public data sets (or ADEQUA_TEST_DATA).
"""

import argparse
import os
import random
from pathlib import Path

import numpy as np
import polars as pl
from fastchrf import pairwise_chrf
from rapidfuzz.distance import Levenshtein
from scipy.sparse import coo_array
from scipy.sparse.linalg import lsqr
from scipy.stats import spearmanr

from adequa.formats.translations.reader import read_references, read_translations
from adequa.reports.translation.audit_summary import build_decision_sheet
from adequa.text.audit import audit_translations
from adequa.text.audit.flags import FLAG_CLOSE_TO_MT
from adequa.text.tokenization import split_raw_tokens

J1, T1, SPEECH = "crowd-ja-en-j1", "crowd-ja-en-t1", "crowd-transcripts"
DE, ZH = "wmt22-systems-de-en", "wmt22-systems-en-zh"


def load_data_set(data, name):
    references = read_references(data / name / "references.tsv").unique("segment", keep="first")
    return read_translations(data / name / "translations.tsv"), references


def compute_chrf(texts, references):
    return np.ravel(
        pairwise_chrf(*([[text.lower()] for text in text_list] for text_list in (texts, references)))
    )


def compute_reference_quality(translations, references):
    """Return each translator's mean sentence chrF against `references`, raw and adjusted.

    The adjusted score is the translator effect in the least-squares fit chrF = translator + segment.
    """
    rows = translations.join(references, on="segment")
    rows = rows.with_columns(chrf=compute_chrf(rows["text"], rows["text_right"]))
    translator_index, segment_index = (
        rows[name].rank("dense").to_numpy().astype(int) - 1 for name in ("translator", "segment")
    )
    indices = (
        np.tile(np.arange(rows.height), 2),
        np.r_[translator_index, translator_index.max() + 1 + segment_index],
    )
    fitted = lsqr(
        coo_array((np.ones(2 * rows.height), indices)), rows["chrf"].to_numpy() - rows["chrf"].mean()
    )[0]
    return (
        rows.with_columns(adjusted=fitted[translator_index])
        .group_by("translator")
        .agg(pl.mean("chrf", "adjusted"))
    )


def compute_peer_agreement(translations):
    rows = translations.with_row_index()
    pairs = rows.join(rows, on="segment").filter(pl.col("index") != pl.col("index_right"))
    pairs = pairs.with_columns(plain=compute_chrf(pairs["text"], pairs["text_right"]))
    return pairs.group_by("translator").agg(pl.mean("plain"))


def measure_quality_ranking(data):
    for name in (SPEECH, J1, T1):
        translations, references = load_data_set(data, name)
        translators = audit_translations(translations, "und", "en").translators
        for other in (
            compute_reference_quality(translations, references),
            compute_peer_agreement(translations),
        ):
            translators = translators.join(other, on="translator")
        for min_count in (1, 20):
            selected = translators.filter(pl.col("translations") >= min_count)
            print(f"{name}, {selected.height} people with {min_count} or more translations")
            for truth in ("chrf", "adjusted"):
                rho, plain_rho = (
                    spearmanr(selected[score], selected[truth])[0] for score in ("quality", "plain")
                )
                print(f"  Spearman with {truth:9} quality {rho:.3f}  plain chrF agreement {plain_rho:.3f}")
        print("  flags:", dict(translators["flags"].explode().drop_nulls().value_counts().rows()))


def apply_light_edits(mt_text, rng):
    """Return `mt_text` after random word deletions, duplications or swaps: one, plus one per 20 words."""
    words = split_raw_tokens(mt_text)
    for _ in range(1 + len(words) // 20):
        index = rng.randrange(len(words))
        pair = words[index : index + 2]
        words[index : index + 2] = rng.choice([pair[1:], pair[:1] + pair, pair[::-1]]) or pair
    return "".join(words)


def simulate_post_edit(mt_text, human_text, effort, rng):
    """Return `mt_text` with each difference from `human_text` corrected with probability `effort`.

    With probability 0.15, the text is returned unedited.
    """
    if rng.random() < 0.15:
        return mt_text
    mt_tokens, human_tokens = split_raw_tokens(mt_text), split_raw_tokens(human_text)
    return "".join(
        "".join(human_tokens[human_start:human_end] if rng.random() < effort else mt_tokens[mt_start:mt_end])
        for _, mt_start, mt_end, human_start, human_end in Levenshtein.opcodes(mt_tokens, human_tokens)
    )


def simulate_translators(sentences, sentences_per_translator, overlap, post_editing, rng):
    """Return translations by 30 honest translators and 6 copiers. With `overlap` 1, none share a sentence."""
    translators = [
        f"{behaviour} {index}"
        for behaviour, count in (("honest", 30), ("exact", 3), ("light", 3))
        for index in range(count)
    ]
    sampled = rng.sample(sentences, len(translators) * sentences_per_translator // overlap)
    rows = []
    for number, translator in enumerate(translators):
        effort = rng.uniform(0.4, 1)
        for segment, mt_text, human_text in (
            rng.sample(sampled, sentences_per_translator)
            if overlap > 1
            else sampled[number * sentences_per_translator :][:sentences_per_translator]
        ):
            if translator.startswith("honest"):
                text = simulate_post_edit(mt_text, human_text, effort, rng) if post_editing else human_text
            else:
                text = mt_text if translator.startswith("exact") else apply_light_edits(mt_text, rng)
            rows.append((segment, translator, text, mt_text))
    return pl.DataFrame(rows, schema=["segment", "translator", "text", "mt"], orient="row")


def add_simulated_copiers(translations, references, sentences_per_copier, rng):
    """Return `translations` with six simulated translators who copy the machine translation.

    These data sets have no machine translation, so `references` serve as the column `mt`.
    """
    reference_rows = sorted(references.rows())
    copies = [
        (segment, f"{behaviour} {index}", text if behaviour == "exact" else apply_light_edits(text, rng))
        for behaviour in ("exact", "light")
        for index in range(3)
        for segment, text in rng.sample(reference_rows, sentences_per_copier)
    ]
    honest = translations.select("segment", "honest " + pl.col("translator"), "text").rows()
    rows = pl.DataFrame(honest + copies, schema=["segment", "translator", "text"], orient="row")
    return rows.join(references.rename({"text": "mt"}), on="segment")


def print_detection_rates(label, translation_tables, language):
    translators = pl.concat(
        build_decision_sheet(audit_translations(table, "und", language)) for table in translation_tables
    )
    behaviour = pl.col("translator").str.split(" ").list.first()
    rates = dict(
        translators.group_by(behaviour).agg(pl.col("flags").str.contains(FLAG_CLOSE_TO_MT).mean()).rows()
    )
    print(f"{label:62} exact {rates['exact']:.0%}  light {rates['light']:.0%}  false {rates['honest']:.1%}")
    summary = translators.group_by(behaviour).agg(
        pl.sum("usable") / pl.sum("translations"), pl.mean("quality")
    )
    for name, usable_share, mean_quality in sorted(summary.rows()):
        print(f"  {name:6} usable {usable_share:.1%}  quality {mean_quality:.0f}")


def measure_copier_detection(data, runs=10):
    rng = random.Random(0)
    for name in (J1, T1):
        data_set = load_data_set(data, name)
        print_detection_rates(
            f"{name}, 10 each", (add_simulated_copiers(*data_set, 10, rng) for _ in range(runs)), "en"
        )
    for name, language in ((DE, "en"), (ZH, "zh")):
        translations, references = load_data_set(data, name)
        mt_rows = translations.filter(translator="t1").join(references, on="segment")
        sentences = sorted(
            mt_rows.filter(pl.col("text") != "").select("segment", "text", "text_right").rows()
        )
        for post_editing, overlap in ((False, 1), (True, 1), (True, 3)):
            for size in (10, 40):
                mode = "post-editing" if post_editing else "from scratch"
                translation_tables = (
                    simulate_translators(sentences, size, overlap, post_editing, rng) for _ in range(runs)
                )
                print_detection_rates(
                    f"{name}, {mode}, {overlap} a sentence, {size} each", translation_tables, language
                )


if __name__ == "__main__":
    benchmarks = {"quality": measure_quality_ranking, "copiers": measure_copier_detection}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=benchmarks)
    parser.add_argument("data", nargs="?", type=Path, default=os.environ.get("ADEQUA_TEST_DATA"))
    options = parser.parse_args()
    if options.data is None:
        parser.error("pass DATA, the directory of public data sets, or set ADEQUA_TEST_DATA")
    benchmarks[options.what](options.data)
