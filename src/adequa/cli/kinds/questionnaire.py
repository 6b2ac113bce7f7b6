"""Terminal output of a questionnaire study's results."""

from adequa.cli.questionnaire import show_profile
from adequa.reports.questionnaire.reporter import QuestionnaireResults


def print_results(results: QuestionnaireResults) -> None:
    show_profile(results.profile)
