"""The interface between the requester's pages and a kind of study.

A kind's fields of the creation form are the template `kinds/KIND_form.html`. It receives the macros of
`forms.html` as `forms`, the prefilled `values`, the `KindPages` instance as `kind`, and `adding` (true when
only items are being added, so that only the files are requested). A field named after a setting of the kind's
spec becomes that setting, a file field named in the kind's `file_keys` becomes an input file, and `items` is
the table. `kinds/parts.html` has macros for the usual file fields, and `adequa.web.requester.paging` with
`paging.html` paginates a long list.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar, Generic, TypeVar

from fastapi import APIRouter, Request
from starlette.datastructures import FormData

from adequa.studies.store import Store
from adequa.studies.study import Study

PreparedT = TypeVar("PreparedT")


class KindPages(ABC, Generic[PreparedT]):
    """The abstract base class for a study kind's labels, creation form parsing and dashboard results."""

    TITLE: ClassVar[str]
    # One sentence that helps a new user to choose this kind.
    SUMMARY: ClassVar[str]
    # Plural nouns for the answers and the participants, such as "ratings" and "raters".
    ANSWERS_LABEL: ClassVar[str] = "answers"
    PARTICIPANTS_LABEL: ClassVar[str] = "participants"
    # Plural nouns for what a task consists of, and for what the requester can add.
    ITEMS_LABEL: ClassVar[str] = "items"
    ADDABLE_ITEMS_LABEL: ClassVar[str] = "items"
    # One sentence each: what the exports contain, and what a shared report shows.
    EXPORT_DESCRIPTION: ClassVar[str]
    SHARED_REPORT_DESCRIPTION: ClassVar[str]
    # Whether the answers themselves are personal data, so that only owners can export them.
    HAS_PERSONAL_ANSWERS: ClassVar[bool] = False
    # The common form fields that do not apply to this kind.
    UNUSED_FIELDS: ClassVar[tuple[str, ...]] = ()
    # The path of a downloadable results workbook, relative to the study's URL.
    RESULTS_FILE: ClassVar[str | None] = None
    # The kind's additional routes.
    router: ClassVar[APIRouter | None] = None

    def parse_settings(self, form: FormData) -> dict[str, Any]:
        """Return the settings in `form` that need kind-specific parsing. Entries whose value is None are
        ignored.

        Fields that are named after a setting are parsed by the caller.
        """
        return {}

    @abstractmethod
    def prepare_results(self, store: Store, study: Study) -> PreparedT:
        """Compute the input of `render_results`.

        This runs in the background, and the result is cached until the study changes. It must be picklable.
        """

    @abstractmethod
    def summarize_results(self, prepared: PreparedT) -> str:
        """Return the main finding of a study that has answers, as one sentence for its project's page."""

    @abstractmethod
    def render_results(self, request: Request, study: Study, prepared: PreparedT) -> str:
        """Return the dashboard's results as one or more `<section class="card">` elements."""

    def get_participant_quality(self, prepared: PreparedT) -> Mapping[str, list[str]]:
        """Return short phrases about the quality of each participant's work, keyed by label."""
        return {}

    def get_participant_flags(self, prepared: PreparedT) -> Mapping[str, str]:
        """Return warnings about participants' work, keyed by label (such as "p3")."""
        return {}
