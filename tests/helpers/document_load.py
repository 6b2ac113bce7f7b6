"""Concurrent simulated raters of whole documents, and a check of a study's export against their log.

Both use only the participant API and the commands, so they hold for any implementation of the serving path.
"""

import csv
import itertools
import threading
from collections import Counter

from helpers.cli_runner import run_cli
from helpers.documents import parse_segment
from helpers.load_generator import LoadGenerator
from helpers.server_processes import TIMEOUT_SECONDS


class DocumentLoadGenerator(LoadGenerator):
    """Raters who save each document as two drafts and then submit it.

    Each document takes one of `permits`, so a test controls how much work precedes each fault.
    """

    def __init__(self):
        super().__init__()
        self.permits = threading.Semaphore(0)

    def remove_limit(self):
        self.permits.release(1000)

    def _submit_task(self, study, client, state, rng):
        assert self.permits.acquire(timeout=TIMEOUT_SECONDS)
        path, pending_answers, answers = f"tasks/{state['task']['id']}", {}, []
        for item in state["task"]["items"]:
            serial, score = next(self._serials), rng.randrange(101)
            pending_answers[serial] = (study.id, state["participant"], item["translation"], score)
            answers.append({"id": item["id"], "value": {"scores": {"score": score}}, "seconds": serial})
        client.post(f"{path}/draft", {"answers": answers[:1]})
        draft = client.post(f"{path}/draft", {"answers": answers[1:]})["draft"]
        assert {each["id"]: each["value"] for each in draft} == {a["id"]: a["value"] for a in answers}
        state = client.post(path, {"answers": answers})
        self.acknowledged.update(pending_answers)
        return state


def export_ratings(study, directory):
    """Return the rows of the export of `study` that hold a rating."""
    run_cli(f"export {study.name} -o", path := directory / f"{study.name}.csv")
    with path.open(encoding="utf-8-sig", newline="") as file:
        return [row for row in csv.DictReader(file) if row.get("score")]


def assert_documents_complete(rows, document_length):
    """Assert that each rater has rated all or none of the segments of each system's document."""

    def get_key(row):
        return row["rater"], row["system"], row["document"]

    for key, group in itertools.groupby(sorted(rows, key=get_key), get_key):
        assert sorted(parse_segment(row)[1] for row in group) == list(range(document_length)), key


def assert_export_matches_log(rows, load_generator, study):
    """Assert that `rows` hold each acknowledged answer to `study` exactly once, and no other."""
    stored = Counter(
        (float(row["seconds"]), int(row["rater"][1:]), row["translation"], float(row["score"]))
        for row in rows
    )
    assert stored == Counter(
        (serial, int(rater.split("-")[1]), translation, score)
        for serial, (study_id, rater, translation, score) in load_generator.acknowledged.items()
        if study_id == study.id
    )
