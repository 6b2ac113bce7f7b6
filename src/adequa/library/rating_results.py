"""The immutable results of the rating functions, with their notebook representations and file output."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import TypeVar

import polars as pl

from adequa.errors import InputError
from adequa.formats.tables.writer import write_file
from adequa.library.notebook import MAX_ROWS, NotebookSection, render_notebook_sections, render_plain_text
from adequa.reports.charts import MAX_SYSTEMS
from adequa.reports.formatting import format_heading
from adequa.reports.rating.breakdowns import build_breakdown_tables
from adequa.reports.rating.charts import draw_curve_figures, draw_item_figures, draw_systems_chart
from adequa.reports.rating.differences import describe_contrast
from adequa.reports.rating.gaps import GAPS_TITLE, draw_gaps_chart
from adequa.reports.rating.method_paragraph import build_method_paragraph
from adequa.reports.rating.summary import summarize_analysis, summarize_criterion
from adequa.reports.rating.table_export import concatenate_criterion_tables, serialize_analysis_tables
from adequa.reports.tables import (
    build_curve_table,
    build_main_table,
    describe_truncation,
    format_curve_title,
    format_table,
)
from adequa.stats.agreement import Agreement
from adequa.stats.analysis import Analysis, CriterionResult
from adequa.stats.contrast import SIDES, Contrast, contrast_systems
from adequa.stats.curve import Curves
from adequa.stats.gold import GoldComparison
from adequa.stats.metric_correlation import MetricComparison
from adequa.stats.scorecard import SCORECARD_SCHEMA

T = TypeVar("T")

# The maximum numbers of criteria that a notebook displays, and displays with a chart.
_MAX_DISPLAYED_CRITERIA, _MAX_CHARTED_CRITERIA = 20, 6
_MAX_BREAKDOWN_ROWS = 100


@dataclass(frozen=True, repr=False)
class Result(Analysis):
    """The result of `analyze`. Its tables are Polars frames, which `.to_pandas()` converts.

    With one criterion, `systems`, `items`, `raters` and the other tables are attributes. With several, use
    `criteria["fluency"].systems` for one of them, or `table("systems")` for all.
    """

    @property
    def items(self) -> pl.DataFrame:
        """Item scores: item, system, segment, score, low, high (the 95% interval), n and settled."""
        return _get_single_criterion(self.criteria).items

    @property
    def systems(self) -> pl.DataFrame:
        """System scores, best first: system, score, low, high, cluster and n.

        Each cluster is significantly better than those below it.
        """
        return _get_single_criterion(self.criteria).systems

    @property
    def system_pairs(self) -> pl.DataFrame:
        """The test of each system pair: better, worse, gap, error, sure, low, high, p and futile."""
        return _get_single_criterion(self.criteria).system_pairs

    @property
    def metrics(self) -> pl.DataFrame:
        """Automatic metrics, if any: metric, weight, correlation, saving and ratings_worth."""
        return _get_single_criterion(self.criteria).metrics

    @property
    def raters(self) -> pl.DataFrame:
        """Rater parameters: rater, n, bias, scale, noise, weight (1 is typical) and flag."""
        return _get_single_criterion(self.criteria).raters

    @property
    def agreement(self) -> Agreement:
        """Krippendorff's `alpha`, Cohen's `kappa` with its weighted forms, and the frame `rater_pairs`."""
        return _get_single_criterion(self.criteria).agreement

    @property
    def versus_gold(self) -> GoldComparison | None:
        """The metrics `pearson`, `mae` and `vae` against the gold scores, or None without gold scores."""
        return _get_single_criterion(self.criteria).versus_gold

    @property
    def versus_metric(self) -> MetricComparison | None:
        """The correlation of a `metric` column with the human scores, by `segment` and by `system`."""
        return _get_single_criterion(self.criteria).versus_metric

    @property
    def rater_test(self) -> pl.DataFrame:
        """Per-rater tests that degraded translations were scored lower. Empty without such control items."""
        return _get_single_criterion(self.criteria).rater_test

    @property
    def p_values(self) -> pl.DataFrame:
        """The tests of "wmt" (one-sided, that `first` is better) and "wmt24": first, second and p."""
        return _get_single_criterion(self.criteria).p_values

    @property
    def errors(self) -> pl.DataFrame:
        """Each system's marked errors by category and severity. Empty without spans."""
        return _get_single_criterion(self.criteria).errors

    @property
    def effort(self) -> pl.DataFrame:
        """Each system's edit rate and time. Empty without post-edits."""
        return _get_single_criterion(self.criteria).effort

    @property
    def groups(self) -> pl.DataFrame:
        """The systems' scores in each group. Empty without `by`."""
        return _get_single_criterion(self.criteria).groups

    @property
    def scorecards(self) -> pl.DataFrame:
        """Each system's MQM score per source word and its verdict. Empty without a pass threshold."""
        cards = _get_single_criterion(self.criteria).scorecards
        return cards.systems if cards else SCORECARD_SCHEMA.to_frame()

    @property
    def method_paragraph(self) -> str:
        """A description of the analysis for a paper's method section."""
        return build_method_paragraph(self)

    def table(self, name: str = "systems") -> pl.DataFrame:
        """Return one table for all criteria, with a column `criterion`.

        `name` is "systems", "pairs", "items", "raters", "rater_test", "groups", "errors", "effort" or
        "metrics". Any other raises InputError.
        """
        return concatenate_criterion_tables(self, name)

    def compare(self, first: str, second: str, *, criterion: str | None = None) -> Comparison:
        """Compare two systems on each segment that both have a score for, largest gap first.

        Raises InputError if `criterion` is unknown, or is omitted when there are several.
        """
        if criterion is not None and criterion not in self.criteria:
            raise InputError(f"There is no criterion {criterion!r}. Choose from: {', '.join(self.criteria)}.")
        result = self.criteria[criterion] if criterion else _get_single_criterion(self.criteria)
        return Comparison(**vars(contrast_systems(result, first, second)))

    def write_tables(
        self, path: str | os.PathLike[str], *, table: str | None = None, vendor: str | None = None
    ) -> None:
        """Write tables in the format of the suffix of `path`: .md, .tex, .csv, .tsv, .xlsx or .jsonl.

        `vendor` restricts a scorecard's workbook to that system.
        """
        write_file(path, serialize_analysis_tables(self, Path(path), table, vendor))

    def write_report(
        self, path: str | os.PathLike[str], *, title: str = "Ratings", reward_per_rating: float | None = None
    ) -> None:
        """Write the report as one offline HTML file."""
        from adequa.reports.rating.report import render_report

        write_file(path, render_report(self, title=title, reward_per_rating=reward_per_rating).encode())

    def __repr__(self) -> str:
        return render_plain_text(summarize_analysis(self), self.signature, self.warnings)

    def _repr_html_(self) -> str:
        sections = [
            section
            for index, (key, result) in enumerate(list(self.criteria.items())[:_MAX_DISPLAYED_CRITERIA])
            for section in _build_notebook_sections(
                result, format_heading(key) * (len(self.criteria) > 1), self.by, index < _MAX_CHARTED_CRITERIA
            )
        ]
        truncation_note = describe_truncation(_MAX_DISPLAYED_CRITERIA, len(self.criteria), "first criteria")
        return render_notebook_sections(
            [], sections, self.signature, [*self.warnings, *filter(None, [truncation_note])]
        )


@dataclass(frozen=True, repr=False)
class CurveResult(Curves):
    """The error by number of raters: in `points` for a single criterion, and otherwise in `criteria`."""

    @property
    def points(self) -> pl.DataFrame:
        """The points of the curves: n, method, mae and variance."""
        return _get_single_criterion(self.criteria).points

    def write_report(self, path: str | os.PathLike[str], *, title: str = "Ratings") -> None:
        """Write the charts and tables as one offline HTML file."""
        from adequa.reports.rating.report import render_curves

        write_file(path, render_curves(self, title=title).encode())

    def __repr__(self) -> str:
        lines = [
            f"{format_curve_title(key, criterion_curve)}\n{criterion_curve.errors()}"
            for key, criterion_curve in self.criteria.items()
        ]
        return render_plain_text(lines, self.signature, self.warnings)

    def _repr_html_(self) -> str:
        sections = [
            NotebookSection(
                format_curve_title(key, criterion_curve),
                build_curve_table(criterion_curve),
                chart=draw_curve_figures(criterion_curve)[0].svg if index < _MAX_CHARTED_CRITERIA else "",
            )
            for index, (key, criterion_curve) in enumerate(self.criteria.items())
        ]
        return render_notebook_sections([], sections, self.signature, self.warnings)


@dataclass(frozen=True, repr=False)
class OneCriterion(CriterionResult):
    """The result for a single criterion, with the frames `systems`, `items` and `raters` as in `Result`."""

    def __repr__(self) -> str:
        return "\n".join(summarize_criterion(self))

    def _repr_html_(self) -> str:
        return render_notebook_sections(
            [],
            _build_notebook_sections(self, format_heading(self.criterion), None, include_charts=True),
            "",
            [],
        )


@dataclass(frozen=True, repr=False)
class Comparison(Contrast):
    """A segment-level comparison of two systems. The frame `segments` has the largest gap first."""

    def __repr__(self) -> str:
        return describe_contrast(self)

    def _repr_html_(self) -> str:
        sides = [f"{side}_{suffix}" for side in SIDES for suffix in ("score", "text")]
        frame = self.segments.select("segment", "source", *sides)
        segment_table = format_table(
            frame.select(column for column in frame if column.count()), MAX_ROWS, order="widest gaps"
        )
        names = {"first_score": self.first, "second_score": self.second, "first_text": "", "second_text": ""}
        headers = [names.get(name, name.title()) for name in segment_table.columns]
        return render_notebook_sections(
            [describe_contrast(self)], [NotebookSection("", replace(segment_table, columns=headers))], "", []
        )


def wrap_analysis(analysis: Analysis) -> Result:
    criteria: dict[str, CriterionResult] = {
        key: OneCriterion(**{field.name: getattr(result, field.name) for field in fields(result)})
        for key, result in analysis.criteria.items()
    }
    return Result(**vars(replace(analysis, criteria=criteria)))


def _build_notebook_sections(
    result: CriterionResult, title: str, by: str | None, include_charts: bool
) -> list[NotebookSection]:
    main_section = NotebookSection(
        title,
        build_main_table(result, MAX_SYSTEMS, MAX_ROWS),
        summarize_criterion(result),
        _draw_main_chart(result) if include_charts else "",
    )
    charts = {GAPS_TITLE: draw_gaps_chart(result)} if include_charts else {}
    breakdowns = build_breakdown_tables(result, by, _MAX_BREAKDOWN_ROWS).items()
    return [
        main_section,
        *(NotebookSection(name, breakdown, chart=charts.get(name, "")) for name, breakdown in breakdowns),
    ]


def _draw_main_chart(result: CriterionResult) -> str:
    if result.systems.height > 1:
        return draw_systems_chart(result)
    return next((figure.svg for figure in draw_item_figures(result)), "")


def _get_single_criterion(criteria: Mapping[str, T]) -> T:
    """Return the only value of `criteria`. Raises InputError unless there is exactly one."""
    if len(criteria) != 1:
        choices = " or ".join(f".criteria[{name!r}]" for name in criteria)
        raise InputError(
            f"This result has {len(criteria)} criteria, which are never merged. Use {choices}. "
            "An analysis also has .table(name), with the rows of all."
        )
    return next(iter(criteria.values()))
