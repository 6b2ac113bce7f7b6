"""The consensus of every segment of a table of translations."""

from dataclasses import dataclass, field
from functools import partial

import polars as pl

from adequa.errors import InputError
from adequa.text.batches import map_batches
from adequa.text.consensus.candidates import COPIED_SOURCE, collect_language_warnings, prepare_candidates
from adequa.text.consensus.cohort import TWO_AUTHOR_THRESHOLD, WeightedTranslation
from adequa.text.consensus.sentence import SegmentConsensus, compose_sentence
from adequa.text.consensus.tagging import load_tagger
from adequa.text.consensus.weights import compute_consensus_weights
from adequa.text.languages import UNKNOWN, get_language_name
from adequa.version import __version__

METHODS = ("expected", "lattice")
REVIEW_THRESHOLD = 0.4
SPAN = pl.Struct({"text": pl.String, "translators": pl.List(pl.String)})
SEGMENT_SCHEMA: dict[str, pl.DataType | type[pl.DataType]] = {
    "segment": pl.String,
    "source": pl.String,
    "text": pl.String,  # "" when every translation is empty or copies the source
    "confidence": pl.Float64,  # 0 to 1
    "review": pl.Boolean,
    "reason": pl.String,  # why it needs review, else null
    "composed": pl.Boolean,  # differs from every input translation
    "translators": pl.Int64,  # the number of translators whose text was used
    "best": pl.String,  # the best whole translation, as it was typed
    "spans": pl.List(SPAN),  # joined, their texts give `text`
}

_COST_FACTORS = {"expected": 2, "lattice": 8}  # relative cost per byte of text


@dataclass(frozen=True)
class Consensus:
    """The consensus of a corpus.

    `segments` follows SEGMENT_SCHEMA, in input order, and `translators` is as in `ConsensusWeights`.
    `candidates` has each translation's segment, translator, text, `share` of the segment and `fault`.
    `tagger` is None if the language has no tagger.
    """

    segments: pl.DataFrame
    translators: pl.DataFrame
    candidates: pl.DataFrame = field(repr=False)
    method: str
    language: str
    tagger: str | None
    warnings: tuple[str, ...]
    signature: str


def build_consensus(
    translations: pl.DataFrame,
    *,
    language: str = UNKNOWN,
    source_language: str = UNKNOWN,
    method: str = "expected",
    votes: pl.DataFrame | None = None,
    references: pl.DataFrame | None = None,
) -> Consensus:
    """Return one translation per segment in the target `language`, a BCP 47 tag.

    `translations` has segment, translator, text, source and mt; `votes` has segment, translator, wins and
    losses; `references` has segment and text. Raises InputError for an unknown `method`, for `references`
    with the lattice method, and if no row of `votes` or of `references` matches a translation.
    """
    if method not in METHODS:
        raise InputError(f"There is no method {method!r}. Choose one of: {', '.join(METHODS)}.")
    if references is not None and method == "lattice":
        raise InputError("The lattice method does not use references. Omit them or the method.")
    warnings = [
        *_check_unmatched_rows(votes, translations, ["segment", "translator"], "votes"),
        *_check_unmatched_rows(references, translations, ["segment"], "references"),
    ]
    candidates = prepare_candidates(translations, language, source_language=source_language)
    weights = compute_consensus_weights(candidates, votes, references)
    rows = _weight_by_wins(weights.rows) if method == "lattice" else weights.rows
    compose_batch = partial(_compose_batch, method=method, language=language)
    composed = map_batches(
        "Composing sentences", compose_batch, _build_entry_table(rows, references), _COST_FACTORS[method]
    )
    segments = _assess_segments(candidates, weights.rows, composed)
    tagger = load_tagger(language)
    warnings += collect_language_warnings(candidates, language) + _collect_fault_warnings(candidates)
    if tagger is None:
        warnings.append(_format_missing_tagger_warning(language, method))
    shares = candidates.join(rows.select("row", "share"), on="row", how="left", maintain_order="left")
    settings = {
        "adequa": __version__,
        "consensus": method,
        "language": language,
        "tagger": tagger.name if tagger else "none",
        "votes": "no" if votes is None else "yes",
        "references": 0 if references is None else references["segment"].n_unique(),
    }
    return Consensus(
        segments=segments,
        translators=weights.translators,
        candidates=shares.select("segment", "translator", "text", pl.col("share").fill_null(0), "fault"),
        method=method,
        language=language,
        tagger=tagger.name if tagger else None,
        warnings=tuple(warnings),
        signature="|".join(f"{name}:{value}" for name, value in settings.items()),
    )


def _weight_by_wins(rows: pl.DataFrame) -> pl.DataFrame:
    """Set `share` as in Bourdaillet et al. 2013: proportional to wins, or uniform without votes."""
    wins = pl.col("wins").fill_null(0)
    count = pl.col("part") * pl.when(wins.sum().over("segment") > 0).then(wins).otherwise(1)
    return rows.with_columns(share=count / count.sum().over("segment")).filter(pl.col("share") > 0)


def _build_entry_table(rows: pl.DataFrame, references: pl.DataFrame | None) -> pl.DataFrame:
    """Return the translations followed by their references, whose `translator` is null."""
    entries = rows.select("segment", *WeightedTranslation._fields)
    if references is None:
        return entries
    matched = references.select("segment", "text").join(
        entries, on="segment", how="semi", maintain_order="left"
    )
    return pl.concat([entries, matched], how="diagonal")


def _compose_batch(entries: pl.DataFrame, method: str, language: str) -> pl.DataFrame:
    cohorts: dict[str, tuple[list[WeightedTranslation], list[str]]] = {}
    for segment, translator, text, share, independence in entries.iter_rows():
        translations, references = cohorts.setdefault(segment, ([], []))
        if translator is None:
            references.append(text)
        else:
            translations.append(WeightedTranslation(translator, text, share, independence))
    tagger = load_tagger(language)
    return pl.DataFrame(
        [(segment, *compose_sentence(*cohort, method, tagger)) for segment, cohort in cohorts.items()],
        schema={
            name: SEGMENT_SCHEMA.get(name, pl.Float64) for name in ("segment", *SegmentConsensus._fields)
        },
        orient="row",
    )


def _assess_segments(candidates: pl.DataFrame, rows: pl.DataFrame, composed: pl.DataFrame) -> pl.DataFrame:
    """Return every segment with its confidence and, if it needs review, the reason.

    Confidence is max(agreement, wins / (votes + 2)) for the chosen text, or 0 if that text has a fault.
    """
    is_chosen = pl.col("key") == pl.col("key").filter(pl.col("text") == pl.col("best")).first()
    wins, losses = ((pl.col(name) * pl.col("part")).filter(is_chosen).sum() for name in ("wins", "losses"))
    vote_count = (
        pl.when(pl.col("losses").count() > 0).then(wins + losses).otherwise(pl.col("wins").dot("part"))
    )
    evidence = (
        rows.join(composed.select("segment", "best"), on="segment")
        .group_by("segment")
        .agg(
            pl.col("fault").drop_nulls().first(),
            translators=pl.col("translator").n_unique().cast(pl.Int64),
            voices=pl.col("voice").sum(),
            vote_support=wins / (vote_count + 2),
        )
    )
    confidence = pl.max_horizontal("agreement", "vote_support").fill_null(0)
    reason = (
        pl.when(pl.col("text").is_null(), "has_copy")
        .then(pl.lit(f"no sound translation ({COPIED_SOURCE})"))
        .when(pl.col("text").is_null())
        .then(pl.lit("every translation is empty"))
        .when(pl.col("fault").is_not_null())
        .then("no sound translation (" + pl.col("fault") + ")")
        .when(pl.col("confidence") >= REVIEW_THRESHOLD)
        .then(None)
        .when(pl.col("translators") == 1)
        .then(pl.lit("only one translator"))
        .when(pl.col("voices") < TWO_AUTHOR_THRESHOLD)
        .then(pl.lit("the translations look like copies of one"))
        .otherwise(pl.lit("the translations disagree"))
    )
    return (
        candidates.group_by("segment", maintain_order=True)
        .agg(pl.col("source").drop_nulls().first(), has_copy=(pl.col("fault") == COPIED_SOURCE).any())
        .join(composed, on="segment", how="left", maintain_order="left")
        .join(evidence, on="segment", how="left", maintain_order="left")
        .with_columns(confidence=(confidence * pl.col("fault").is_null()).round(3))
        .with_columns(reason=reason)
        .with_columns(
            pl.col("text", "best").fill_null(""),
            pl.col("composed").fill_null(False),
            pl.col("translators").fill_null(0),
            pl.col("spans").fill_null([]),
            review=pl.col("reason").is_not_null(),
        )
        .select(*SEGMENT_SCHEMA)
    )


def _check_unmatched_rows(
    table: pl.DataFrame | None, translations: pl.DataFrame, on: list[str], table_name: str
) -> list[str]:
    """Return a warning if some rows of `table` match no translation. Raise InputError if none match."""
    if table is None or (unmatched := table.join(translations, on=on, how="anti")).is_empty():
        return []
    example = ", ".join(f"{name} '{unmatched[name][0]}'" for name in on)
    if unmatched.height == table.height:
        raise InputError(
            f"None of the {table_name} match a translation ({example}). Use the same ids in both files."
        )
    return [
        f"Left out {unmatched.height:,} of the {table_name}' rows that match no translation, "
        f"such as {example}."
    ]


def _collect_fault_warnings(candidates: pl.DataFrame) -> list[str]:
    counts = candidates.filter(~pl.col("usable"))["fault"].value_counts().sort("fault").rows()
    summary = ", ".join(f"{fault}: {count:,}" for fault, count in counts)
    return [f"Some translations were left out ({summary})."] if counts else []


def _format_missing_tagger_warning(language: str, method: str) -> str:
    name = get_language_name(language)
    cause = (
        f"There is no part-of-speech tagger for {name}" if name else "No language was given, so no tagger ran"
    )
    if method == "lattice":
        return f"{cause}: words were aligned by their spelling alone."
    return f"{cause}: phrases were changed only where most translators agree."
