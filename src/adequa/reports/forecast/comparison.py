"""Presents the forecast for a comparison of systems in terms of the minimum detectable score difference."""

import math
from dataclasses import dataclass, replace

from adequa.errors import InputError
from adequa.reports.forecast.formatting import (
    describe_scorer_saving,
    format_duration,
    format_duration_range,
    format_mae,
    render_forecast_summary,
)
from adequa.reports.forecast.report import Forecast
from adequa.reports.tables import Table
from adequa.stats import pay
from adequa.stats.forecast.plan import ForecastPlan, plan_study
from adequa.stats.forecast.power import compute_detectable_gap

_BUDGET_FACTORS = (0.25, 0.5, 1, 2, 4)
_MIN_RATERS, _MIN_TASKS_PER_RATER = 15, 5


@dataclass(frozen=True)
class Comparison:
    """A forecast for a study that compares `systems` translation systems on the same segments."""

    forecast: Forecast
    systems: int

    @property
    def sentences(self) -> int:
        return self.forecast.plan.question.items // self.systems

    @property
    def settings(self) -> dict[str, int | float | str]:
        """The study settings that implement the forecast.

        `max_total` is omitted, so that raising the budget is enough to extend the study.
        """
        plan, settings = self.forecast.plan, self.forecast.settings
        del settings["max_total"]
        if plan.question.fee_rate:  # on a marketplace, one rater could otherwise use the whole budget
            tasks = math.ceil(plan.chosen.ratings / _MIN_RATERS / plan.question.task_size)
            # The minimum reward assumes that one participant can do a whole submission.
            submission_tasks = pay.count_submission_tasks(plan.task_seconds, plan.question.items)
            settings["max_per_person"] = (
                max(tasks, _MIN_TASKS_PER_RATER, submission_tasks) * plan.question.task_size
            )
        return settings

    @property
    def basis_by_topic(self) -> dict[str, str]:
        source = (
            "Both come from past studies of these languages."
            if self.forecast.plan.crowd.accuracy.studies
            else "These languages have no finished study here yet, so usual figures stand in."
        )
        gap = f"It depends on how much sentences differ and raters disagree. {source}"
        saving = self.forecast.estimate_scorer_saving(compares_systems=True)
        return (
            {"Smallest gap": gap}
            | {topic: basis for topic, basis in self.forecast.basis_by_topic.items() if topic != "Error"}
            | {"Scorers": describe_scorer_saving(saving, self.forecast.plan.question.currency)}
        )

    def render_summary(self) -> str:
        forecast, selected_option = self.forecast, self.forecast.plan.chosen
        error_model, rated_segment_count, gap = (
            forecast.plan.crowd.accuracy,
            *self._estimate_coverage(forecast.plan),
        )
        purchase = f"{forecast.format_money(forecast.cost)} buys about {selected_option.ratings:,} ratings"
        scale = f"on a scale of {error_model.low:g} to {error_model.high:g}"
        sentence = (
            f"{purchase}: enough to tell apart systems that differ by {gap} points {scale}."
            if gap
            else f"{purchase}, too few to tell any systems apart. Allow more money, time or sentences."
        )
        sample = (
            "Drawn at random"
            if rated_segment_count < self.sentences
            else f"{selected_option.ratings_per_item:.2g} ratings each"
        )
        figures = [
            ("Sentences rated", f"{rated_segment_count:,} of {self.sentences:,}", sample),
            ("Smallest detectable gap", gap or "None", "A wider gap ends it sooner"),
            ("Time", format_duration(forecast.hours.mid), f"Likely {format_duration_range(forecast.hours)}"),
            forecast.figures[-1],
        ]
        return render_forecast_summary(sentence, forecast.pay_warnings, figures)

    def build_trade_off_table(self) -> Table:
        """Return a table of rated segments, minimum detectable difference and duration at several budgets."""
        forecast, plans = self.forecast, {}
        for factor in _BUDGET_FACTORS:
            budget = round((forecast.plan.question.budget or forecast.cost) * factor, 2)
            try:
                question = replace(forecast.plan.question, budget=budget, deadline_hours=None)
                scaled_plan = forecast.plan if factor == 1 else plan_study(question, forecast.plan.history)
            except InputError:
                continue  # the budget is below one task or above the limit
            plans[scaled_plan.chosen.ratings] = scaled_plan
        rows = []
        for alternative in plans.values():
            rated_segment_count, gap = self._estimate_coverage(alternative)
            cost, hours = (
                forecast.format_money(alternative.chosen.costs.total),
                format_duration(alternative.chosen.hours.mid),
            )
            rows.append([cost, f"{rated_segment_count:,}", gap or "None", hours])
        return Table(["Cost", "Sentences", "Smallest gap", "Time"], [True] * 4, rows, "")

    def _estimate_coverage(self, plan: ForecastPlan) -> tuple[int, str | None]:
        """Return the number of segments rated for every system, and the smallest detectable gap or None."""
        rated_segment_count, error_model = (
            min(plan.chosen.ratings // self.systems, self.sentences),
            plan.crowd.accuracy,
        )
        gap = rated_segment_count and compute_detectable_gap(
            error_model, rated_segment_count, self.systems, max(plan.chosen.ratings_per_item, 1)
        )
        return rated_segment_count, format_mae(gap, error_model).removeprefix("±") if gap else None
