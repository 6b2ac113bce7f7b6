"""Times adding 100,000 translations by command and through the client, while a simulated rater works.

Usage: python benchmarks/client_add.py [COUNT]
"""

import os
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from pathlib import Path

import adequa

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from helpers.studies import Rater, run_server_process, run_subprocess

SETTINGS = {"pair": "de-en", "protocol": "da", "screening": False, "ratings_per_item": 1, "task_size": 1}


def build_lines(label: str, count: int) -> list[str]:
    return [
        f"{label} {number}: the river bank was closed after heavy rain in the north"
        for number in range(count)
    ]


def measure_while_rating(action: Callable[[], object], link: str) -> str:
    """Run `action`, and describe its duration and the longest request of a rater at `link` meanwhile."""
    rater, latencies, done = Rater(*link.split("/s/")).join(), [], threading.Event()

    def rate_until_done() -> None:
        while not done.wait(0.05):
            start_time = time.perf_counter()
            rater.rate_task()
            latencies.append(time.perf_counter() - start_time)

    (thread := threading.Thread(target=rate_until_done)).start()
    start_time = time.perf_counter()
    action()
    duration = time.perf_counter() - start_time
    done.set()
    thread.join()
    return f"{duration:.1f} s; the rater's longest request took {max(latencies):.2f} s"


def main(count: int) -> None:
    with tempfile.TemporaryDirectory() as directory:
        os.environ["ADEQUA_HOME"] = directory
        token, lines = (
            run_subprocess("token", "create", "benchmark", "--json")["token"],
            build_lines("new", count),
        )
        (path := Path(directory, "new.txt")).write_text("\n".join(lines))
        with run_server_process() as server, adequa.Client(server.url, token=token) as client:
            inputs = {"source": build_lines("Satz", count), "systems": {"old": build_lines("old", count)}}
            first, second = (client.create_study(name, **inputs, **SETTINGS) for name in ("first", "second"))
            print(
                "command:",
                measure_while_rating(lambda: run_subprocess("add", "first", "--system", path), first.link),
            )
            print("client: ", measure_while_rating(lambda: second.add_system("new", lines), second.link))


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 100_000)
