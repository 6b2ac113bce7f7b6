"""HTML and text representations of results for notebooks and the Python prompt."""

from base64 import b64encode
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import polars as pl

from adequa.library.messages import render_for_library
from adequa.reports.tables import Table, format_table

MAX_ROWS = 10


@dataclass(frozen=True)
class NotebookSection:
    """A table with its summary sentences and an optional SVG chart."""

    title: str
    table: Table
    sentences: Sequence[str] = ()
    chart: str = ""

    @property
    def picture(self) -> str:
        # Notebooks strip inline SVG from untrusted outputs, but keep images.
        return f"data:image/svg+xml;base64,{b64encode(self.chart.encode()).decode()}"


def render_notebook_sections(
    sentences: Sequence[str], parts: Sequence[NotebookSection], signature: str, warnings: Sequence[str]
) -> str:
    """Render `parts` as HTML without a style sheet, which would affect the rest of the notebook."""
    from adequa.reports.page import render_page

    return render_page(
        "notebook.html",
        sentences=sentences,
        parts=parts,
        signature=signature,
        warnings=[render_for_library(warning) for warning in warnings],
    )


def render_notebook_frames(
    sentences: Sequence[str],
    frames: Mapping[str, pl.DataFrame],
    signature: str,
    *,
    warnings: Sequence[str] = (),
) -> str:
    """Render the first rows of each non-empty frame as HTML, titled with its attribute name."""
    sections = [
        NotebookSection(
            name, format_table(frame.with_columns(pl.col(pl.List(pl.String)).list.join(", ")), MAX_ROWS)
        )
        for name, frame in frames.items()
        if frame.height
    ]
    return render_notebook_sections(sentences, sections, signature, warnings)


def render_plain_text(lines: Sequence[str], signature: str, warnings: Sequence[str]) -> str:
    return "\n".join(
        [*lines, *(f"Warning: {render_for_library(warning)}" for warning in warnings), signature]
    )
