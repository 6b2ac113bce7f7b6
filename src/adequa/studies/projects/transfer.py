"""Moving a study into, between and out of projects."""

from adequa.errors import ConflictError
from adequa.studies.accounts import Requester
from adequa.studies.kinds.chat.results import load_rating_studies
from adequa.studies.lifecycle import is_name_in_use
from adequa.studies.projects.membership import load_members
from adequa.studies.projects.project import Project, check_project_exists, record_project_event
from adequa.studies.roles import Role, require_owner
from adequa.studies.store import Store, Transaction
from adequa.studies.study import Study, record_event, reload_study, update_study


def move_study(
    store: Store, study: Study, project: Project | None, requester: Requester | None = None
) -> Study:
    """Move `study`, with any studies of its sampled chat messages, to `project`, and return it.

    If `project` is None, the study leaves its project and belongs to `requester` alone. By default that is an
    owner of the project, preferably its creator. Raises ConflictError if its name is in use there.
    """
    require_owner(study.role, "move a study")

    def move_with_samples(tx: Transaction) -> Study:
        current_study = reload_study(tx.connection, study)
        if current_study.project_id == (project.id if project else None):
            return current_study
        # A sample that has been moved elsewhere may belong to other people by now.
        samples = [
            sample
            for sample in load_rating_studies(tx.connection, study)
            if sample.project_id == current_study.project_id
            and (sample.project_id or sample.owner_id == current_study.owner_id)
        ]
        for each in (current_study, *samples):
            if each.project_id:
                record_project_event(tx, each.project_id, f"Moved {each.name} out of the project")
            if project:
                _move_into_project(tx, each, project)
            else:
                _make_private(tx, each, requester or _select_owner(tx, current_study))
        return reload_study(tx.connection, study)

    return store.write(move_with_samples)


def _move_into_project(tx: Transaction, study: Study, project: Project) -> None:
    check_project_exists(tx, project.id)
    if is_name_in_use(tx.connection, study.name, None, project.id):
        raise ConflictError(f"{project.name} has a study named {study.name!r} already.")
    update_study(tx, study.id, project_id=project.id)
    record_event(tx, study.id, f"Moved to the project {project.name}")


def _make_private(tx: Transaction, study: Study, owner: Requester) -> None:
    if owner.id != study.owner_id and is_name_in_use(tx.connection, study.name, owner.id, None):
        raise ConflictError(f"{owner.name} has another study named {study.name!r}.")
    update_study(tx, study.id, project_id=None, owner_id=owner.id)
    record_event(tx, study.id, f"Moved out of its project, to {owner.name}")


def _select_owner(tx: Transaction, study: Study) -> Requester:
    project_members = load_members(tx.connection, study.project_id) if study.project_id else []
    owners = [
        each.requester for each in project_members if each.role is Role.OWNER and not each.requester.is_guest
    ]
    if not owners:
        raise ConflictError(
            "The project has no owner who may keep a study. Add one with `adequa project add`."
        )
    return max(owners, key=lambda owner: owner.id == study.owner_id)
