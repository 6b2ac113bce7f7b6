"""The registry that maps each study kind to its `KindPages` implementation."""

from collections.abc import Mapping
from typing import Any

from adequa.studies.kinds.registry import validate_kind_name
from adequa.web.requester.kinds.base import KindPages
from adequa.web.requester.kinds.chat import ChatPages
from adequa.web.requester.kinds.questionnaire import QuestionnairePages
from adequa.web.requester.kinds.rating import RatingPages
from adequa.web.requester.kinds.translation import TranslationPages

KIND_PAGES: Mapping[str, KindPages[Any]] = {
    "chat": ChatPages(),
    "questionnaire": QuestionnairePages(),
    "rating": RatingPages(),
    "translation": TranslationPages(),
}


def get_kind_pages(kind_name: str) -> KindPages[Any]:
    """Return the pages of the kind `kind_name`. Raises InputError if there is no such kind."""
    validate_kind_name(kind_name)
    return KIND_PAGES[kind_name]
