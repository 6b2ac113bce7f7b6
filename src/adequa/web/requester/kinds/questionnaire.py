"""Creation form parsing and dashboard results for questionnaire studies."""

from typing import Any, final

from fastapi import Request
from starlette.datastructures import FormData
from typing_extensions import override

from adequa.errors import InputError
from adequa.reports.questionnaire import report
from adequa.reports.questionnaire.reporter import compute_questionnaire_results
from adequa.studies.kinds.questionnaire.spec import DEFAULT_INDICATORS
from adequa.studies.store import Store
from adequa.studies.study import Study
from adequa.web.dependencies import get_form_text
from adequa.web.pages import render_template
from adequa.web.requester.kinds.base import KindPages


@final
class QuestionnairePages(KindPages[dict[str, Any]]):
    TITLE = "Questionnaire"
    SUMMARY = (
        "Readers grade whole texts on twelve indicators, "
        "and you learn each system's strengths and weaknesses."
    )
    ANSWERS_LABEL, PARTICIPANTS_LABEL = "responses", "readers"
    ITEMS_LABEL = ADDABLE_ITEMS_LABEL = "texts"
    EXPORT_DESCRIPTION = "The exports hold every response, with codes and survey answers."
    SHARED_REPORT_DESCRIPTION = "It shows system names and grades, and no personal data."
    # Used by the creation form's template.
    INDICATORS = "\n".join(f"{indicator.category} | {indicator.name}" for indicator in DEFAULT_INDICATORS)

    @override
    def parse_settings(self, form: FormData) -> dict[str, Any]:
        """Return the `indicators` setting from the lines "category | name | question" in `form`.

        Raises InputError if a line has no name.
        """
        lines = [
            line.split("|", 2) for line in get_form_text(form, "indicator_lines").splitlines() if line.strip()
        ]
        if unnamed := [parts[0].strip() for parts in lines if len(parts) == 1]:
            raise InputError(
                f"`indicators` needs category | name on each line, but one line is {unnamed[0][:80]!r}."
            )
        fields = ("category", "name", "question")
        indicators = [dict(zip(fields, map(str.strip, parts), strict=False)) for parts in lines]
        return {"indicators": indicators} if indicators else {}

    @override
    def prepare_results(self, store: Store, study: Study) -> dict[str, Any]:
        profile = compute_questionnaire_results(store, study).profile
        return {
            "findings": report.summarize_profile(profile),
            "warnings": profile.warnings,
            "chart": report.draw_profile_figure(profile),
            "system_descriptions": report.describe_systems(profile),
            "tables": report.build_result_tables(profile),
        }

    @override
    def summarize_results(self, prepared: dict[str, Any]) -> str:
        return str(prepared["findings"][0])

    @override
    def render_results(self, request: Request, study: Study, prepared: dict[str, Any]) -> str:
        return render_template(request, "kinds/questionnaire.html", **prepared)
