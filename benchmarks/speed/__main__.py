"""Time every feature through every interface, beside the peers. docs/speed.md has the method.

Each row goes to standard error as soon as it is known, and the Markdown tables to standard output at the end.
To update the published tables, redirect standard output to benchmarks/speed/results-sqlite.md.
"""

import argparse
import json
import os
import re
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from dataclasses import asdict, replace
from importlib import import_module
from pathlib import Path
from typing import Any

from benchmarks.speed import machine
from benchmarks.speed.bench import CASES, Bench
from benchmarks.speed.peers import environments
from benchmarks.speed.results import Failure, Row, Target, format_duration, format_row, format_tables

_MODULES = ("raters", "files", "scoring", "chat", "dashboards", "requesters", "pages")


def _parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks.speed", description=__doc__)
    add_argument = parser.add_argument
    add_argument("--only", metavar="PATTERN", type=re.compile, default="", help="the cases whose names match")
    add_argument("--list", action="store_true", help="name the cases, and run none")
    add_argument("--small", action="store_true", help="a smoke run: no large input, and no verdict")
    add_argument("--seed", type=int, default=0, help="decides every input")
    add_argument("--json", metavar="FILE", type=Path, help="also write the figures there")
    for peer in environments.NAMES:
        help_text = f"its virtual environment (or {environments.get_variable_name(peer)})"
        add_argument(f"--{peer}", dest=peer, metavar="FOLDER", type=Path, help=help_text)
    add_argument(
        "--install-peers",
        metavar="PYTHON",
        help="install the peers with this Python, 3.12 or later, and stop",
    )
    return parser.parse_args()


def _select_cases(options: argparse.Namespace) -> list[str]:
    """Return the names of the selected cases, targets first so that an interrupted run includes them."""
    for module in _MODULES:
        import_module(f"benchmarks.speed.cases.{module}")
    names = [
        name for name in CASES if options.only.search(name) and not (options.small and name.endswith("large"))
    ]
    return sorted(names, key=lambda name: not name.startswith("target"))


def _run_case(bench: Bench, name: str) -> Iterator[Row]:
    try:
        for row in CASES[name](bench):
            yield replace(row, bound=None) if bench.is_smoke and isinstance(row, Target) else row
    except Exception as error:
        yield Failure(name, f"{type(error).__name__}: {error}")


def _serialize_row(row: Row) -> dict[str, Any]:
    verdict_fields = {"ratio": row.ratio, "met": row.verdict} if isinstance(row, Target) else {}
    return {"row": type(row).__name__.lower()} | asdict(row) | verdict_fields


def main() -> int:
    options = _parse_options()
    if options.install_peers:
        environments.install_peers(options.install_peers)
        return 0
    names = _select_cases(options)
    if options.list or not names:
        print("\n".join(names) or "No case matches; --list names them.")
        return int(not names)
    pythons = {peer: environments.find_python(peer, getattr(options, peer)) for peer in environments.NAMES}
    peers = {peer: python for peer, python in pythons.items() if python}
    if missing := [str(python) for python in peers.values() if not python.exists()]:
        sys.exit(f"There is no {missing[0]}. Name a peer's virtual environment, or use --install-peers.")
    metadata = {
        "hardware": machine.describe_hardware(),
        "versions": machine.list_versions(peers),
        "seed": options.seed,
    }
    rows, start_time, load_before = [], time.monotonic(), os.getloadavg()[0]
    with tempfile.TemporaryDirectory(prefix="adequa-speed-") as directory, ExitStack() as stack:
        bench = Bench(Path(directory), stack, options.seed, options.small, peers)
        with suppress(KeyboardInterrupt):
            for name in names:
                print(f"[{time.monotonic() - start_time:3.0f} s] {name}", file=sys.stderr)
                for row in _run_case(bench, name):
                    rows.append(row)
                    print(format_row(row.format_cells()), file=sys.stderr)
    metadata |= {"seconds": time.monotonic() - start_time, "load_average": [load_before, os.getloadavg()[0]]}
    print(f"{metadata['hardware']}. {', '.join(metadata['versions'])}.")
    loads = "load average {:.1f} before and {:.1f} after".format(*metadata["load_average"])
    print(
        f"Seed {options.seed}; {format_duration(metadata['seconds'])} in all; "
        f"{loads}.\n\n{format_tables(rows)}"
    )
    if options.json:
        options.json.write_text(json.dumps(metadata | {"rows": list(map(_serialize_row, rows))}, indent=1))
    return int(any(isinstance(row, Failure) for row in rows))


if __name__ == "__main__":
    sys.exit(main())
