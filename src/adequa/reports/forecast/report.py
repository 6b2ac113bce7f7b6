"""Presents the forecast of a planned study as text, JSON, charts and an HTML report."""

from __future__ import annotations

import json
import math
import os
from dataclasses import asdict, dataclass
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, Any

from adequa.reports.forecast.formatting import (
    describe_mae,
    describe_mae_reference,
    describe_scorer_saving,
    format_duration,
    format_duration_range,
    format_mae,
    format_mae_range,
    render_forecast_summary,
    serialize_error_basis,
)
from adequa.reports.formatting import join_names
from adequa.stats import pay
from adequa.stats.forecast.duration import PRIOR_HOURS, PRIOR_RATINGS
from adequa.stats.forecast.expected_error import ErrorModel
from adequa.stats.forecast.history import Range, list_timings
from adequa.stats.forecast.plan import ForecastPlan, StudySizeForecast
from adequa.stats.forecast.scorer_saving import ScorerSaving, estimate_scorer_saving
from adequa.stats.ratings import SamplingDesign
from adequa.version import __version__

if TYPE_CHECKING:
    from adequa.reports.tables import Table


def _format_ratings_per_item(option: StudySizeForecast) -> str:
    return f"{round(option.ratings_per_item, 1 if option.ratings_per_item >= 1 else 2):g}"


@dataclass(frozen=True, repr=False)
class Forecast:
    """The predicted cost, duration and error of a rating study.

    `cost` includes fees and lost work. `hours` and `mae` are 90% ranges with `low`, `mid` and `high`.
    """

    pair: str
    plan: ForecastPlan

    @property
    def cost(self) -> float:
        return self.plan.chosen.costs.total

    @property
    def hours(self) -> Range:
        return self.plan.chosen.hours

    @property
    def mae(self) -> Range:
        return self.plan.chosen.mae

    def format_money(self, amount: float) -> str:
        return pay.format_money(amount, self.plan.question.currency)

    @property
    def sentence(self) -> str:
        error_description = describe_mae(self.mae, self.plan.crowd.accuracy)
        return (
            f"About {error_description}, after {format_duration(self.hours.mid)}, for "
            f"{self.format_money(self.cost)}."
        )

    @property
    def figures(self) -> list[tuple[str, str, str]]:
        """The key figures as (name, value, remark) tuples."""
        plan, error_model = self.plan, self.plan.crowd.accuracy
        task = f"{self.format_money(plan.reward)} a task of {plan.question.task_size}"
        return [
            (
                "Error",
                format_mae(self.mae.mid, error_model),
                f"90% range: {format_mae_range(self.mae, error_model)}",
            ),
            ("Time", format_duration(self.hours.mid), f"90% range: {format_duration_range(self.hours)}"),
            ("Ratings per item", _format_ratings_per_item(plan.chosen), f"{plan.chosen.ratings:,} in all"),
            ("Hourly pay", self.format_money(plan.hourly_pay), f"{task}, for time on tasks only"),
        ]

    @property
    def cost_breakdown(self) -> dict[str, str]:
        costs, crowd = self.plan.chosen.costs, self.plan.crowd
        parts = {
            "Usable ratings": costs.rewards,
            f"Low-quality work that is replaced ({crowd.poor:.0%} of tasks)": costs.poor_work,
            f"People who fail the screening ({crowd.screened_out:.0%})": costs.screening,
            f"Marketplace fees ({round(self.plan.question.fee_rate * 100, 1):g}%)": costs.fees,
            "Total, before VAT": costs.total,
        }
        return {name: self.format_money(amount) for name, amount in parts.items()}

    @property
    def pay_warnings(self) -> list[str]:
        plan = self.plan
        if plan.reward >= plan.minimum_reward:
            return []
        minimum_hourly = pay.MINIMUM_HOURLY[plan.question.currency]
        return [
            f"The reward comes to {self.format_money(plan.hourly_pay)} an hour. With the time for the "
            "language test and the survey, that is below Prolific's minimum of "
            f"{self.format_money(minimum_hourly)}, so it cannot be published. Pay at least "
            f"{self.format_money(plan.minimum_reward)} a task."
        ]

    @property
    def warnings(self) -> list[str]:
        plan, question, messages = self.plan, self.plan.question, self.pay_warnings
        if plan.chosen.ratings < question.items:
            messages.append(
                f"Only {plan.chosen.ratings:,} of the {question.items:,} items would get a rating. "
                "The error counts the others at the average score."
            )
        elif plan.chosen.ratings_per_item < (question.ratings_per_item or 0):
            messages.append(
                f"The limit allows {_format_ratings_per_item(plan.chosen)} ratings an item, "
                f"not {question.ratings_per_item}."
            )
        elif not question.ratings_per_item and plan.chosen.ratings_per_item == SamplingDesign.max_ratings:
            messages.append(
                f"The forecast stops at {SamplingDesign.max_ratings} ratings an item, short of your limit. "
                "The trade-off shows what fewer would give."
            )
        if question.deadline_hours and self.hours.high > question.deadline_hours:
            messages.append(
                "A slow crowd would not give all these ratings by the deadline. The study would then cost "
                "less and err more, which the error's range allows for."
            )
        return messages

    @property
    def basis(self) -> str:
        return " ".join(f"{topic}: {description}" for topic, description in self.basis_by_topic.items())

    @property
    def basis_by_topic(self) -> dict[str, str]:
        """The data source or assumption behind each part of the forecast, by topic."""
        history, crowd = self.plan.history, self.plan.crowd
        duration_model, timings = crowd.duration_model, list_timings(history)
        if timings:
            sources = join_names(sorted({study.source for study in history if study.timing}))
            time_basis = (
                f"From the history of {self.pair}: {len(timings)} batch{'es' * (len(timings) > 1)} "
                f"with {sum(timing.tasks for timing in timings):,} tasks ({sources})."
            )
            if self.plan.chosen.ratings > duration_model.extrapolation_limit:
                time_basis += " This study is far larger than any of them."
        else:
            time_basis = (
                f"A prior with a wide range, as {self.pair} has no history of task times: {PRIOR_RATINGS:,} "
                f"ratings in about {format_duration(PRIOR_HOURS)} at the recommended pay."
            )
        is_timed = any(timing.task_size for timing in timings)
        time_basis += (
            f" A rating {'takes' if is_timed else 'is assumed to take'} {crowd.seconds_per_item:.0f} seconds."
        )
        price_effect = f"twice the pay cuts the time by {1 - duration_model.doubled_pay_factor:.0%}"
        if duration_model.is_pay_effect_fitted:
            price_basis = f"Fitted to {duration_model.priced_batch_count} batches: {price_effect}."
        elif timings and not duration_model.priced_batch_count:
            price_basis = (
                "An assumption: the history does not record its pay, so it is taken to be the same as yours."
            )
        else:
            price_basis = f"An assumption, until history has batches at several rates of pay: {price_effect}."
        poor_work_source, screen_out_source = (
            "from history" if any(getattr(study, name) for study in history) else "assumed"
            for name in ("poor", "screened_out")
        )
        return {
            "Time": time_basis,
            "Error": (
                f"{_describe_error_source(crowd.accuracy, self.pair)} "
                f"{describe_mae_reference(crowd.accuracy)}"
            ),
            "Lost work": (
                f"The share of poor work is {poor_work_source}. "
                f"The share who fail screening is {screen_out_source}."
            ),
            "Effect of price": price_basis,
            "Scorers": describe_scorer_saving(self.estimate_scorer_saving(), self.plan.question.currency),
        }

    def estimate_scorer_saving(self, *, compares_systems: bool = False) -> ScorerSaving:
        """Return the ratings and the cost with which an LLM judge would reach this plan's precision."""
        return estimate_scorer_saving(
            self.plan.chosen.ratings, self.cost, has_scorers=False, compares_systems=compares_systems
        )

    def build_trade_off_table(self) -> Table:
        from adequa.reports.tables import Table

        error_model = self.plan.crowd.accuracy
        rows = [
            [
                _format_ratings_per_item(option),
                self.format_money(option.costs.total),
                format_mae(option.mae.mid, error_model),
                format_duration(option.hours.mid),
                format_duration_range(option.hours),
            ]
            for option in self.plan.options
        ]
        return Table(["Ratings per item", "Cost", "Error", "Time", "90% range of time"], [True] * 5, rows, "")

    @property
    def settings(self) -> dict[str, int | float | str]:
        """The study settings that implement this forecast, keyed as in a study file."""
        question, plan = self.plan.question, self.plan
        settings: dict[str, int | float | str] = {
            "task_size": question.task_size,
            "max_total": math.ceil(plan.chosen.ratings / (1 - plan.crowd.poor)),
            "reward": f"{plan.reward:.2f}",
            "budget": f"{question.budget or self.cost:.2f}",
            "currency": question.currency,
            "fee_rate": question.fee_rate,
        }
        if question.ratings_per_item:
            settings["ratings_per_item"] = math.ceil(plan.chosen.ratings_per_item)
        if question.deadline_hours:
            # A deadline given as a date ends with that day, so it must not round to the next.
            deadline = datetime.now(UTC) + timedelta(hours=question.deadline_hours, minutes=-1)
            settings["closes"] = deadline.date().isoformat()
        return settings

    def render_summary(self) -> str:
        return render_forecast_summary(self.sentence, self.warnings, self.figures)

    def render_cards(self) -> str:
        """Render the summary, charts and assumptions as HTML for a page with theme.css and forecast.css."""
        from adequa.reports.page import render_page

        return render_page("forecast_cards.html", forecast=self)

    def draw_charts(self) -> list[str]:
        """Return SVG charts of error by cost and duration by cost."""
        options, error_model = self.plan.options, self.plan.crowd.accuracy
        unit, hours_per_unit = ("Days", 24) if options[-1].hours.high > 96 else ("Hours", 1)
        return [
            self._draw_chart(
                [option.mae for option in options],
                f"Error ({error_model.low:g} to {error_model.high:g} scale)",
            ),
            self._draw_chart([option.hours for option in options], unit, hours_per_unit),
        ]

    def _draw_chart(self, ranges: list[Range], title: str, divisor: float = 1) -> str:
        from adequa.reports.charts import BLUE, encode_quantity, render_svg

        points = [
            {"cost": option.costs.total, "chosen": option.ratings == self.plan.chosen.ratings}
            | {name: bound / divisor for name, bound in asdict(bounds).items()}
            for option, bounds in zip(self.plan.options, ranges, strict=True)
        ]
        mid = {"y": encode_quantity("mid", title)}
        band = {"y": encode_quantity("low", title), "y2": {"field": "high"}}
        dot = {"type": "circle", "size": 170, "opacity": 1, "stroke": "white", "strokeWidth": 2}
        symbol = pay.SYMBOLS[self.plan.question.currency]
        return render_svg(
            {
                "height": 240,
                "padding": {"top": 8, "right": 12},
                "autosize": {"type": "fit", "contains": "padding"},
                "data": {"values": points},
                "encoding": {"x": encode_quantity("cost", f"Cost ({symbol})", scale={"nice": False})},
                "layer": [
                    {"mark": {"type": "area", "color": BLUE, "opacity": 0.13}, "encoding": band},
                    {"mark": {"type": "line", "strokeWidth": 2.5}, "encoding": mid},
                    {"mark": dot, "transform": [{"filter": "datum.chosen"}], "encoding": mid},
                ],
            },
            f"{title} by cost, from {points[0]['mid']:.2f} at {self.format_money(points[0]['cost'])} "
            f"to {points[-1]['mid']:.2f} at {self.format_money(points[-1]['cost'])}",
        )

    def to_dict(self) -> dict[str, Any]:
        plan, crowd = self.plan, self.plan.crowd
        return {
            "pair": self.pair,
            "items": plan.question.items,
            **_serialize_option(plan.chosen),
            "currency": plan.question.currency,
            "costs": asdict(plan.chosen.costs),
            "task_size": plan.question.task_size,
            "reward": plan.reward,
            "hourly_pay": round(plan.hourly_pay, 2),
            "seconds_per_item": crowd.seconds_per_item,
            "lost": {"poor_work": crowd.poor, "screened_out": crowd.screened_out},
            **serialize_error_basis(crowd.accuracy),
            "price_effect": "fitted" if crowd.duration_model.is_pay_effect_fitted else "assumed",
            "scorers": asdict(self.estimate_scorer_saving()),
            "summary": self.sentence,
            "basis": self.basis,
            "warnings": self.warnings,
            "trade_off": [_serialize_option(option) for option in plan.options],
        }

    def to_json(self) -> str:
        return json.dumps(self.to_dict(), allow_nan=False, ensure_ascii=False)

    def write_report(self, path: str | os.PathLike[str]) -> None:
        """Write the forecast with its charts as one offline HTML file."""
        from adequa.formats.tables.writer import write_file
        from adequa.reports.page import render_page

        page_context = {
            "title": f"Forecast for {self.pair}",
            "simulated": None,
            "signature": f"adequa:{__version__}",
        }
        write_file(path, render_page("forecast.html", forecast=self, **page_context).encode())

    def __repr__(self) -> str:
        return "\n".join([self.sentence, *(f"Warning: {text}" for text in self.warnings), self.basis])


def _serialize_option(option: StudySizeForecast) -> dict[str, Any]:
    return asdict(option) | {"cost": option.costs.total}


def _describe_error_source(error_model: ErrorModel, pair: str) -> str:
    if not error_model.studies:
        return f"A prior with a wide range, as {pair} has no history of ratings. A finished study narrows it."
    study_count, item_count = len(error_model.studies), sum(study.items for study in error_model.studies)
    converted = ", converted from another scale" if error_model.is_rescaled else ""
    studies = "study" if study_count == 1 else "studies"
    return (
        f"From the raters' noise on {item_count:,} items "
        f"in {study_count} past {studies} of {pair}{converted}."
    )
