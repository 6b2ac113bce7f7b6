"""Measures the wall time, CPU time and peak memory of a process tree, using Linux's /proc."""

import os
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

TIMEOUT_SECONDS = 600


class CaseError(Exception):
    """Raised when a case produces no valid measurement."""


@dataclass
class Usage:
    seconds: float = 0
    cpu_seconds: float = 0
    peak_bytes: int = 0
    output_bytes: int = 0

    @property
    def cores(self) -> float:
        return self.cpu_seconds / self.seconds


def select_median_run(runs: Sequence[Usage]) -> Usage:
    return sorted(runs, key=lambda run: run.seconds)[len(runs) // 2]


def _list_process_trees(roots: Sequence[int]) -> list[int]:
    pids = list(roots)
    for pid in pids:
        with suppress(OSError):
            for thread in Path(f"/proc/{pid}/task").iterdir():
                with suppress(OSError):
                    pids += map(int, (thread / "children").read_text().split())
    return pids


def _read_cpu_seconds(roots: Sequence[int]) -> float:
    ticks = 0
    for pid in _list_process_trees(roots):
        with suppress(OSError):
            # User and system time: the process's own, and that of its children that have ended.
            ticks += sum(map(int, Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:15]))
    return ticks / os.sysconf("SC_CLK_TCK")


def _read_memory_bytes(pid: int, field: str) -> int:
    try:
        return 1024 * int(Path(f"/proc/{pid}/status").read_text().split(f"{field}:")[1].split()[0])
    except (OSError, IndexError):
        return 0


@contextmanager
def measure_processes(*roots: int, since_start: bool = False) -> Iterator[Usage]:
    """Yield a Usage that records the process trees under the PIDs `roots` until the block exits.

    With `since_start`, the peak memory includes that of the first root from before the block.
    """
    usage, finished = Usage(), threading.Event()

    def sample_memory() -> None:
        total_bytes = sum(_read_memory_bytes(pid, "VmRSS") for pid in _list_process_trees(roots))
        usage.peak_bytes = max(
            usage.peak_bytes, total_bytes, since_start and _read_memory_bytes(roots[0], "VmHWM")
        )

    def sample_until_finished() -> None:
        # Back off from 20 ms to 200 ms, since the sampler shares the cores with the measured processes.
        while not finished.wait(min(0.02 + (time.perf_counter() - start_time) / 20, 0.2)):
            sample_memory()

    sampler = threading.Thread(target=sample_until_finished, daemon=True)
    cpu_before, start_time = _read_cpu_seconds(roots), time.perf_counter()
    sampler.start()
    try:
        yield usage
    finally:
        usage.seconds = time.perf_counter() - start_time
        finished.set()
        sampler.join()
        usage.cpu_seconds = _read_cpu_seconds(roots) - cpu_before
        sample_memory()


def measure_command(
    command: Sequence[object], stdout_path: Path, environment: Mapping[str, str] | None = None
) -> Usage:
    """Run `command` with its output in `stdout_path` and return its usage. Raise CaseError if it fails."""
    with stdout_path.open("wb") as stdout_file, tempfile.TemporaryFile() as stderr_file:
        start_time = time.perf_counter()
        process = subprocess.Popen(
            list(map(str, command)),
            stdin=subprocess.DEVNULL,
            stdout=stdout_file,
            stderr=stderr_file,
            env=environment,
        )
        kill_timer = threading.Timer(TIMEOUT_SECONDS, process.kill)
        kill_timer.start()
        try:
            # Avoid `ru_maxrss`: a child's value starts at the peak of this large parent process.
            with measure_processes(process.pid, since_start=True) as usage:
                _, status, rusage = os.wait4(process.pid, 0)
                end_time, process.returncode = time.perf_counter(), os.waitstatus_to_exitcode(status)
        finally:
            kill_timer.cancel()
            process.kill()
        if process.returncode:
            stderr_file.seek(0)
            stderr_tail = " ".join(stderr_file.read().decode(errors="replace").split())[-400:]
            raise CaseError(f"exit status {process.returncode}: {stderr_tail}")
    return Usage(
        end_time - start_time, rusage.ru_utime + rusage.ru_stime, usage.peak_bytes, stdout_path.stat().st_size
    )
