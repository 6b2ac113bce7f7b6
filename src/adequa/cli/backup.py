"""Commands that copy the whole database: backup, restore and move."""

from __future__ import annotations

import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from adequa.cli.options import JsonOption
from adequa.cli.output import print_json, print_line, show_warnings
from adequa.cli.study_arguments import open_store
from adequa.errors import StoreError

if TYPE_CHECKING:
    from adequa.studies.backup import BackupSummary
    from adequa.studies.store import Store

app = typer.Typer()

_CORRUPTION_ERROR_NAMES = ("SQLITE_CORRUPT", "SQLITE_NOTADB")
_INTERRUPTED_EXIT_CODE = 130

FileArgument = Annotated[Path, typer.Argument(metavar="FILE", help="The backup.")]


@app.command("backup")
def back_up(
    file: FileArgument,
    replace: Annotated[bool, typer.Option("--replace", help="Overwrite FILE if it exists.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Write the whole database to one file, while servers run."""
    with _handle_interrupts() as ignore_interrupts:
        from adequa.cli.progress import show_progress_bar
        from adequa.studies import backup

        with _open_store() as store:
            contents = backup.create_backup(
                store,
                file.expanduser(),
                replace=replace,
                progress=show_progress_bar,
                before_commit=ignore_interrupts,
            )
        _print_result(contents, file, as_json, f"Wrote {_describe_contents(contents)} to {file}.")


@app.command()
def restore(
    file: FileArgument,
    replace: Annotated[
        bool,
        typer.Option(
            "--replace",
            help="Replace what the database holds, keeping its erasures, withdrawn links and payments.",
        ),
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """Restore the database from a backup, while servers run."""
    with _handle_interrupts() as ignore_interrupts:
        from adequa.cli.progress import show_progress_bar
        from adequa.studies import backup

        with _open_store() as store:
            contents = backup.restore_backup(
                store,
                file.expanduser(),
                replace=replace,
                progress=show_progress_bar,
                before_commit=ignore_interrupts,
            )
        _print_result(
            contents,
            file,
            as_json,
            f"Restored {_describe_contents(contents)}, "
            f"as of {_get_backup_time(contents):%Y-%m-%d %H:%M} UTC.",
            "Later changes are undone, including new passwords. Erasures, withdrawn links and payments "
            f"{'are kept if the replaced database held them' if replace else 'must be repeated too'}.",
            *(
                f'Recruiting on Prolific is paused for {name}. To go on: adequa prolific resume "{name}"'
                for name in contents.paused
            ),
        )


@app.command()
def move(as_json: JsonOption = False) -> None:
    """Move all data from SQLite to PostgreSQL.

    ADEQUA_DATABASE_URL names the new database, which must be empty. Stop the server first.
    """
    with _handle_interrupts() as ignore_interrupts:
        from adequa.cli.progress import show_progress_bar
        from adequa.studies import backup
        from adequa.studies.store import get_home_directory

        with _open_store() as store:
            contents = backup.move_to_postgresql(
                store, progress=show_progress_bar, before_commit=ignore_interrupts
            )
        old_database_path = get_home_directory() / backup.MOVED_FILE
        _print_result(
            contents,
            old_database_path,
            as_json,
            f"Moved {_describe_contents(contents)}. Keep ADEQUA_DATABASE_URL set for servers and commands.",
            f"The old database is now {old_database_path}. "
            "Erasures do not reach it, so delete it when all is well.",
        )


@contextmanager
def _handle_interrupts() -> Iterator[Callable[[], None]]:
    """Make SIGINT and SIGTERM abort the command with a message, leaving no temporary file.

    Yields a function that disables both signals, so that a committed change is always reported.
    """
    previous_handlers = {
        signal_number: signal.signal(signal_number, signal.default_int_handler)
        for signal_number in (signal.SIGINT, signal.SIGTERM)
    }

    def ignore_interrupts() -> None:
        for signal_number in previous_handlers:
            signal.signal(signal_number, signal.SIG_IGN)

    try:
        yield ignore_interrupts
    except KeyboardInterrupt:
        typer.echo("Interrupted. Nothing was changed.", err=True)
        raise typer.Exit(_INTERRUPTED_EXIT_CODE) from None
    finally:
        for signal_number, handler in previous_handlers.items():
            signal.signal(signal_number, handler)


def _open_store() -> Store:
    try:
        return open_store()
    except StoreError as error:
        if (
            getattr(getattr(error.__cause__, "orig", None), "sqlite_errorname", "")
            not in _CORRUPTION_ERROR_NAMES
        ):
            raise
        raise StoreError(
            f"{error}. Stop the server, take adequa.sqlite3 and its -wal and -shm files out of the data "
            "folder, and restore a backup."
        ) from None


def _describe_contents(contents: BackupSummary) -> str:
    from adequa.reports.formatting import format_count

    studies = "1 study" if contents.studies == 1 else f"{contents.studies:,} studies"
    return f"{studies} with {format_count(contents.answers, 'answer')}"


def _get_backup_time(contents: BackupSummary) -> datetime:
    return datetime.fromtimestamp(round(contents.taken_at), UTC)


def _print_result(contents: BackupSummary, file: Path, as_json: bool, *lines: str) -> None:
    if as_json:
        print_json(
            {"file": str(file), **asdict(contents), "taken_at": _get_backup_time(contents).isoformat()}
        )
        return
    for line in lines:
        print_line(line)
    show_warnings(contents.warnings)
