"""Computes a translation study's audit, consensus and corpus, and renders them as JSON and HTML."""

from dataclasses import dataclass, replace
from functools import lru_cache

import polars as pl

from adequa.errors import InputError, Message, Setting
from adequa.formats.translations.reader import count_wins_and_losses
from adequa.reports.formatting import format_count
from adequa.reports.page import render_page
from adequa.reports.participants import describe_study
from adequa.reports.tables import STUDY_EXPORT_HINT
from adequa.reports.translation.audit import build_audit_context
from adequa.reports.translation.consensus import build_consensus_context
from adequa.reports.translation.consensus_summary import format_review_count, summarize_consensus
from adequa.stats.strict_json import to_strict_json
from adequa.studies.kinds.translation.results import CollectedData, load_collected_data
from adequa.studies.kinds.translation.spec import TranslationSpec, get_translation_spec
from adequa.studies.queries import load_participant_table
from adequa.studies.store import Store
from adequa.studies.study import Study, reload_study
from adequa.text.audit import Audit, audit_translations
from adequa.text.consensus import Consensus, build_consensus
from adequa.text.consensus.postprocessing import apply_reviewed_texts, fill_missing_segments

SIMULATED = "The translators were simulated. Their texts and votes say nothing about real translations."
REQUESTER = "requester"

_COLUMNS = "segment source text confidence review reason reviewed composed translators spans"


@dataclass(frozen=True)
class TranslationResults:
    """The audit, consensus and corpus of a translation study.

    `consensus` covers the translated segments, and `corpus` all segments in source order. In both, the
    requester's text overrides the computed one. `audit` and `consensus` are None without translations.
    """

    study: Study
    collected: CollectedData
    audit: Audit | None
    consensus: Consensus | None
    corpus: pl.DataFrame
    facts: dict[str, str]

    @property
    def review_segments(self) -> pl.DataFrame:
        """The segments that need review, by ascending confidence."""
        return self.corpus.filter("review", pl.col("translators") > 0).sort("confidence", maintain_order=True)

    @property
    def totals(self) -> dict[str, int]:
        return {
            "Sentences": self.corpus.height,
            "Translated": int((self.corpus["text"] != "").sum()),
            "To review": self.review_segments.height,
            "Settled by you": int(self.corpus["reviewed"].sum()),
            "Votes": self.collected.answers.filter(~pl.col("excluded"))["choice"].count(),
        }

    @property
    def findings(self) -> list[str]:
        totals, open_pair_count, blocked_pair_count = (
            self.totals,
            self.collected.open_pair_count,
            self.collected.unassignable_pair_count,
        )
        review_count, sentences = totals["To review"], format_count(totals["Sentences"], "sentence")
        messages = [
            f"Translated: {totals['Translated']:,} of {sentences}; {format_review_count(review_count)}."
        ]
        if (blocked_count := self.collected.unassignable_sentence_count) and self.study.status != "stopped":
            messages.append(
                f"Waiting for a new translator: {format_count(blocked_count, 'sentence')}. Everybody so far "
                "has translated or seen them. Bring in more people, or ask for fewer translations of a "
                "sentence."
            )
        if open_pair_count and self.study.status != "stopped":
            messages.append(f"Waiting for a vote: {format_count(open_pair_count, 'pair')}.")
            if blocked_pair_count:
                messages.append(
                    f"Nobody so far may judge {blocked_pair_count:,} of them: "
                    "each wrote a text or has voted. "
                    "Bring in one more person, or stop the study: the result stands without those votes."
                )
        return messages

    def to_json(self) -> str:
        return to_strict_json(self.to_json_document())

    def to_json_document(self) -> dict[str, object]:
        audit_result, consensus = self.audit, self.consensus
        return {
            "segments": self.corpus,
            **{
                n: getattr(audit_result, n, [])
                for n in ("translators", "translations", "flags", "participation")
            },
            "weights": consensus.translators if consensus else [],
            "votes": self.collected.votes,
            "open_pairs": self.collected.open_pair_count,
            "method": consensus and consensus.method,
            "tagger": consensus and consensus.tagger,
            "simulated": self.study.simulated,
            "warnings": [SIMULATED] * self.study.simulated + self.warnings,
            "signature": self.signature,
        }

    @property
    def warnings(self) -> list[str]:
        return [warning for part in (self.audit, self.consensus) if part for warning in part.warnings]

    @property
    def signature(self) -> str:
        parts = (
            field for part in (self.audit, self.consensus) if part for field in part.signature.split("|")
        )
        return "|".join(dict.fromkeys(parts)) or "no translations"

    def to_html(self) -> str:
        return render_page(
            "translation.html",
            title=self.study.name,
            simulated=SIMULATED if self.study.simulated else "",
            signature=self.signature,
            totals=self.totals,
            facts=self.facts,
            consensus=self.consensus
            and build_consensus_context(
                self.consensus, summarize_consensus(self.consensus), STUDY_EXPORT_HINT
            ),
            audit=self.audit and build_audit_context(self.audit, STUDY_EXPORT_HINT),
        )


def compute_translation_results(
    store: Store,
    study: Study,
    *,
    method: str | None = None,
    gold: pl.DataFrame | None = None,
    with_audit: bool = True,
) -> TranslationResults:
    if gold is not None:
        raise InputError(
            Message(
                Setting("gold"),
                " is for rating studies. A translation study takes references when it is created.",
            )
        )
    spec = get_translation_spec(study)
    with store.read() as connection:
        study = reload_study(connection, study)
        collected, participants = (
            load_collected_data(connection, study),
            load_participant_table(connection, study),
        )
    consensus = _build_reviewed_consensus(collected, spec, method or spec.method)
    audit_result = _run_cached_audit(_AnalysisInputs(collected, spec)) if consensus and with_audit else None
    return TranslationResults(
        study,
        collected,
        audit_result,
        consensus,
        _build_corpus(collected, consensus),
        describe_study(study, participants),
    )


class _AnalysisInputs:
    """The inputs of the audit and consensus, as a cache key. It excludes the requester's decisions."""

    def __init__(self, collected: CollectedData, spec: TranslationSpec) -> None:
        frames = (collected.translations, collected.votes, collected.references)
        self.translations = collected.translations
        self.votes = count_wins_and_losses(collected.votes) if collected.votes.height else None
        self.references = collected.references if collected.references.height else None
        self.pair = (spec.source_language, spec.target_language)
        self._key = (self.pair, *(frame.hash_rows().to_numpy().tobytes() for frame in frames))

    def __hash__(self) -> int:
        return hash(self._key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _AnalysisInputs) and self._key == other._key


@lru_cache(maxsize=2)
def _run_cached_audit(inputs: _AnalysisInputs) -> Audit:
    return audit_translations(inputs.translations, *inputs.pair, references=inputs.references)


@lru_cache(maxsize=2)
def _build_cached_consensus(inputs: _AnalysisInputs, method: str) -> Consensus:
    return build_consensus(
        inputs.translations,
        language=inputs.pair[1],
        source_language=inputs.pair[0],
        method=method,
        votes=inputs.votes,
        references=None if method == "lattice" else inputs.references,
    )


def _build_reviewed_consensus(
    collected: CollectedData, spec: TranslationSpec, method: str
) -> Consensus | None:
    if collected.translations.is_empty():
        return None
    result = _build_cached_consensus(_AnalysisInputs(collected, spec), method)
    return replace(result, segments=_apply_decisions(result.segments, collected))


def _apply_decisions(segments: pl.DataFrame, collected: CollectedData) -> pl.DataFrame:
    decided = collected.sentences.select("segment", text="decided").drop_nulls()
    return apply_reviewed_texts(segments, decided, collected.translations, REQUESTER)


def _build_corpus(collected: CollectedData, consensus: Consensus | None) -> pl.DataFrame:
    corpus = fill_missing_segments(
        consensus.segments if consensus else None, collected.sentences, "not translated yet"
    )
    return _apply_decisions(corpus, collected).select(_COLUMNS.split())
