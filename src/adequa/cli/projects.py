"""Commands for projects and their members."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Annotated

import typer

from adequa.cli.options import JsonOption
from adequa.cli.output import print_json, print_line
from adequa.cli.study_arguments import OwnerOption, open_store, open_study, warn_if_local
from adequa.studies.actor import COMMAND_LINE, acting_as
from adequa.studies.roles import parse_role

if TYPE_CHECKING:
    from adequa.studies.projects.project import Project
    from adequa.studies.store import Store

app = typer.Typer()
projects = typer.Typer(help="Group studies in a project, and share it with colleagues.", no_args_is_help=True)
app.add_typer(projects, name="project")

ProjectArgument = Annotated[str, typer.Argument(metavar="PROJECT", help="The project's name.")]
MemberArgument = Annotated[str, typer.Argument(metavar="REQUESTER", help="The name that they sign in with.")]
StudyArgument = Annotated[str, typer.Argument(metavar="STUDY", help="The study's name.")]
RoleOption = Annotated[str, typer.Option("--role", metavar="ROLE", help="owner, editor or viewer.")]


@contextmanager
def _open_project(reference: str) -> Iterator[tuple[Store, Project]]:
    from adequa.studies.projects.project import find_project

    with open_store() as store, acting_as(COMMAND_LINE):
        yield store, find_project(store, reference, None)


def _print_project(store: Store, project: Project, as_json: bool) -> None:
    from adequa.application.projects import summarize_project
    from adequa.studies import public_url

    summary = summarize_project(store, project, public_url.load_base_url(store))
    if as_json:
        print_json(asdict(summary))
        return
    print_line(summary.project, "bold")
    print_line("Members: " + ", ".join(f"{member.name} ({member.role})" for member in summary.members))
    for each in summary.invitations:
        expiry_date = f"{datetime.fromtimestamp(each.expires_at, UTC):%Y-%m-%d}"
        print_line(f"Invitation {each.id}: {each.role}, until {expiry_date}. {each.note}".rstrip())
    for study in summary.studies:
        print_line(f"  {study.study} ({study.state}): {study.answers:,} answers, {study.raters:,} people")
    if not summary.studies:
        print_line("It has no study yet. Add one with `adequa new --project` or `adequa project move`.")


@projects.command("new")
def create_project(
    name: ProjectArgument,
    owner: Annotated[
        str | None, typer.Option(metavar="REQUESTER", help="Its owner. By default, the first requester.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Create a project."""
    from adequa.studies import accounts
    from adequa.studies.projects import project

    with open_store() as store, acting_as(COMMAND_LINE):
        created = project.create_project(store, accounts.get_or_create_requester(store, owner), name)
        _print_project(store, created, as_json)


@projects.command("list")
def list_projects(as_json: JsonOption = False) -> None:
    """List the projects."""
    from adequa.studies.projects import project

    with open_store() as store:
        all_projects = project.list_projects(store, None)
    if as_json:
        print_json(
            {"projects": [{"project": each.name, "reference": each.reference} for each in all_projects]}
        )
        return
    names = [each.name for each in all_projects]
    labels = [each.reference if names.count(each.name) > 1 else each.name for each in all_projects]
    print_line(", ".join(labels) or "There is no project yet. Make one with `adequa project new`.")


@projects.command("show")
def show_project(name: ProjectArgument, as_json: JsonOption = False) -> None:
    """Show a project's members, open invitations and studies."""
    with _open_project(name) as (store, project):
        _print_project(store, project, as_json)


@projects.command("invite")
def invite_colleague(
    name: ProjectArgument,
    role: RoleOption = "viewer",
    note: Annotated[str, typer.Option(help="Who the link is for.")] = "",
    days: Annotated[int | None, typer.Option(help="Days until the link expires. By default, 7.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Print a link with which one colleague joins the project."""
    from adequa.application import projects as operations
    from adequa.studies import public_url
    from adequa.studies.projects.invitations import DEFAULT_LIFETIME_DAYS

    with _open_project(name) as (store, project):
        url, days = public_url.load_base_url(store), DEFAULT_LIFETIME_DAYS if days is None else days
        result = operations.invite_colleague(store, project, parse_role(role), url, note=note, days=days)
    if as_json:
        print_json(asdict(result))
        return
    print_line(f"Invitation {result.id}, to join {project.name} as {result.role} (works once): {result.link}")
    warn_if_local(url)


@projects.command("revoke")
def revoke_invitation(
    name: ProjectArgument,
    invitation: Annotated[str, typer.Argument(help="Its number, which `adequa project show` prints.")],
) -> None:
    """Revoke an invitation."""
    from adequa.studies.projects import invitations

    with _open_project(name) as (store, project):
        invitations.revoke_invitation(store, project, invitation)
    print_line(f"Revoked invitation {invitation}.")


@projects.command("add")
def add_member(name: ProjectArgument, member: MemberArgument, role: RoleOption = "viewer") -> None:
    """Add an existing requester to the project."""
    from adequa.studies import accounts
    from adequa.studies.projects import membership

    with _open_project(name) as (store, project):
        membership.add_member(
            store, project, accounts.get_or_create_requester(store, member), parse_role(role)
        )
        _print_project(store, project, as_json=False)


@projects.command("role")
def set_role(
    name: ProjectArgument,
    member: MemberArgument,
    role: Annotated[str, typer.Argument(help="owner, editor or viewer.")],
) -> None:
    """Change a member's role."""
    from adequa.studies.projects import membership

    with _open_project(name) as (store, project):
        membership.set_member_role(store, project, member, parse_role(role))
        _print_project(store, project, as_json=False)


@projects.command("remove")
def remove_member(name: ProjectArgument, member: MemberArgument) -> None:
    """Remove a member. The studies that they created stay in the project."""
    from adequa.studies.projects import membership

    with _open_project(name) as (store, project):
        membership.set_member_role(store, project, member, None)
        _print_project(store, project, as_json=False)


@projects.command("move")
def move_study(name: ProjectArgument, study_name: StudyArgument, owner: OwnerOption = None) -> None:
    """Move a study into the project. Its links keep working."""
    from adequa.studies.projects import transfer
    from adequa.studies.projects.project import find_project

    with open_study(study_name, owner) as (store, study):
        transfer.move_study(store, study, project := find_project(store, name, None))
    print_line(f"{study.name} is in {project.name}.")


@projects.command("detach")
def detach_study(study_name: StudyArgument, owner: OwnerOption = None) -> None:
    """Move a study out of its project, to one of the project's owners."""
    from adequa.studies.projects import transfer

    with open_study(study_name, owner) as (store, study):
        transfer.move_study(store, study, None)
    print_line(f"{study.name} is in no project.")


@projects.command("rename")
def rename_project(
    name: ProjectArgument, new_name: Annotated[str, typer.Argument(help="The new name.")]
) -> None:
    """Rename a project. Its addresses keep working."""
    from adequa.studies.projects.project import rename_project

    with _open_project(name) as (store, project):
        print_line(f"{project.name} is now {rename_project(store, project, new_name, None).name}.")


@projects.command("delete")
def delete_project(name: ProjectArgument) -> None:
    """Delete a project that has no study."""
    from adequa.studies.projects.project import delete_project

    with _open_project(name) as (store, project):
        delete_project(store, project)
    print_line(f"Deleted {project.name}.")
