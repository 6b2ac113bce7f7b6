"""The library's forecast of a rating study."""

import re
from contextlib import nullcontext
from datetime import UTC, date, datetime, timedelta

from adequa.errors import InputError
from adequa.library.notebook import NotebookSection, render_notebook_sections
from adequa.reports.forecast import report
from adequa.stats.forecast.history import format_pair_key
from adequa.stats.forecast.plan import ForecastRequest, plan_study
from adequa.stats.pay import DEFAULT_FEE_RATE, FEE_RATES
from adequa.studies.history import load_past_studies
from adequa.studies.store import Store
from adequa.text.languages import parse_pair

_HOURS_PER_UNIT = {"m": 1 / 60, "h": 1, "d": 24, "w": 168}
_DURATION_PATTERN = re.compile(
    r"([0-9]{1,9}(?:[.,][0-9]{1,2})?)\s*(m|min(?:ute)?s?|h|hrs?|hours?|d|days?|w|weeks?)"
)


class Forecast(report.Forecast):
    """The predicted cost, duration and error of a rating study.

    `cost` includes fees and lost work. `hours` and `mae` are 90% ranges with `low`, `mid` and `high`.
    """

    def _repr_html_(self) -> str:
        sections = [NotebookSection("What more ratings would bring", self.build_trade_off_table())]
        return render_notebook_sections([self.sentence], sections, self.basis, self.warnings)


def forecast(
    pair: str,
    items: int,
    *,
    ratings_per_item: int | None = None,
    task_size: int = ForecastRequest.task_size,
    reward: float | None = None,
    budget: float | None = None,
    deadline: str | timedelta | None = None,
    currency: str = "USD",
    fee_rate: float = DEFAULT_FEE_RATE,
    scale: tuple[float, float] | None = None,
    store: Store | None = None,
) -> Forecast:
    """Forecast the cost, time and error of rating `items` translations, from the history of the pair.

    A `budget` (fees included) or a `deadline` ("36h", "7d", "2030-12-31") sets the ratings per item, up to
    `ratings_per_item`. `reward` is for a task of `task_size` items, by default at the recommended pay.
    """
    languages = parse_pair(pair)
    hours = None if deadline is None else _parse_deadline_hours(deadline)
    request = ForecastRequest(
        items, ratings_per_item, task_size, reward, budget, hours, currency.upper(), fee_rate, scale
    )
    with nullcontext(store) if store else Store() as open_store:
        return Forecast(
            format_pair_key(languages), plan_study(request, load_past_studies(open_store, languages))
        )


def parse_fee_rate(fees: str) -> float:
    """Return the fee rate for "corporate", "academic" or a percentage such as "20%", or raise InputError."""
    if percent := re.fullmatch(r"(0)|([0-9]{1,3}(?:\.[0-9]+)?) ?%", fees.strip()):
        return float(percent[1] or percent[2]) / 100
    if fees.lower() not in FEE_RATES:
        raise InputError(
            f"The fees must be {', '.join(FEE_RATES)} or a percentage such as 20%, not {fees!r}."
        )
    return FEE_RATES[fees.lower()]


def _parse_deadline_hours(deadline: str | timedelta) -> float:
    """Return the hours until `deadline`. Raises InputError if it is malformed or in the past."""
    if isinstance(deadline, str):
        if match := _DURATION_PATTERN.fullmatch(deadline.strip().lower()):
            return float(match[1].replace(",", ".")) * _HOURS_PER_UNIT[match[2][0]]
        try:
            last_day = date.fromisoformat(deadline.strip())
        except ValueError:
            raise InputError(
                f"{deadline!r} is not a deadline. Write it like 36h, 7d, 2w or 2030-12-31."
            ) from None
        deadline = datetime.combine(last_day, datetime.max.time(), UTC) - datetime.now(UTC)
    if deadline <= timedelta(0):
        raise InputError("The deadline is in the past.")
    return deadline / timedelta(hours=1)
