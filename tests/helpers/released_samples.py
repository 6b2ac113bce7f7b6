"""What the generator of the samples in `tests/released/` shares with their tests."""

import csv
import io
from urllib.parse import urlencode

import httpx

from helpers.cli_runner import run_cli

PASSWORD = "sample password 0123"
PROLIFIC_ATTRIBUTES = ("studies", "submissions", "bonuses")


def export_table(command_line, directory):
    """Run a command that writes a CSV file with `-o`, and return the file's text."""
    run_cli(f"{command_line} -o", path := directory / "table.csv")
    text = path.read_text(encoding="utf-8-sig")
    path.unlink()
    return text


def parse_rows(text):
    return list(csv.DictReader(io.StringIO(text)))


class SimulatedRater:
    """A client of the participant API whose answers are valid under `da`, `esa` and `lqa`."""

    def __init__(self, server, link, cookies=None):
        self.link, self.state = link.rpartition("/s/")[2].partition("?")[0], None
        self.client = httpx.Client(
            base_url=f"{server}/s/{self.link}/", cookies=cookies, timeout=60, trust_env=False, verify=False
        )

    @property
    def credentials(self):
        return {"link": self.link, "cookies": dict(self.client.cookies)}

    def post(self, path, **body):
        response = self.client.post(path, json=body)
        assert response.status_code == 200, (path, response.text)
        self.state = response.json() if "step" in response.json() else self.state
        return self

    def fetch_state(self):
        self.state = self.client.get("state").raise_for_status().json()
        return self

    def join(self, **query):
        return self.post(f"consent?{urlencode(query)}", agree=True).post("instructions")

    def build_answers(self, offset=0):
        study, answers = self.state["study"], []
        for item in self.state["task"]["items"]:
            value, score = {}, (sum(item["translation"].encode()) + offset) % 101
            if study["criteria"]:
                value["scores"] = {criterion["name"]: score for criterion in study["criteria"]}
            if study["severities"]:
                category = {"category": "Accuracy/Mistranslation"} if study["categories"] else {}
                span = {"start": 0, "end": 3, "severity": "minor", **category}
                value["spans"] = [span] if item["translation"] else []
            answers.append({"id": item["id"], "value": value, "seconds": 6.5})
        return answers

    def submit_tasks(self, task_count=1):
        for _ in range(task_count):
            self.post(f"tasks/{self.state['task']['id']}", answers=self.build_answers())
        return self
