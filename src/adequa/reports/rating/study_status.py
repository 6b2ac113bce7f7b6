"""Describes a rating study's stopping rule and collection status for command output."""

from __future__ import annotations

import shlex
from itertools import pairwise
from typing import TYPE_CHECKING

from adequa.errors import Setting, format_command
from adequa.reports.formatting import format_count, join_names
from adequa.studies.kinds.rating.horizon import load_planned_answer_count
from adequa.studies.kinds.rating.spec import get_rating_spec
from adequa.studies.queries import load_progress
from adequa.studies.store import Store
from adequa.studies.study import Study

if TYPE_CHECKING:
    from adequa.stats.analysis import Analysis


def describe_stopping_rule(store: Store, study: Study) -> str:
    """Return a sentence that states the condition under which `study` stops automatically."""
    spec, output_count = get_rating_spec(study), study.size
    limit_clause = f", or at {spec.max_total:,} ratings" if spec.max_total else ""
    if spec.stops_at_verdict:
        goal = f"a random sample shows whether each system reaches a score of {spec.pass_threshold:g}"
        return f"It ends when {goal}{limit_clause}."
    if spec.ratings_per_item:
        per_item, total = format_count(spec.ratings_per_item, "rating"), output_count * spec.ratings_per_item
        return f"It ends when each translation has {per_item} ({total:,} in all){limit_clause}."
    if spec.aim != "items":
        goal = "the order of the systems" if spec.aim == "ranking" else "the best system"
        with store.read() as connection:
            limit = load_planned_answer_count(connection, study)
        limit_clause = f", or at {limit:,} ratings" if limit else limit_clause
        if spec.margin is not None:
            goal = f"the gate decides the newest system against the one before it, less {spec.margin:g}"
            return f"It ends when {goal}{limit_clause}."
        return f"It ends when {goal} is decided or the remaining gaps are too small to detect{limit_clause}."
    half_width = spec.design.precision * spec.criteria[0].scale.span
    return f"It ends when each translation's score is known to ±{half_width:g}{limit_clause}."


def describe_study_status(store: Store, study: Study, analysis: Analysis) -> str:
    """Return sentences on whether `study` is still collecting, and which system pairs are unresolved."""
    with store.read() as connection:
        progress = load_progress(connection, study)
    name = shlex.quote(study.name)
    counts = (
        f"{format_count(progress.counted_answers, 'rating')} from "
        f"{format_count(progress.counted_raters, 'rater')}"
    )
    counts += f", not counting {progress.excluded_answers:,} excluded" * bool(progress.excluded_answers)
    if study.simulated:
        command = format_command("simulate", name, Setting("clear"))
        return f"This is a rehearsal, with {counts}. `{command}` lets real raters in."
    if not progress.answers:
        return f"{study.name} is {progress.state}. `adequa list` shows its link."
    if analysis.ratings.design.pass_rule:
        return f"{study.name} is {progress.state}, with {counts}."
    unresolved_pairs = _list_unresolved_pairs(analysis)
    unresolved_sentence = (
        f" Too close to order: {'; '.join(unresolved_pairs[:4])}{'; and more' * (len(unresolved_pairs) > 4)}."
        if unresolved_pairs
        else ""
    )
    if progress.state != "open":
        return f"{study.name} is {progress.state}, with {counts}.{unresolved_sentence}"
    # WMT's methods have their own tests, which assume a fixed sample size.
    is_anytime_valid = analysis.ratings.design.may_stop_early and analysis.method not in ("wmt", "wmt24")
    stopping_sentence = (
        f" The tests of the gaps hold whenever you stop: `adequa stop {name}`." * is_anytime_valid
    )
    return f"{study.name} is still collecting, with {counts}.{unresolved_sentence}{stopping_sentence}"


def _list_unresolved_pairs(analysis: Analysis) -> list[str]:
    """Return the pairs of systems that are adjacent in a ranking and do not differ significantly."""
    criteria_by_pair: dict[frozenset[str], list[str]] = {}
    for key, result in analysis.criteria.items():
        order = result.systems["system"].to_list()
        nonsignificant_pairs = set(
            map(frozenset, result.system_pairs.filter(sure=False).select("better", "worse").rows())
        )
        for pair in pairwise(order):
            if frozenset(pair) in nonsignificant_pairs:
                criteria_by_pair.setdefault(frozenset(pair), []).append(key)
    return [
        join_names(sorted(pair)) + f" ({', '.join(keys)})" * (len(keys) < len(analysis.criteria))
        for pair, keys in criteria_by_pair.items()
    ]
