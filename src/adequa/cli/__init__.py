"""The `adequa` command. Each subcommand imports its dependencies lazily, which keeps `--help` fast."""

import gc
import io
import os
import sys
from typing import Annotated

import typer

from adequa.cli import (
    analysis,
    annotators,
    audit,
    backup,
    chat,
    convert,
    corpus,
    creation,
    engines,
    forecast,
    history,
    management,
    payments,
    projects,
    prolific,
    questionnaire,
    results,
    scoring,
    serving,
    simulation,
    systems,
    tokens,
    translation,
    users,
)
from adequa.cli.encoding import add_encoding_option
from adequa.cli.help import Command, Group
from adequa.errors import AdequaError
from adequa.version import __version__

_COMMAND_GROUPS = (
    analysis.app,
    annotators.app,
    audit.app,
    backup.app,
    chat.app,
    convert.app,
    corpus.app,
    creation.app,
    engines.app,
    forecast.app,
    history.app,
    payments.app,
    projects.app,
    prolific.app,
    questionnaire.app,
    simulation.app,
    results.app,
    scoring.app,
    serving.app,
    management.app,
    systems.app,
    translation.app,
    users.app,
    tokens.app,
)

app = typer.Typer(
    cls=Group,
    help="Find out how good translations are by asking people.",
    epilog="`adequa COMMAND --help` describes a command.",
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
for command_group in _COMMAND_GROUPS:
    for commands in (command_group, *(group.typer_instance for group in command_group.registered_groups)):
        for command in commands.registered_commands if commands else ():
            if not (command.cls and issubclass(command.cls, Command)):
                command.cls = Command
            if command.callback and command_group is not backup.app:  # backups are binary files
                command.callback = add_encoding_option(command.callback)
    app.add_typer(command_group)


def _print_version(is_requested: bool) -> None:
    if is_requested:
        typer.echo(f"adequa {__version__}")
        raise typer.Exit


@app.callback()
def _declare_global_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    pass


def main() -> None:
    # The matrices are too small to benefit from BLAS threads, which busy-wait and waste CPU time.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Escape characters that the terminal cannot encode, as standard error does.
        sys.stdout.reconfigure(errors="backslashreplace")
    # Imports and large tables make many objects and few cycles, so frequent collections would find nothing.
    gc.set_threshold(100_000)
    try:
        app()
    except AdequaError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(1)
    finally:
        # Skip the full garbage collection at exit.
        gc.freeze()
