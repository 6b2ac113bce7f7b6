"""Runs the benchmark's items as a Pearmut campaign, with its server and simulated raters."""

import json
import os
import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import httpx
import polars as pl

from benchmarks.speed import meter
from benchmarks.speed.installation import HOST, create_client
from benchmarks.speed.load import Connection, compute_score

# Pearmut's assignment modes: a fixed task list per rater, which is its fastest, and one shared pool.
FIXED_TASKS, SHARED_POOL = "task-based", "single-stream"

_NAME, _TOKEN = "speed", "speed-token"
_COMMAND = "from pearmut.cli import main; main()"


def _build_payload(document: list[dict[str, Any]], number: int, offset: float) -> dict[str, Any]:
    """Return the payload that Pearmut's page sends for one document."""
    scores = [
        {
            system: {"score": compute_score(text, offset), "error_spans": []}
            for system, text in segment["tgt"].items()
        }
        for segment in document
    ]
    now = time.time()
    actions = [{"action": "load", "time": now - 10}, {"action": "submit", "time": now}]
    return {"item": document, "annotation": scores, "actions": actions, "comment": str(number)}


class Campaign:
    def __init__(self, python: Path, directory: Path, items: Path, mode: str, raters: int) -> None:
        self.python, self.directory = python, directory
        self.environment = os.environ | {"PEARMUT_ROOT": str(directory)}
        self.log = directory / "data" / "annotations" / f"{_NAME}.jsonl"
        self.users = [f"rater{number}" for number in range(raters)]
        rows = pl.read_csv(items).select("segment", "source", "system", "translation").iter_rows()
        documents = [
            [{"item_id": str(n), "src": source, "tgt": {system: text}}] for n, source, system, text in rows
        ]
        self.is_pool, self.shares = mode == SHARED_POOL, [documents[n::raters] for n in range(raters)]
        campaign = {
            "campaign_id": _NAME,
            "token": _TOKEN,
            "info": {"protocol": "DA", "assignment": mode, "users": self.users},
            "data": documents if self.is_pool else self.shares,
        }
        (path := directory / "campaign.json").write_text(json.dumps(campaign))
        meter.measure_command([python, "-c", _COMMAND, "add", path], directory / "printed", self.environment)

    def write_annotations(self) -> None:
        """Write the files that Pearmut would have once every item is rated."""
        path = self.directory / "data" / "progress" / f"{_NAME}.json"
        progress, step = json.loads(path.read_text()), len(self.users) if self.is_pool else 1
        self.log.parent.mkdir(exist_ok=True)
        with self.log.open("w") as log:
            for user_index, (user, share) in enumerate(zip(self.users, self.shares, strict=True)):
                states = progress[user]["progress"] = ["completed_foreign"] * len(progress[user]["progress"])
                for index, document in zip(range(user_index % step, len(states), step), share, strict=True):
                    states[index] = "completed"
                    print(
                        json.dumps(_build_payload(document, 0, 0) | {"user_id": user, "item_i": index}),
                        file=log,
                    )
        path.write_text(json.dumps(progress))

    def load_answer_numbers(self) -> list[int]:
        with self.log.open() as log:
            return [int(json.loads(line)["comment"]) for line in log]

    @contextmanager
    def run_server(self) -> Iterator[tuple[int, httpx.Client]]:
        """Yield the process id and a client. Bypass `pearmut run`, which binds every interface."""
        with socket.create_server((HOST, 0)) as probe:
            port = probe.getsockname()[1]
        command = [self.python, "-m", "uvicorn", "pearmut.app:app", "--host", HOST, "--port", str(port)]
        logging_options = ["--no-access-log", "--log-level", "warning"]
        with (
            subprocess.Popen(
                [*command, *logging_options], env=self.environment, cwd=self.directory
            ) as process,
            create_client(f"http://{HOST}:{port}") as client,
        ):
            try:
                while process.poll() is None:
                    with suppress(httpx.ConnectError):
                        client.get("/style.css")
                        break
                    time.sleep(0.05)
                else:
                    raise meter.CaseError("Pearmut did not start.")
                yield process.pid, client
            finally:
                process.kill()

    def resubmit_answer(self, client: httpx.Client) -> None:
        body = {"campaign_id": _NAME, "user_id": self.users[0], "item_i": 0}
        client.post(
            "/log-response", json=body | {"payload": _build_payload(self.shares[0][0], 0, 5)}
        ).raise_for_status()


def load_dashboard(client: httpx.Client) -> int:
    """Fetch the page with its progress and results, and return their total size in bytes."""
    responses = [client.get(f"/{name}") for name in ("dashboard.html", "dashboard.bundle.js", "style.css")]
    body = {"campaign_id": _NAME, "token": _TOKEN}
    responses += [client.post(f"/dashboard-{part}", json=body) for part in ("data", "results")]
    return sum(len(response.raise_for_status().content) for response in responses)


class PearmutRater:
    def __init__(self, port: int, user: str) -> None:
        self.connection, self.identity = Connection(port), {"campaign_id": _NAME, "user_id": user}

    def join(self) -> bool:
        self.task = self.connection.post("/get-next-item", self.identity)
        return self.task["status"] == "ok"

    def submit_answer(self, number: int, offset: float) -> bool:
        answer = {
            "item_i": self.task["info"]["item_i"],
            "payload": _build_payload(self.task["payload"], number, offset),
        }
        self.connection.post("/log-response", self.identity | answer)
        return self.join()
