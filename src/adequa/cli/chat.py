"""Commands specific to chat studies."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from adequa.cli.options import JsonOption, is_html_path
from adequa.cli.output import print_json, print_line
from adequa.cli.study_arguments import NameArgument, OwnerOption, open_study, warn_if_local
from adequa.errors import InputError

if TYPE_CHECKING:
    from adequa.studies.store import Store
    from adequa.studies.study import Study

app = typer.Typer()
chat = typer.Typer(
    help="Invite teams to a chat, read transcripts, and have messages rated.", no_args_is_help=True
)
app.add_typer(chat, name="chat")


@contextmanager
def _open_chat_study(name: str, owner: str | None) -> Iterator[tuple[Store, Study]]:
    from adequa.studies.kinds.chat.spec import get_chat_spec

    with open_study(name, owner) as (store, study):
        get_chat_spec(study)
        yield store, study


@chat.command()
def invite(
    name: NameArgument,
    teams: Annotated[int, typer.Option(metavar="N", help="How many teams.")] = 1,
    owner: OwnerOption = None,
    as_json: JsonOption = False,
) -> None:
    """Create two personal links for each team. Their holders are paired only with each other."""
    from adequa.studies import public_url
    from adequa.studies.kinds.chat import lobby
    from adequa.text.languages import get_language_name

    with _open_chat_study(name, owner) as (store, study):
        url = public_url.load_base_url(store)
        links = [
            {"team": str(team), "rater": rater, "language": language, "link": f"{url}/s/{token}"}
            for team, rater, language, token in lobby.invite_teams(store, study, teams)
        ]
    if as_json:
        print_json({"invitations": links})
        return
    for link in links:
        print_line(
            f"Team {link['team']}  {link['rater']}  {get_language_name(link['language'])}  {link['link']}"
        )
    warn_if_local(url)


@chat.command()
def sample(
    name: NameArgument,
    per_trial: Annotated[
        int, typer.Option(min=1, max=200, metavar="N", help="Messages drawn from each trial.")
    ] = 2,
    owner: OwnerOption = None,
    as_json: JsonOption = False,
) -> None:
    """Sample the messages into an adequacy and fluency study for each direction."""
    from adequa.studies import public_url
    from adequa.studies.kinds.chat import sampling

    with _open_chat_study(name, owner) as (store, study):
        url, updated_studies = (
            public_url.load_base_url(store),
            sampling.sample_messages(store, study, per_trial),
        )
    if as_json:
        print_json(
            {
                "studies": [
                    {"study": rating_study.name, "link": f"{url}/s/{rating_study.link}", **asdict(added)}
                    for rating_study, added in updated_studies
                ]
            }
        )
        return
    for rating_study, added in updated_studies:
        print_line(f"{rating_study.name}: {added}")
        print_line(f"Link for raters: {url}/s/{rating_study.link}", "bold")
    print_line(
        f"Raters need both languages. `adequa report {name}` then shows their ratings beside user choice."
    )
    warn_if_local(url)


@chat.command()
def transcripts(
    name: NameArgument,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE.html", help="The page to write.")],
    team: Annotated[str | None, typer.Option(metavar="N", help="Only this team.")] = None,
    owner: OwnerOption = None,
) -> None:
    """Write the chat messages, with every translation, as one HTML page."""
    from adequa.formats.tables.writer import write_file
    from adequa.reports.chat.transcripts import render_transcripts

    if not is_html_path(output):
        raise InputError(f"End the name {output} with .html. For a table, use `adequa export`.")
    with _open_chat_study(name, owner) as (store, study):
        write_file(output, render_transcripts(store, study, team).encode())
    print_line(f"Wrote {output}.")
