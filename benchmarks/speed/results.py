"""The result rows of benchmark cases, and their formatting as Markdown tables."""

import operator
from collections.abc import Sequence
from dataclasses import dataclass

from benchmarks.speed.meter import Usage

GIB = 1024**3


def format_duration(seconds: float) -> str:
    if seconds < 1:
        return f"{1000 * seconds:.{1 if seconds < 0.01 else 0}f} ms"
    return f"{seconds:.{2 if seconds < 10 else 1}f} s"


def format_memory(byte_count: float) -> str:
    return f"{byte_count / GIB:.2f} GiB" if byte_count >= GIB else f"{byte_count / 1024**2:.0f} MiB"


def format_size(byte_count: float) -> str:
    return (
        f"{byte_count / 1e6:.1f} MB"
        if byte_count >= 1e6
        else f"{byte_count / 1e3:.{1 if byte_count < 1e4 else 0}f} KB"
    )


UNITS = {
    "seconds": format_duration,
    "memory": format_memory,
    "bytes": format_size,
    "rate": "{:,.0f}/s".format,
    "count": "{:.1f}".format,
    "cores": "{:.2f} cores".format,
}


@dataclass(frozen=True)
class Feature:
    HEAD = ("Feature", "Through", "Input", "Wall", "CPU", "Peak memory", "Output", "Also")

    name: str
    interface: str
    input: str
    usage: Usage
    note: str = ""

    def format_cells(self) -> list[str]:
        usage = self.usage
        figures = [
            formatter(value) if value else ""
            for formatter, value in zip(
                (format_duration, format_duration, format_memory, format_size),
                vars(usage).values(),
                strict=True,
            )
        ]
        return [self.name, self.interface, self.input, *figures, self.note]


@dataclass(frozen=True)
class Bound:
    """A lower or upper bound on a measurement or, with `on_ratio`, on its ratio to the baseline."""

    required: float
    goal: float | None = None
    at_least: bool = False
    on_ratio: bool = False


@dataclass(frozen=True)
class Target:
    HEAD = ("Work", "adequa", "Beside it", "Ratio", "Required", "Goal", "Met")

    work: str
    unit: str
    ours: float
    bound: Bound | None = None
    beside: str = ""
    theirs: float | None = None
    # If true, the ratio is `theirs / ours`, as for a speedup over a peer.
    inverse: bool = False

    @property
    def ratio(self) -> float | None:
        if not self.theirs:
            return None
        return self.theirs / self.ours if self.inverse else self.ours / self.theirs

    @property
    def verdict(self) -> str:
        if self.bound is None:
            return ""
        measured_value = self.ratio if self.bound.on_ratio else self.ours
        if measured_value is None:
            return "not measured"
        satisfies = operator.ge if self.bound.at_least else operator.le
        if self.bound.goal and satisfies(measured_value, self.bound.goal):
            return "goal"
        return "yes" if satisfies(measured_value, self.bound.required) else "**no**"

    def format_cells(self) -> list[str]:
        formatter, limits = UNITS[self.unit], ["", ""]
        if bound := self.bound:
            sign, limit = "≥" if bound.at_least else "≤", "{:g}×".format if bound.on_ratio else formatter
            limits = [f"{sign} {limit(value)}" if value else "" for value in (bound.required, bound.goal)]
        baseline_cell = (
            self.beside and f"{self.beside}: {formatter(self.theirs) if self.theirs else 'not run'}"
        )
        ratio = f"{self.ratio:.2f}×" if self.ratio else ""
        return [self.work, formatter(self.ours), baseline_cell, ratio, *limits, self.verdict]


@dataclass(frozen=True)
class Failure:
    HEAD = ("Case that failed", "Cause")

    case: str
    cause: str

    def format_cells(self) -> list[str]:
        return [self.case, " ".join(self.cause.replace("|", "/").split())[:500]]


Row = Target | Feature | Failure


def format_row(cells: Sequence[str]) -> str:
    return f"| {' | '.join(cells)} |"


def format_tables(rows: Sequence[Row]) -> str:
    """Return Markdown tables of the targets, the features (grouped by name) and the failures."""
    sections = []
    for row_type in (Target, Feature, Failure):
        if cells := [row.format_cells() for row in rows if isinstance(row, row_type)]:
            if row_type is Feature:
                names = [row_cells[0] for row_cells in cells]
                cells.sort(key=lambda row_cells: (names.index(row_cells[0]), row_cells[1].lower()))
            sections.append(
                "\n".join(
                    [format_row(row_type.HEAD), "|---" * len(row_type.HEAD) + "|", *map(format_row, cells)]
                )
            )
    return "\n\n".join(sections)
