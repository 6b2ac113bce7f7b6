"""Simulated raters that log their acknowledged answers, and a check of the database against that log."""

import http.client
import itertools
import json
import random
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor, wait

import sqlalchemy as sa

from adequa.studies.store.schema import answers, assignments, participants, studies, tasks, units
from helpers.server_processes import TIMEOUT_SECONDS, wait_until

_RETRYABLE_STATUSES = (429, 503)


class RetryingClient:
    """An HTTP client that retries each request until it gets a response, as the participant's page does."""

    def __init__(self, server, link, failures):
        self.server, self.link, self.failures = server, link, failures
        self.headers, self.connection = {"content-type": "application/json"}, None

    def post(self, path, body):
        return wait_until(lambda: self._try_post(path, body), f"a reply to {path}", poll_interval=0.02)

    def _try_post(self, path, body):
        if (port := self.server.port) is None:
            return None
        if self.connection is None or self.connection.port != port:
            self.close()
            self.connection = http.client.HTTPConnection("127.0.0.1", port, timeout=TIMEOUT_SECONDS)
        try:
            self.connection.request("POST", f"/s/{self.link}/{path}", json.dumps(body).encode(), self.headers)
            response = self.connection.getresponse()
            content = response.read()
        except (OSError, http.client.HTTPException):
            self.failures.append("cut off")
            return self.close()
        if response.status in _RETRYABLE_STATUSES:
            return self.failures.append(response.status)
        assert response.status == 200, (path, response.status, content, self.server.log)
        if cookie := response.getheader("set-cookie"):
            self.headers["cookie"] = cookie.partition(";")[0]
        return json.loads(content)

    def close(self):
        if self.connection:
            self.connection.close()


class LoadGenerator:
    """Concurrent simulated raters. Each answer's `seconds` is a serial number that identifies it in the
    database.
    """

    def __init__(self):
        # By serial number: the study, the rater, the translation and the score.
        self.acknowledged, self.failures = {}, []
        self._serials, self._stop_event = itertools.count(1), threading.Event()
        self._threads, self._raters = ThreadPoolExecutor(64), {}

    def start_raters(self, study, servers, count, *, together=False):
        """Start `count` raters, who work until `study` has no task. With `together`, all request work at
        once.
        """
        barrier = threading.Barrier(count if together else 1, timeout=TIMEOUT_SECONDS)
        for number, server in zip(range(count), itertools.cycle(servers)):
            client = RetryingClient(server, study.link, self.failures)
            self._raters[
                self._threads.submit(self._run_rater, study, client, barrier, random.Random(number))
            ] = study

    def _run_rater(self, study, client, barrier, rng):
        state = client.post("consent", {"agree": True})
        barrier.wait()
        if state["step"] == "instructions":
            state = client.post("instructions", {})
        while state["step"] == "task" and not self._stop_event.is_set():
            state = self._submit_task(study, client, state, rng)
        client.close()

    def _submit_task(self, study, client, state, rng):
        """Answer the task in `state`, log the acknowledged answers, and return the next state."""
        rater, pending_answers, request_answers = int(state["participant"].split("-")[1]), {}, []
        names = [criterion["name"] for criterion in state["study"]["criteria"]]
        for item in state["task"]["items"]:
            serial, text = next(self._serials), item["translation"]
            score = min(1 + sum(text.encode()) % 4 + rng.randrange(2), 5)
            pending_answers[serial] = (study.id, rater, text, score)
            request_answers.append(
                {"id": item["id"], "value": {"scores": dict.fromkeys(names, score)}, "seconds": serial}
            )
        state = client.post(f"tasks/{state['task']['id']}", {"answers": request_answers})
        self.acknowledged.update(pending_answers)
        return state

    def wait_for(self, condition, description):
        def is_met():
            for future in self._raters:
                if future.done():
                    future.result()
            return condition()

        wait_until(is_met, description, poll_interval=0.002)

    def wait_for_answers(self, count):
        expected_count = len(self.acknowledged) + count
        self.wait_for(lambda: len(self.acknowledged) >= expected_count, f"{count} more answers")

    def wait_for_rejections(self, count):
        expected_count = self.failures.count(503) + count
        self.wait_for(lambda: self.failures.count(503) >= expected_count, f"{count} more 503 responses")

    def wait_for_completion(self, *finishing_studies):
        """Wait until all raters of `finishing_studies` have stopped, and re-raise their exceptions."""
        for future in wait(
            [future for future, study in self._raters.items() if study in finishing_studies]
        ).done:
            future.result()

    def stop_raters(self):
        """Stop every rater after it has submitted its current task."""
        self._stop_event.set()
        self.wait_for_completion(*self._raters.values())

    def count_answers(self, study):
        return sum(entry[0] == study.id for entry in self.acknowledged.values())


def assert_database_consistent(store, load_generator, *checked_studies):
    """Assert that the database holds exactly the acknowledged answers and that its counters match."""
    with store.read() as connection:
        rows = {
            table: {row.id: row for row in connection.execute(sa.select(table))}
            for table in (studies, units, participants, tasks, assignments, answers)
        }
    stored = []
    for answer in rows[answers].values():
        assignment = rows[assignments][answer.assignment_id]
        (score,) = set(json.loads(answer.value)["scores"].values())
        text = json.loads(rows[units][assignment.unit_id].content)["translation"]
        rater = rows[participants][assignment.participant_id].number
        stored.append((answer.seconds, (answer.study_id, rater, text, score)))
    assert sorted(stored) == sorted(load_generator.acknowledged.items())
    assert len({entry[:3] for _, entry in stored}) == len(stored), "A participant rated the same item twice."

    answered = Counter(entry[:2] for _, entry in stored)
    for participant in rows[participants].values():
        assert participant.answered == answered[participant.study_id, participant.number]
    live_assignments = [
        assignment
        for assignment in rows[assignments].values()
        if rows[tasks][assignment.task_id].state != "expired"
    ]
    with_answer = {answer.assignment_id for answer in rows[answers].values()}
    assert with_answer == {
        assignment.id
        for assignment in live_assignments
        if rows[tasks][assignment.task_id].state == "submitted"
    }
    claimed_counts = Counter(assignment.unit_id for assignment in live_assignments if assignment.counted)
    assert {id: unit.taken for id, unit in rows[units].items() if unit.taken} == claimed_counts

    for study in checked_studies:
        spec, unit_ids = study.spec, [id for id, unit in rows[units].items() if unit.study_id == study.id]
        spent = sum(rows[units][assignment.unit_id].study_id == study.id for assignment in live_assignments)
        assert max(claimed_counts[id] for id in unit_ids) <= spec.design.max_ratings
        if spec.max_total:
            assert rows[studies][study.id].remaining == spec.max_total - spent >= 0
        if spec.budget:
            assert spent * spec.reward_cents <= spec.budget_cents * spec.task_size
