"""Progress bars for long operations, written to standard error if it is a terminal."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from adequa.progress import use_progress_listener


@contextmanager
def show_progress_bar(description: str, total: int | None = None) -> Iterator[Callable[[int], None]]:
    """Show a progress bar, and yield a function that advances it."""
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn

    console = Console(stderr=True)
    columns = (description, BarColumn(), MofNCompleteColumn(), TimeElapsedColumn())
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as progress:
        task = progress.add_task(description, total=total)
        yield lambda count: progress.advance(task, count)


@contextmanager
def show_stages(initial_stage: str) -> Iterator[None]:
    """Display the stages that the enclosed block passes to `report_progress`, starting at `initial_stage`.

    The block must not print anything else.
    """
    if not sys.stderr.isatty():
        yield
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    columns = (TextColumn("{task.description}", markup=False), BarColumn(), TimeElapsedColumn())
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as progress:
        progress.add_task(initial_stage, total=None)
        [task] = progress.tasks

        def update_stage(stage_name: str, fraction_done: float | None) -> None:
            is_new_stage = stage_name != task.description
            # `Progress.update` cannot reset `total` to None.
            task.total, task.completed = None if fraction_done is None else 1, fraction_done or 0
            progress.update(task.id, description=stage_name, refresh=is_new_stage)
            task.finished_time = None

        with use_progress_listener(update_stage):
            yield
