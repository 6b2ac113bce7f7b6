"""How adequa's studies enter the history, and their forecast while they run."""

import html
import re
import time
from datetime import UTC, datetime, timedelta
from urllib.parse import parse_qsl, urlsplit

import pytest
import sqlalchemy as sa
from helpers.cli_runner import run_cli
from helpers.requester_client import Requester, create_anonymous_client
from helpers.studies import Rater, build_sample_inputs, make_study
from helpers.translation_studies import Translator, make_translation_study

from adequa.errors import InputError
from adequa.formats.history import HistoryOptions, read_history
from adequa.formats.tables.source import Upload
from adequa.formats.tables.writer import serialize_ratings
from adequa.studies import history, management
from adequa.studies.history.live_forecast import compute_live_forecast
from adequa.studies.kinds.rating.results import read_ratings
from adequa.studies.participants.session import ParticipantSession
from adequa.studies.participants.submissions import Answer
from adequa.studies.store.schema import studies, tasks
from adequa.studies.study import find_study

PAIR = ("es", "en")


def submit_ratings(server, study, rater_count=3, tasks_per_rater=2):
    for rater_index in range(rater_count):
        rater = Rater(server, study.link).join()
        for _ in range(tasks_per_rater):
            rater.rate_task(
                lambda item, rater_index=rater_index: (
                    (int(re.search(r"\d+", item["source"])[0]) + rater_index // 2) % 5 + 1
                )
            )


def spread_lease_times(store, hours):
    """Update the tasks' lease times so that they are spread evenly over the last `hours` hours."""

    def update_lease_times(tx):
        ids = tx.execute(sa.select(tasks.c.id).order_by(tasks.c.id)).scalars().all()
        for index, task in enumerate(ids):
            leased_at = time.time() - hours * 3600 * (1 - index / len(ids))
            tx.execute(sa.update(tasks).where(tasks.c.id == task).values(leased_at=leased_at))

    store.write(update_lease_times)


class TestHistory:
    @pytest.fixture
    def database(self, both_databases):
        return both_databases

    def test_a_finished_study_is_added_once_and_not_again_after_removal(self, store, server):
        study = make_study(store, reward=1.2)
        submit_ratings(server, study)
        (entry,) = history.sync_and_list_entries(store, PAIR)
        assert (entry.study.timing.tasks, entry.study.noise.items) == (6, 20)
        assert entry.study.timing.reward_hours == pytest.approx(0.1)
        assert (
            history.estimate_task_seconds(
                store, make_study(store, name="next", pair="es-MX:en", task_size=20)
            )
            == 100
        )
        assert history.sync_and_list_entries(store, ("en", "es")) == []
        history.delete_entries(store, [entry.id])
        assert history.sync_and_list_entries(store) == []


def test_imported_export_persists_as_single_history_entry(store, server):
    study = make_study(store)
    submit_ratings(server, study)
    before = history.sync_and_list_entries(store)
    with store.read() as connection:
        export = Upload("export.csv", serialize_ratings(read_ratings(connection, study), ".csv"))
    assert history.add_past_studies(store, PAIR, read_history(export, HistoryOptions(PAIR)).studies) == 0
    management.delete_study(store, study)
    assert [entry.study.timing for entry in history.sync_and_list_entries(store)] == [before[0].study.timing]


def test_history_excludes_ineligible_studies(store, server):
    study = make_study(store, ratings_per_item=5)
    submit_ratings(server, study)
    assert history.sync_and_list_entries(store) == []
    store.write(lambda tx: tx.execute(sa.update(studies).values(simulated=True, status="stopped")).close())
    assert history.sync_and_list_entries(store) == []
    with store.read() as connection:
        export = serialize_ratings(read_ratings(connection, find_study(store, "study")), ".csv")
    with pytest.raises(InputError, match="simulated"):
        read_history(Upload("export.csv", export), HistoryOptions(PAIR))


def test_study_on_schedule_is_offered_no_extension(store, server):
    study = make_study(store, ratings_per_item=6)
    assert compute_live_forecast(store, study) is None
    submit_ratings(server, study)
    spread_lease_times(store, 10)
    live_forecast = compute_live_forecast(store, study)
    assert (
        live_forecast.answers,
        live_forecast.allowed_answer_count,
        live_forecast.is_at_risk,
        live_forecast.errors.has_own_noise,
    ) == (
        60,
        60,
        False,
        True,
    )
    assert live_forecast.hours.low < 10 < live_forecast.hours.high
    assert live_forecast.errors.at_end.mid < live_forecast.errors.now.mid


def test_study_behind_schedule_is_offered_a_sufficient_extension(store, server):
    closes = datetime.now(UTC) + timedelta(hours=1)
    study = make_study(
        store, ratings_per_item=6, closes=closes, max_total=100, reward=1, fee_rate=0, budget=11
    )
    submit_ratings(server, study)
    spread_lease_times(store, 10)
    stdout = run_cli("forecast --study study")
    assert "closes before it has its answers" in stdout
    assert "adequa extend study --max-total 120 --budget 12 --closes" in stdout
    assert "adequa stop study" in stdout

    owner = Requester(server, store)
    card = owner.get("/studies/study").text.partition('id="course"')[2].partition("</section>")[0]
    assert "off course" in card
    form = card.partition("</form>")[0]
    fields = dict(re.findall(r'name="(max_total|budget|closes)" value="([^"]*)"', form))
    owner.submit_form("/studies/study/extend", **fields)
    assert not compute_live_forecast(store, find_study(store, "study")).is_at_risk


@pytest.mark.parametrize(
    ("settings", "extension"),
    [
        ({"max_total": 60}, {}),
        ({"max_total": 35}, {"max_total": 40}),
        ({"max_total": 35, "aim": "ranking"}, {}),
        ({"max_total": 60, "precision": 0.01, "max_ratings": 3}, {"max_total": 120}),
    ],
)
def test_adaptive_study_without_precision_target_needs_one_rating_per_item(store, settings, extension):
    study = make_study(
        store, build_sample_inputs(20), ratings_per_item=None, task_size=6, survey=False, **settings
    )
    visit = ParticipantSession(store, study.link)
    visit.record_consent()
    state = visit.acknowledge_instructions()
    for _ in range(5):
        scores = {"scores": {"adequacy": 3, "fluency": 3}}
        answers = [Answer(id=item["id"], value=scores) for item in state["task"]["items"]]
        state = visit.submit_task(state["task"]["id"], answers)
    visit.finish_work()
    live_forecast = compute_live_forecast(store, find_study(store, "study"))
    assert (live_forecast.extension, live_forecast.is_at_risk) == (extension, bool(extension))
    assert live_forecast.is_limited_before_precision != live_forecast.is_at_risk


def test_unscored_study_forecasts_duration_only(store):
    study = make_translation_study(store, 12, task_size=1, max_total=20)
    translator = Translator(store, study, "Ann")
    for _ in range(5):
        translator.submit_task()
    result = run_cli("forecast --study study --json")
    assert (result["mae"], result["extension"]) == (None, {"max_total": 36})
    assert result["summary"].startswith("Heading for its end in")


@pytest.mark.parametrize(("protocol", "expected_history"), [("mqm", []), ("esa", [(False, True)])])
def test_error_annotation_times_are_not_used_for_rating_forecasts(store, server, protocol, expected_history):
    study = make_study(store, protocol=protocol, survey=False)
    for rater_index in range(3):
        rater = Rater(server, study.link).join()
        while rater.state["step"] == "task":
            body = rater.build_answers(50 + rater_index)
            for answer in body["answers"]:
                answer["value"] = {"spans": []} | (answer["value"] if protocol == "esa" else {})
            rater.post(rater.task_path, body)
    assert [
        (bool(past.timing), bool(past.noise)) for past in history.load_past_studies(store, PAIR)
    ] == expected_history


def test_plan_page_links_to_prefilled_form(store, server):
    owner = Requester(server, store)
    parameters = {
        "source_language": "English",
        "target_language": "es",
        "items": 200,
        "budget": 150,
        "days": "",
    }
    page = owner.get("/plan", **parameters)
    assert "from an expert's score on a scale of 1 to 5" in html.unescape(page.text)
    assert page.text.count("<svg") == 2
    link = html.unescape(re.search(r'href="(/new\?[^"]+)"', page.text)[1])
    settings = dict(parse_qsl(urlsplit(link).query))
    assert 'value="150.00"' in owner.get("/new", **settings).text
    spec = make_study(store, build_sample_inputs(), ratings_per_item=None, **settings).spec
    assert (spec.target_language, spec.budget, spec.reward) == ("es", 150, 0.67)


@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        ({"items": "0"}, "items must be from 1"),
        ({"source_language": "<b>"}, "&lt;b&gt;"),
        ({"days": "-1"}, "deadline"),
    ],
)
def test_plan_page_redisplays_invalid_input_with_error(store, server, wrong, message):
    parameters = {"source_language": "en", "target_language": "Spanish", "items": "20"} | wrong
    page = Requester(server, store).client.get("/plan", params=parameters)
    assert page.status_code == 400
    assert message in page.text
    assert 'value="Spanish"' in page.text


def test_plan_page_requires_authentication(server):
    assert (
        create_anonymous_client(server).get("/plan", follow_redirects=False).headers["location"] == "/sign-in"
    )
