"""Creating a study and adding items to it."""

from dataclasses import KW_ONLY, InitVar, asdict, dataclass, replace

from typing_extensions import override

from adequa.application.links import build_open_link
from adequa.application.results import StudyResult
from adequa.studies import management
from adequa.studies.definition import Definition
from adequa.studies.input_files import InputFiles
from adequa.studies.projects.project import Project
from adequa.studies.roles import Role
from adequa.studies.spending import authorize_settings
from adequa.studies.store import Store
from adequa.studies.study import AddItemsResult, Study


@dataclass(frozen=True)
class _LinkedStudyResult(StudyResult):
    # None if the study is by invitation only.
    link: str | None


@dataclass(frozen=True)
class _SummarizedCounts(AddItemsResult):
    """Counts of added items. `str` returns a kind-specific summary, which may count triads or trials."""

    _: KW_ONLY
    # Not a field, since `asdict` publishes every field as a JSON key.
    summary: InitVar[str]

    def __post_init__(self, summary: str) -> None:
        vars(self)["summary"] = summary

    @override
    def __str__(self) -> str:
        return str(vars(self)["summary"])


@dataclass(frozen=True)
class CreateResult(_SummarizedCounts, _LinkedStudyResult):
    """A new study's name, link, item counts and warnings. `str` gives the counts as sentences."""


@dataclass(frozen=True)
class AddResult(_SummarizedCounts, StudyResult):
    """A study's name, with the counts and warnings of added items. `str` gives the counts as sentences."""


def create_study(
    store: Store,
    owner_id: int,
    name: str,
    definition: Definition,
    base_url: str,
    project: Project | None = None,
) -> tuple[Study, CreateResult]:
    """Store a new study, and return it with the result.

    Raises ConflictError if `name` is in use, and ForbiddenError if an editor of `project` would spend money.
    """
    role = project.role if project else Role.OWNER
    authorize_settings(role, definition.spec)
    study, added = management.create_study(store, owner_id, name, definition, project.id if project else None)
    study = replace(study, role=role)
    return study, build_create_result(study, replace(added, warnings=definition.warnings), base_url)


def build_create_result(study: Study, added: AddItemsResult, base_url: str) -> CreateResult:
    link = build_open_link(base_url, study)
    return CreateResult(study=study.name, link=link, summary=str(added), **asdict(added))


def add_items(store: Store, study: Study, input_files: InputFiles) -> AddResult:
    """Add the items of `input_files` that the study lacks, and its metric scores."""
    added = management.add_study_items(store, study, input_files)
    return AddResult(study=study.name, summary=str(added), **asdict(added))
