"""Helpers that create studies, run commands in a subprocess, and participate through the HTTP API."""

import json
import os
import re
import subprocess
import sys
from contextlib import contextmanager

import httpx
import pytest

from adequa.formats.tables.source import Upload
from adequa.studies import accounts, management
from adequa.studies.definition import build_definition
from adequa.studies.input_files import InputFiles


def require_dependency(dependency, description):
    """Return `dependency` if it is truthy. Otherwise skip the test, or fail it in CI."""
    if not dependency:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {description}")
    return dependency


def build_text_upload(*texts, name="lines.txt"):
    return Upload(name, "".join(f"{text}\n" for text in texts).encode())


def build_sample_inputs(segments=10, systems=("A", "B"), first=1):
    """Return line-aligned input files whose translations are distinct and omit their system's name."""
    numbers = range(first, first + segments)
    outputs = {
        system: build_text_upload(*(f"Sentence {n}, version {v}." for n in numbers))
        for v, system in enumerate(systems)
    }
    return InputFiles(source=build_text_upload(*(f"Frase {n}." for n in numbers)), systems=outputs)


def make_study(store, input_files=None, *, name="study", owner=None, **settings):
    """Create and return a study, by default Spanish to English with no screening and 3 ratings per item.

    An adaptive rating study gets the aim "items"; `aim=None` selects the product's default.
    """
    settings = {"pair": "es-en", "screening": False, "ratings_per_item": 3} | settings
    if settings["ratings_per_item"] is None and settings.get("kind", "rating") == "rating":
        settings.setdefault("aim", "items")
    definition = build_definition(
        input_files or build_sample_inputs(), {k: v for k, v in settings.items() if v is not None}
    )
    return management.create_study(
        store, accounts.get_or_create_requester(store, owner).id, name, definition
    )[0]


def run_subprocess(*arguments, expect_success=True, **options):
    """Run `adequa` in a subprocess and assert that it succeeds if and only if `expect_success`.

    Returns the parsed output with --json, and otherwise stdout followed by stderr.
    """
    arguments = [str(argument) for argument in arguments]
    process = subprocess.run(
        [sys.executable, "-m", "adequa", *arguments], capture_output=True, text=True, **options
    )
    assert (process.returncode == 0) == expect_success, process.stdout + process.stderr
    assert "Traceback" not in process.stderr
    return (
        json.loads(process.stdout)
        if expect_success and "--json" in arguments
        else process.stdout + process.stderr
    )


@contextmanager
def run_server_process(*arguments):
    """Run `adequa serve` in a subprocess and yield the process, with its base URL as `.url`."""
    command_line = [sys.executable, "-m", "adequa", "serve", *(arguments or ("--port", "0"))]
    with subprocess.Popen(command_line, stdout=subprocess.PIPE, text=True) as process:
        try:
            process.url = re.search(r"http://[\d.]+:\d+", process.stdout.readline())[0]
            yield process
        finally:
            process.kill()


class Rater:
    """An HTTP client that acts as one participant."""

    def __init__(self, server, link):
        self.client = httpx.Client(base_url=f"{server}/s/{link}/", timeout=60, trust_env=False, verify=False)
        self.state = None

    def fetch_state(self):
        self.state = self.client.get("state").raise_for_status().json()
        return self.state

    def post(self, path, body=None):
        response = self.client.post(path, json=body or {})
        assert response.status_code == 200, response.text
        self.state = response.json()
        return self.state

    def join(self):
        self.post("consent", {"agree": True})
        self.post("instructions")
        return self

    @property
    def items(self):
        return self.state["task"]["items"]

    @property
    def task_path(self):
        return f"tasks/{self.state['task']['id']}"

    def build_answers(self, score=4):
        """Return the request body that answers the current task.

        `score` is a number, or a function from an item to a number or to a dict of scores by criterion.
        """
        criterion_names = [criterion["name"] for criterion in self.state["study"]["criteria"]]
        item_scores = [score(item) if callable(score) else score for item in self.items]
        values = [s if isinstance(s, dict) else dict.fromkeys(criterion_names, s) for s in item_scores]
        pairs = zip(self.items, values, strict=True)
        return {"answers": [{"id": item["id"], "value": {"scores": s}, "seconds": 5} for item, s in pairs]}

    def rate_task(self, score=4):
        return self.post(self.task_path, self.build_answers(score))

    def rate_all_tasks(self, score=4, survey=None):
        while self.state["step"] == "task":
            self.rate_task(score)
        if self.state["step"] == "survey":
            self.post("survey", {"answers": survey or {}})
        return self.state
