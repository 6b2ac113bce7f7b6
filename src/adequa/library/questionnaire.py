"""The public function that analyses a questionnaire."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace

from adequa.formats.questionnaire import read_grades
from adequa.formats.tables.reader import TableSource
from adequa.formats.tables.source import apply_encoding_argument
from adequa.formats.tables.writer import write_file
from adequa.library.notebook import NotebookSection, render_notebook_sections, render_plain_text
from adequa.reports.questionnaire import report
from adequa.stats.questionnaire import Profile, compute_profile


@dataclass(frozen=True, repr=False)
class QuestionnaireResult(Profile):
    """The result of `questionnaire`: the frames `systems` (best first), `categories` and `indicators`."""

    def to_json(self) -> str:
        """Return the JSON that `adequa questionnaire --json` prints."""
        return report.to_json(self)

    def write_report(self, path: str | os.PathLike[str], *, title: str = "Questionnaire") -> None:
        """Write the report as one offline HTML file."""
        write_file(path, report.render_questionnaire(self, title=title).encode())

    def __repr__(self) -> str:
        return render_plain_text(report.summarize_profile(self), self.signature, report.list_warnings(self))

    def _repr_html_(self) -> str:
        distances, _, scores = (
            NotebookSection(*each) for each in report.build_captioned_tables(self).items()
        )
        figure = report.draw_profile_figure(self)
        sections = [distances, replace(scores, chart=figure.svg)] if figure else []
        return render_notebook_sections(
            report.summarize_profile(self), sections, self.signature, report.list_warnings(self)
        )


@apply_encoding_argument
def questionnaire(
    answers: TableSource,
    *,
    columns: Mapping[str, str] | None = None,
    best: int | None = None,
    lower_is_better: bool | None = None,
    encoding: str | None = None,
) -> QuestionnaireResult:
    """Rank systems by their distance from the ideal, from counts, responses or a table of mean scores.

    `best` is the best answer, 1 or 5; `lower_is_better` is the equivalent boolean. One of them is required
    unless the table calls its answers levels, of which 1 is the best. `columns` maps adequa's column names to
    the table's.

    Returns a QuestionnaireResult. Raises InputError for invalid input.
    """
    return QuestionnaireResult(**vars(compute_profile(read_grades(answers, columns, best, lower_is_better))))
