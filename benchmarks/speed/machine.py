"""Describes the hardware and software versions of a benchmark run."""

import os
import platform
import re
import shutil
import sqlite3
import subprocess
from importlib.metadata import version
from pathlib import Path

from benchmarks.speed.installation import execute_admin_sql, is_postgresql
from benchmarks.speed.peers.environments import describe_version
from benchmarks.speed.results import GIB


def _capture_output(*command: object) -> str:
    if not shutil.which(command[0]):
        return ""
    return subprocess.run(command, capture_output=True, text=True, cwd=Path(__file__).parent).stdout.strip()


def describe_hardware() -> str:
    model = re.search(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text())
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / GIB
    processor = model[1] if model else platform.machine()
    return f"{len(os.sched_getaffinity(0))} cores of {processor}, {memory:.0f} GiB, {platform.system()}"


def list_versions(peers: dict[str, Path]) -> list[str]:
    if is_postgresql():
        database = "PostgreSQL " + execute_admin_sql("SHOW server_version").fetchone()[0].split()[0]
    else:
        database = f"SQLite {sqlite3.sqlite_version}"
    entries = [
        f"adequa {version('adequa')} {_capture_output('git', 'describe', '--always', '--dirty')}".strip(),
        f"Python {platform.python_version()}",
        database,
        f"Polars {version('polars')}",
        f"NumPy {version('numpy')}",
        " ".join(_capture_output("chromium", "--version").split()[:2]),
        *(describe_version(peer, python) for peer, python in peers.items()),
    ]
    return list(filter(None, entries))
