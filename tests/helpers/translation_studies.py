"""Helpers that create translation studies and participate in them without a server."""

from adequa.studies.input_files import InputFiles
from adequa.studies.participants.session import ParticipantSession
from adequa.studies.participants.submissions import Answer
from helpers.studies import build_text_upload, make_study


def build_source_upload(count, first=1):
    return build_text_upload(*(f"Esta es la frase {n}." for n in range(first, first + count)))


def make_translation_study(store, input_files=4, **settings):
    input_files = (
        InputFiles(source=build_source_upload(input_files)) if isinstance(input_files, int) else input_files
    )
    settings = {"kind": "translation", "ratings_per_item": None, "survey": False} | settings
    return make_study(store, input_files, **settings)


class Translator:
    """A participant who writes "This is sentence N, says WORD." and votes for the text that sorts first."""

    def __init__(self, store, study, word):
        self.visit, self.word, self.translated, self.judged = (
            ParticipantSession(store, study.link),
            word,
            [],
            [],
        )
        self.state = self.visit.record_consent()
        if self.state["step"] == "instructions":
            self.state = self.visit.acknowledge_instructions()

    @property
    def items(self):
        return self.state["task"]["items"] if self.state["step"] == "task" else []

    def write_translation(self, item):
        return f"This is sentence {item['source'].split()[-1][:-1]}, says {self.word}."

    def build_answer(self, item):
        if "left" not in item:
            self.translated.append(item["source"])
            return {"text": self.write_translation(item)}
        self.judged.append(item)
        return {"choice": "left" if item["left"] < item["right"] else "right"}

    def submit_task(self):
        answers = [Answer(id=item["id"], value=self.build_answer(item), seconds=7.5) for item in self.items]
        self.state = self.visit.submit_task(self.state["task"]["id"], answers)

    def complete_tasks(self, *, racing=False):
        """Submit every available task, resuming if more work is offered. Return whether there was any."""
        if self.state["step"] == "done" and self.visit.load_state()["more"]:
            self.state = self.visit.resume_work()
            # With `racing`, another participant may lease the work between the offer and the request.
            assert self.items or racing, "The state had `more` set, but resuming gave no task."
        had_work = bool(self.items)
        while self.items:
            self.submit_task()
        return had_work


def complete_all_tasks(translators):
    while any([translator.complete_tasks() for translator in translators]):  # noqa: C419 (must not short-circuit)
        pass
