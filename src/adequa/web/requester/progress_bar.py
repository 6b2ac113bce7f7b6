"""The view model of a study's progress bar."""

from dataclasses import dataclass

from adequa.stats.allocation import MIN_RATERS
from adequa.studies.kinds.rating.horizon import load_planned_answer_count
from adequa.studies.queries import Progress
from adequa.studies.recruiting.ledger import Ledger, format_cents
from adequa.studies.store import Connection
from adequa.studies.study import Study
from adequa.web.requester.kinds import get_kind_pages


@dataclass(frozen=True)
class ProgressBar:
    """A progress bar's fraction and captions. `fraction` is None if the study has no fixed total."""

    fraction: float | None
    label: str
    status_text: str = ""


def build_progress_bar(connection: Connection, study: Study, progress: Progress) -> ProgressBar:
    spec, kind = study.spec, get_kind_pages(study.kind_name)
    if progress.closed is None:
        return ProgressBar(
            None,
            "",
            f"Each team plays {study.size:,} {kind.ANSWERS_LABEL}, which count once for each player.",
        )
    if not spec.compares_systems or spec.answers_per_unit:
        unit_count = study.size or 1
        return ProgressBar(progress.closed / unit_count, f"{100 * progress.closed // unit_count}% done")
    # A system comparison ends when its stopping rule is met, usually with most items unrated.
    is_complete = progress.closed == study.size
    stop_condition = "the result is significant" + f" and {MIN_RATERS} people have rated" * (
        progress.counted_raters < MIN_RATERS
    )
    status_text = f"Collection stops automatically once {stop_condition}." if progress.state == "open" else ""
    status_text = "No more ratings are needed." if is_complete else status_text
    if spec.budget_cents:
        committed_cents = Ledger.load_for_budget(connection, study).committed
        usage_text = "would be used" if study.simulated else "used"
        label = (
            f"{format_cents(study, committed_cents)} of {format_cents(study, spec.budget_cents)} {usage_text}"
        )
        return ProgressBar(committed_cents / spec.budget_cents, label, status_text)
    if not is_complete and (limit := load_planned_answer_count(connection, study) or spec.max_total):
        # Replacements for excluded answers and linking ratings may exceed the plan.
        limit += progress.excluded_answers
        limit = max(min(limit, spec.max_total or limit), progress.answers)
        label = f"{progress.answers:,} of at most {limit:,} {kind.ANSWERS_LABEL}"
        label += f", including {progress.excluded_answers:,} excluded" * bool(progress.excluded_answers)
        return ProgressBar(progress.answers / limit, label, status_text)
    return ProgressBar(1 if is_complete else None, "", status_text)
