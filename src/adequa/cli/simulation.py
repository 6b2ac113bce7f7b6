"""The command that simulates a study."""

import shlex
from dataclasses import asdict
from typing import Annotated

import typer

from adequa.cli.options import JsonOption
from adequa.cli.output import print_json, print_line
from adequa.cli.study_arguments import (
    NameArgument,
    OwnerOption,
    open_study,
    print_study_link,
)
from adequa.errors import InputError

app = typer.Typer()


@app.command()
def simulate(
    name: NameArgument,
    raters: Annotated[
        int, typer.Option(min=1, max=5000, metavar="N", help="How many simulated raters.")
    ] = 20,
    url: Annotated[
        str | None,
        typer.Option("--url", "--server", help="A running server to use. By default one is started."),
    ] = None,
    seed: Annotated[
        int, typer.Option(metavar="N", help="The random seed for item quality and rater behaviour.")
    ] = 0,
    clear: Annotated[
        bool, typer.Option("--clear", help="Delete the simulated answers, to admit real participants.")
    ] = False,
    owner: OwnerOption = None,
    as_json: JsonOption = False,
) -> None:
    """Run a study with simulated raters. They use the real HTTP API."""
    from contextlib import nullcontext

    from adequa import simulation
    from adequa.cli.progress import show_progress_bar
    from adequa.studies import management, public_url
    from adequa.web import server

    if clear and url:
        raise InputError("--clear needs no server. Leave out --url.")
    with open_study(name, owner) as (store, study):
        if clear:
            management.clear_simulation(store, study)
            if as_json:
                print_json({"study": study.name})
                return
            base_url = public_url.load_base_url(store)
            print_line(f"{study.name} is ready for real {study.spec.PARTICIPANTS_LABEL}.")
            print_study_link(
                f"{base_url}/s/{study.link}" if study.spec.open_link else None,
                base_url,
                study.spec.PARTICIPANTS_LABEL,
            )
            return
        server_context = (
            nullcontext(public_url.validate_base_url(url)) if url else server.run_temporary_server(store)
        )
        with server_context as server_url, show_progress_bar("Simulated answers") as advance:
            result = simulation.run_simulation(
                store, study, server_url, raters, seed=seed, on_progress=advance
            )
    if as_json:
        print_json({"study": study.name, "simulated": True, **asdict(result)})
        return
    quoted_name, participants = shlex.quote(study.name), study.spec.PARTICIPANTS_LABEL
    print_line(
        f"{raters:,} simulated {participants} gave {result.answers:,} answers. "
        f"See `adequa report {quoted_name}`."
    )
    print_line(
        f"The study is marked simulated, and takes no real {participants} "
        f"until `adequa simulate {quoted_name} --clear`."
    )
