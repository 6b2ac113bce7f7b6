"""The load generator, which simulates raters with a thread and a keep-alive `http.client` connection each.

The same client is used against every server that is compared.
"""

import http.client
import itertools
import json
import random
import threading
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np

from benchmarks.speed import meter
from benchmarks.speed.inputs import get_true_quality
from benchmarks.speed.installation import HOST
from benchmarks.speed.meter import CaseError, Usage
from benchmarks.speed.results import format_duration

# Uvicorn closes a connection that is idle for 5 s, so the client reconnects before then.
_MAX_IDLE_SECONDS = 4
# Each answer of a run has a unique number, which identifies it in the database.
_answer_numbers = itertools.count(1)


class Connection:
    def __init__(self, port: int) -> None:
        self.received = 0
        self._connection = http.client.HTTPConnection(HOST, port, timeout=meter.TIMEOUT_SECONDS)
        self._headers = {"Content-Type": "application/json"}
        self._last_used_at = time.monotonic()

    def post(self, path: str, body: object) -> Any:
        if time.monotonic() - self._last_used_at > _MAX_IDLE_SECONDS:
            self.close()
        self._connection.request("POST", path, json.dumps(body).encode(), self._headers)
        response = self._connection.getresponse()
        content, self._last_used_at = response.read(), time.monotonic()
        if response.status != 200:
            raise CaseError(f"{path} answered {response.status}: {content[:200].decode(errors='replace')}")
        if cookie := response.getheader("Set-Cookie"):
            self._headers["Cookie"] = cookie.partition(";")[0]
        self.received = len(content)
        return json.loads(content)

    def close(self) -> None:
        self._connection.close()


class Rater(Protocol):
    connection: Connection

    def join(self) -> bool:
        """Fetch the first task and return whether there is one."""

    def submit_answer(self, number: int, offset: float) -> bool:
        """Submit a score that is `offset` from the truth, and return whether there is a next task."""


def compute_score(translation: str, offset: float) -> int:
    return min(max(round(get_true_quality(translation) + offset), 0), 100)


class AdequaRater:
    def __init__(self, port: int, path: str) -> None:
        self.connection, self.path = Connection(port), path

    def join(self) -> bool:
        self._post("consent", {"agree": True})
        has_task = self._post("instructions", {})
        self.criteria = [criterion["name"] for criterion in self.state["study"]["criteria"]]
        return has_task

    def submit_answer(self, number: int, offset: float) -> bool:
        task = self.state["task"]
        (item,) = task["items"]
        scores = dict.fromkeys(self.criteria, compute_score(item["translation"], offset))
        answer = {"id": item["id"], "value": {"scores": scores}, "seconds": self.encode_seconds(number)}
        return self._post(f"tasks/{task['id']}", {"answers": [answer]})

    @staticmethod
    def encode_seconds(number: int) -> float:
        return 10 + number / 2**20

    def _post(self, step: str, body: object) -> bool:
        self.state = self.connection.post(f"{self.path}/{step}", body)
        return self.state["step"] == "task"


@dataclass
class Load:
    """Measurements of a load test, complete once the raters have stopped."""

    usage: Usage = field(default_factory=Usage)
    # For each acknowledged answer: its number, and the latency until the next task arrived.
    numbers: list[int] = field(default_factory=list)
    latencies: list[float] = field(default_factory=list)
    client_cpu_seconds: float = 0
    # Set when no rater has work left.
    finished: threading.Event = field(default_factory=threading.Event)

    @property
    def rate(self) -> float:
        return len(self.latencies) / self.usage.seconds

    def get_latency(self, percentile: float) -> float:
        return float(np.percentile(self.latencies, percentile))

    @property
    def summary(self) -> str:
        latencies = (
            f"{name} {format_duration(self.get_latency(percentile))}"
            for name, percentile in (("median", 50), ("p99", 99), ("slowest", 100))
        )
        return (
            f"{self.rate:,.0f}/s; {', '.join(latencies)}; client CPU "
            f"{format_duration(self.client_cpu_seconds)}"
        )


def check_answers_stored(acknowledged: Iterable[object], stored: Iterable[object]) -> None:
    expected, actual = Counter(acknowledged), Counter(stored)
    if not expected or expected != actual:
        lost, extra = (expected - actual).total(), (actual - expected).total()
        raise CaseError(
            f"Of {expected.total():,} acknowledged answers {lost:,} are lost; {extra:,} more are stored."
        )


@contextmanager
def run_raters(raters: Sequence[Rater], pids: Sequence[int], seed: int, pause: float = 0) -> Iterator[Load]:
    """Run `raters` during the block and yield the Load. `pause` is the mean seconds before an answer."""
    load, stopping = Load(), threading.Event()

    def submit_answers(rater: Rater, has_task: bool, rng: random.Random) -> None:
        bias = rng.gauss(0, 7)
        while has_task and not stopping.is_set():
            if pause:
                time.sleep(rng.uniform(0, 2 * pause))
            number, start_time = next(_answer_numbers), time.perf_counter()
            has_task = rater.submit_answer(number, rng.gauss(bias, 10))
            load.latencies.append(time.perf_counter() - start_time)
            load.numbers.append(number)
            load.usage.output_bytes = max(load.usage.output_bytes, rater.connection.received)

    def run_all_raters(has_tasks: list[bool]) -> None:
        rngs = [random.Random(f"{seed}:{number}") for number in range(len(raters))]
        cpu_start = time.process_time()
        try:
            with meter.measure_processes(*pids) as load.usage:
                list(executor.map(submit_answers, raters, has_tasks, rngs))
        finally:
            load.client_cpu_seconds = time.process_time() - cpu_start
            load.finished.set()

    with ExitStack() as stack:
        for rater in raters:
            stack.callback(rater.connection.close)
        executor = stack.enter_context(ThreadPoolExecutor(len(raters) + 1))
        future = executor.submit(run_all_raters, list(executor.map(lambda rater: rater.join(), raters)))
        try:
            yield load
        finally:
            stopping.set()
            load.finished.wait()
        future.result()
