"""Files laid out like a WMT test set, and checks of a finished campaign."""

import polars as pl

from adequa.studies.kinds.rating.results import read_ratings
from adequa.studies.study import load_study
from helpers.studies import Rater

SCORES_BY_SYSTEM = {"ONLINE-A": 85, "Team_B": 65, "GPT-5shot": 45, "Baseline": 25}
DOMAINS = ("news", "social", "speech")


def build_translation(system, document, index):
    """Return a translation that names its system. All systems share the one at `index` 2."""
    words = " ".join(f"w{document}x{index}y{n}" for n in range(6))
    return f"By {'all' if index == 2 else system} {words}."


def write_test_set(directory, target, lengths, systems=tuple(SCORES_BY_SYSTEM)):
    """Write source.en, reference.TARGET, en-TARGET.docs and systems/*.txt for documents of `lengths`."""
    keys = [(n, index) for n, length in enumerate(lengths) for index in range(length)]
    lines_by_path = {
        "source.en": [f"Document {n}, sentence {index}." for n, index in keys],
        f"reference.{target}": [build_translation("reference", *key) for key in keys],
        f"en-{target}.docs": [f"{DOMAINS[n % len(DOMAINS)]}\tdoc.{n}" for n, _ in keys],
    } | {f"systems/{name}.txt": [build_translation(name, *key) for key in keys] for name in systems}
    (directory / "systems").mkdir(parents=True)
    for path, lines in lines_by_path.items():
        (directory / path).write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")


def compute_score(translation):
    """Return a simulated rater's score: its system's level with noise, or 5 for a degraded translation."""
    tokens = translation.split()
    if len(tokens) != 8 or len({token.partition("y")[0] for token in tokens[2:]}) > 1:
        return 5
    return SCORES_BY_SYSTEM.get(tokens[1], 60) + sum(translation.encode()) % 9


class EsaRater(Rater):
    """A simulated rater who marks no spans."""

    def build_answers(self, score=4):
        body = super().build_answers(score)
        for answer in body["answers"]:
            answer["value"]["spans"] = []
        return body

    def finish_workload(self):
        if self.fetch_state().get("more"):
            self.post("resume")
        return self.rate_all_tasks(lambda item: compute_score(item["translation"]))


def load_campaign_ratings(store, study):
    """Return the ratings that are not checks, joined with the items of the systems in the ranking."""
    with store.read() as connection:
        ratings = read_ratings(connection, load_study(connection, study.id))
    items = ratings.items.filter(~pl.col("system").is_in(ratings.design.withdrawn))
    return ratings.rows.filter(type="SYSTEM").join(items, on="output")


def assert_documents_are_complete(ratings, lengths, systems):
    """Assert that every document in `ratings` has a rating of each segment for each of `systems`."""
    assert ratings.height
    for (document,), rows in ratings.group_by("document"):
        expected_length = lengths[int(document.removeprefix("doc."))]
        counts = rows.group_by("system").agg(pl.col("segment").n_unique())
        assert dict(counts.rows()) == dict.fromkeys(systems, expected_length), document
