"""Draws charts of rating arrival times and hourly pay, from the columns `time` and `seconds`."""

import polars as pl

from adequa.reports.charts import (
    Figure,
    build_histogram,
    choose_bin_width,
    encode_count,
    encode_quantity,
    render_figure,
    to_inline_data,
)
from adequa.reports.formatting import format_decimal
from adequa.stats.ratings import Ratings

TIME_STEP_COUNT = 120
# The ratings of a single task are stored within a shorter time, and a chart of them is uninformative.
_MIN_DURATION_SECONDS = 1


def draw_timing_figures(
    ratings: Ratings, reward_per_rating: float | None, currency: str | None
) -> list[Figure]:
    if not {"time", "seconds"} & set(ratings.rows.columns):
        return []
    # Each input row is one paid answer, regardless of how many criteria it scores.
    answers = ratings.rows.unique("row")
    return [*_draw_arrival_figures(answers), *_draw_pay_figures(answers, reward_per_rating, currency)]


def _draw_arrival_figures(answers: pl.DataFrame) -> list[Figure]:
    """Draw the cumulative numbers of raters and ratings over time (Goto, 2013, Figure 10)."""
    if "time" not in answers.columns:
        return []
    time = answers["time"]
    if time.dtype == pl.String:
        try:
            time = time.str.to_datetime(time_zone="UTC", strict=False)
        except pl.exceptions.ComputeError:
            return []
    if not isinstance(time.dtype, pl.Datetime) or time.drop_nulls().n_unique() < 2:
        return []
    timed = answers.select("rater", time=time).drop_nulls()
    start = timed.select(pl.min("time")).item()
    timed = timed.select("rater", at=(pl.col("time") - pl.min("time")).dt.total_microseconds() / 1e6)
    duration_seconds = timed.select(pl.max("at")).item()
    if duration_seconds < _MIN_DURATION_SECONDS:
        return []
    units = (("Days", 86400), ("Hours", 3600), ("Minutes", 60))
    unit, seconds = next((unit for unit in units if duration_seconds >= 3 * unit[1]), ("Seconds", 1))

    def draw_cumulative_count(events: pl.DataFrame, title: str) -> Figure:
        offsets = pl.Series(
            [duration_seconds * (step / TIME_STEP_COUNT) for step in range(TIME_STEP_COUNT + 1)]
        )
        counts = events["at"].sort().search_sorted(offsets, side="right")
        return render_figure(
            f"{title} over time",
            f"Counted from the first rating, on {start:%Y-%m-%d at %H:%M} UTC.",
            {
                "data": to_inline_data(pl.DataFrame({"at": offsets / seconds, "count": counts})),
                "mark": {"type": "area", "interpolate": "step-after", "opacity": 0.15, "line": True},
                "encoding": {
                    "x": encode_quantity("at", unit, scale={"nice": False}),
                    "y": encode_count("count", title),
                },
            },
        )

    return [
        draw_cumulative_count(timed.group_by("rater").agg(pl.min("at")), "Raters"),
        draw_cumulative_count(timed, "Ratings"),
    ]


def _draw_pay_figures(answers: pl.DataFrame, reward: float | None, currency: str | None) -> list[Figure]:
    if "seconds" not in answers.columns:
        return []
    timed = answers.select("rater", pl.col("seconds").cast(pl.Float64, strict=False))
    durations = timed.filter(pl.col("seconds") > 0, pl.col("seconds").is_finite())
    if durations.is_empty():
        return []
    seconds = pl.mean("seconds")
    title = "Hourly pay" if reward else "Seconds per rating"
    unit = f" {currency}" if reward and currency else ""
    measure = 3600 * reward / seconds if reward else seconds
    raters = durations.group_by("rater").agg(value=measure)
    median, upper_bound = raters.select(pl.median("value"), top=pl.col("value").quantile(0.95, "higher")).row(
        0
    )
    overall = durations.select(measure).item()
    caption = f"The median rater: {format_decimal(median)}{unit}. Overall: {format_decimal(overall)}{unit}."
    if (raters["value"] > upper_bound).any():
        caption += " The last bar includes all above it."
    y = encode_count("count", "Raters")
    x = {"title": f"{title} in{unit}" if unit else title, "scale": {"zero": True}}
    clipped = raters.select(pl.col("value").clip(upper_bound=upper_bound))
    return [
        render_figure(
            title, caption, build_histogram(clipped, "value", choose_bin_width(upper_bound, 20), x, y)
        )
    ]
