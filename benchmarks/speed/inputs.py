"""Seeded generators of synthetic texts and ratings, with realistically skewed distributions."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import polars as pl
from numpy.random import Generator

PAIR = "de-en"
SYSTEMS = 12
COHORT = 5

_VOCABULARY = 40_000
_COMMON = {
    "de": "der die und in den von zu das mit sich des auf für ist im dem nicht ein eine als auch es an aus",
    "en": "the of and to a in is that it for was on with as by at from this not are be or have an they but",
}
_ONSETS = "b c d f g h k l m n p r s t v w br ch cl gr pr sh st th tr"
_RHYMES = "a e i o u an ar ea el en er in ing is on or ou un"
_DOMAINS = ("news", "social", "speech", "literary")


def _generate_vocabulary(rng: Generator, language: str) -> pl.Series:
    """Return real function words followed by synthetic words, whose length grows with their rank."""
    syllables = pl.Series([onset + rhyme for onset in _ONSETS.split() for rhyme in _RHYMES.split()])
    first, second, third = (syllables.gather(rng.integers(len(syllables), size=_VOCABULARY)) for _ in "123")
    return pl.concat([pl.Series(_COMMON[language].split()), (first + second)[:2000], first + second + third])


def _sample_zipf(rng: Generator, count: int) -> np.ndarray:
    return (_VOCABULARY ** rng.random(count, np.float32)).astype(np.int32) - 1


def _sample_skewed(rng: Generator, population_size: int, count: int, sigma: float = 1.2) -> np.ndarray:
    """Sample `count` indices below `members`, with log-normal weights."""
    weights = rng.lognormal(0, sigma, population_size)
    return rng.choice(population_size, count, p=weights / weights.sum())


def _format_ids(prefix: str, numbers: np.ndarray) -> pl.Series:
    return prefix + pl.Series(numbers).cast(pl.String)


@dataclass(frozen=True)
class _Sentences:
    """Sentences as one flat array of vocabulary ranks, with the sentence index of each word."""

    words: np.ndarray
    sentence: np.ndarray

    @classmethod
    def sample_lengths_and_words(cls, rng: Generator, count: int) -> Self:
        lengths = rng.lognormal(2.9, 0.5, count).clip(4, 90).astype(int)
        return cls(_sample_zipf(rng, lengths.sum()), np.repeat(np.arange(count, dtype=np.int32), lengths))

    @cached_property
    def is_first(self) -> np.ndarray:
        return np.diff(self.sentence, prepend=-1) > 0

    def perturb_words(self, rng: Generator, change_rate: np.ndarray | float) -> "_Sentences":
        """Return a copy in which a fraction `change_rate` of words is substituted, swapped, deleted or
        inserted.
        """
        share = change_rate[self.sentence] if isinstance(change_rate, np.ndarray) else change_rate
        draw, words = rng.random(len(self.words), np.float32) / share, self.words.copy()
        words[draw < 0.4] ^= 1
        is_replaced = (draw >= 0.4) & (draw < 0.6)
        words[is_replaced] = _sample_zipf(rng, is_replaced.sum())
        swapped_indices = np.flatnonzero((draw >= 0.6) & (draw < 0.7) & ~self.is_first)
        words[swapped_indices], words[swapped_indices - 1] = (
            words[swapped_indices - 1],
            words[swapped_indices],
        )
        copies = 1 + ((draw >= 0.7) & (draw < 0.85)) - ((draw >= 0.85) & (draw < 1) & ~self.is_first)
        words, inserted_indices = np.repeat(words, copies), np.cumsum(copies)[copies == 2] - 1
        words[inserted_indices] = _sample_zipf(rng, len(inserted_indices))
        return _Sentences(words, np.repeat(self.sentence, copies))

    def render_text(self, vocabulary: pl.Series) -> pl.Series:
        spellings = pl.concat([" " + vocabulary, "\n" + vocabulary.str.to_titlecase()])
        text = spellings.gather(self.words + self.is_first * len(vocabulary)).str.join("")
        return text.str.split("\n")[0][1:] + "."


def _assign_documents(rng: Generator, segments: int) -> np.ndarray:
    return np.sort(_sample_skewed(rng, max(segments // 15, 2), segments, 0.7))


def generate_items(rng: Generator, count: int) -> pl.DataFrame:
    """Return exactly `count` distinct translations. Some systems cover only part of the documents."""
    segments = count // 6 + 1
    original, target_vocabulary = (
        _Sentences.sample_lengths_and_words(rng, segments),
        _generate_vocabulary(rng, "en"),
    )
    documents = _assign_documents(rng, segments)
    shared = {
        "segment": np.arange(segments),
        "document": _format_ids("doc", documents),
        "source": original.render_text(_generate_vocabulary(rng, "de")),
    }
    outputs = [
        pl.DataFrame(shared)
        .with_columns(
            system=pl.lit(f"system{system_index}"),
            translation=original.perturb_words(rng, 0.3 + system_index / 30).render_text(target_vocabulary),
        )
        .filter(rng.random(documents[-1] + 1)[documents] < (1 if system_index < 6 else 0.5))
        for system_index in range(8)
    ]
    distinct = pl.concat(outputs).unique(["segment", "translation"], keep="first", maintain_order=True)
    return distinct.sort("segment", maintain_order=True).head(count)


def generate_translations(rng: Generator, sentences: int) -> pl.DataFrame:
    """Return five translations per sentence, of varying quality. One translator in ten copies the MT."""
    original, target_vocabulary = (
        _Sentences.sample_lengths_and_words(rng, sentences),
        _generate_vocabulary(rng, "en"),
    )
    mt_sentences, teams = original.perturb_words(rng, 0.4), max(sentences // 250, 4)
    shared = {
        "segment": np.arange(sentences),
        "source": original.render_text(_generate_vocabulary(rng, "de")),
        "mt": mt_sentences.render_text(target_vocabulary),
    }
    cohorts = []
    for slot in range(COHORT):
        team = _sample_skewed(rng, teams, sentences)
        own_text = original.perturb_words(rng, rng.uniform(0.15, 0.6, teams)[team]).render_text(
            target_vocabulary
        )
        is_copier = pl.Series((rng.random(teams) < 0.1)[team])
        columns = {
            "translator": _format_ids("person", team * COHORT + slot),
            "text": mt_sentences.perturb_words(rng, 0.03)
            .render_text(target_vocabulary)
            .zip_with(is_copier, own_text),
            "seconds": rng.lognormal(3.8, 0.6, sentences).round(1),
        }
        cohorts.append(pl.DataFrame(shared | columns))
    return pl.concat(cohorts).sample(fraction=1, shuffle=True, seed=rng.integers(2**31))


def _simulate_latent_scores(
    rng: Generator, segment: np.ndarray, system: np.ndarray, rater: np.ndarray
) -> np.ndarray:
    """Return scores centred on 0, with per-rater bias and noise. One rater in ten answers at random."""
    segments, raters, count = segment.max() + 1, rater.max() + 1, len(rater)
    quality = rng.normal(0, 0.5, (segments, SYSTEMS)) + rng.normal(0, 0.3, SYSTEMS)
    quality += rng.normal(0, 0.5, (segments, 1))
    perceived = quality[segment, system] + rng.normal(0, 0.4, raters)[rater]
    perceived += rng.normal(0, rng.lognormal(-0.6, 0.3, raters)[rater])
    return np.where((rng.random(raters) < 0.1)[rater], rng.uniform(-3, 2, count), perceived)


def _build_id_columns(
    rng: Generator, segment: np.ndarray, system: np.ndarray, rater: np.ndarray
) -> pl.DataFrame:
    document = _assign_documents(rng, segment.max() + 1)[segment]
    return pl.DataFrame(
        {
            "system": _format_ids("system", system),
            "segment": segment,
            "document": _format_ids("doc", document),
            "domain": pl.Series(_DOMAINS).gather(document % len(_DOMAINS)),
            "rater": _format_ids("worker", rater),
        }
    )


def _get_rater_count(count: int) -> int:
    return max(count // 400, 20)


def generate_ratings(rng: Generator, count: int) -> pl.DataFrame:
    """Return shuffled scores from 1 to 5, about five per item and at most one per item and rater."""
    draw_count, raters = count * 5 // 4, _get_rater_count(count)
    item = rng.integers(max(count // (5 * SYSTEMS), 5), size=draw_count) * SYSTEMS
    item += _sample_skewed(rng, SYSTEMS, draw_count, 0.4)
    pairs = pl.Series(item * raters + _sample_skewed(rng, raters, draw_count)).unique(maintain_order=True)
    item, rater = np.divmod(pairs.head(count).to_numpy(), raters)
    indices = (*np.divmod(item, SYSTEMS), rater)
    return _build_id_columns(rng, *indices).with_columns(
        score=(3.4 + _simulate_latent_scores(rng, *indices)).round().clip(1, 5).astype(int)
    )


def generate_rankings(rng: Generator, count: int) -> pl.DataFrame:
    """Return `count` ranking rows, in screens of two translations."""
    screens = count // 2
    first = _sample_skewed(rng, SYSTEMS, screens, 0.4)
    system = np.column_stack([first, (first + rng.integers(1, SYSTEMS, screens)) % SYSTEMS]).ravel()
    segment = rng.integers(max(count // (5 * SYSTEMS), 5), size=screens).repeat(2)
    indices = (segment, system, _sample_skewed(rng, _get_rater_count(count), screens).repeat(2))
    latent_scores = _simulate_latent_scores(rng, *indices).round().reshape(-1, 2)
    return _build_id_columns(rng, *indices).with_columns(
        screen=np.arange(screens).repeat(2),
        criterion=pl.lit("rank"),
        score=-1 - (latent_scores < latent_scores[:, ::-1]).ravel(),
    )


def generate_marked_errors(rng: Generator, count: int) -> pl.DataFrame:
    """Return MQM ratings with up to four error spans each."""
    errors = [
        ("minor", "Fluency/Grammar", 1),
        ("minor", "Style/Awkward", 1),
        ("major", "Accuracy/Addition", 5),
    ]
    span = '{{"start": {}, "end": {}, "severity": "{}", "category": "{}"}}'
    spans, penalties = [], []
    for variant in range(5000):
        sampled_errors = [(rng.integers(90), *errors[rng.integers(3)]) for _ in range(variant // 1000)]
        spans.append(
            "["
            + ", ".join(span.format(start, start + 6, *error) for start, *error, _ in sampled_errors)
            + "]"
        )
        penalties.append(sum(error[-1] for error in sampled_errors))
    table = generate_ratings(rng, count)
    variant = (5 - table["score"].to_numpy()) * 1000 + rng.integers(1000, size=table.height)
    return table.with_columns(
        criterion=pl.lit("mqm"), score=-np.array(penalties)[variant], spans=pl.Series(spans).gather(variant)
    )


def generate_grades(rng: Generator, count: int) -> pl.DataFrame:
    """Return questionnaire answers in which each rater grades five systems on twelve indicators."""
    rater, system, indicator = np.indices((count // 60, 5, 12)).reshape(3, -1)
    level = (2.6 - _simulate_latent_scores(rng, indicator, system, rater)).round().clip(1, 5).astype(int)
    names = {"rater": rater, "system": system, "indicator": indicator}
    return pl.DataFrame(
        {name: _format_ids(name, numbers) for name, numbers in names.items()} | {"level": level}
    )


def generate_task_times(rng: Generator, count: int) -> pl.DataFrame:
    """Return the accept and submit times of marketplace batches, with a decreasing arrival rate."""
    batch = _sample_skewed(rng, max(count // 200, 3), count, 0.6)
    accepted = 1_600_000_000 + batch * 200_000 + rng.random(count) ** 1.4 * 60_000
    times = {"accept_time": accepted, "submit_time": accepted + rng.lognormal(5.5, 0.5, count)}
    return pl.DataFrame(
        {"batch": batch} | {name: timestamps.astype(int) for name, timestamps in times.items()}
    )


def get_true_quality(translation: str) -> int:
    """Return a score from 25 to 85 that depends only on the text, so that independent raters agree."""
    return 25 + len(translation) * 37 % 61
