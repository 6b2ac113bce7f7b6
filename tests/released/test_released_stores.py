"""The stores and backups of released versions open without loss on both databases.

`scripts/make_released_sample.py` wrote each sample, together with what that version reported about it.
"""

import functools
import json
import math
import re
import shutil
import sqlite3
import time
import zipfile
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import httpx
import psycopg
import pytest
import sqlalchemy as sa
from helpers.chat import run_fake_engines
from helpers.cli_runner import run_cli
from helpers.fake_prolific import TOKEN, FakeProlific
from helpers.released_samples import PASSWORD, SimulatedRater, export_table, parse_rows

from adequa.studies.backup import restore_backup
from adequa.studies.store import Store

FORMATS = sorted(path.parent.name for path in Path(__file__).parent.glob("*/sqlite.zip"))
ROUTES = ("open", "restore")
OTHER_DATABASE = {"sqlite": "postgresql", "postgresql": "sqlite"}


@dataclass(frozen=True)
class Sample:
    """The files that a released version wrote from `database`."""

    format_name: str
    database: str

    def read_file(self, name):
        with zipfile.ZipFile(Path(__file__).parent / self.format_name / f"{self.database}.zip") as archive:
            return archive.read(name)

    @property
    def expected(self):
        return json.loads(self.read_file("expected.json"))


def load_dump(sample, home, request):
    """Load the dump of `sample` into a new database without migrating it, and return the database's URL."""
    script = sample.read_file("database.sql").decode()
    if sample.database == "postgresql":
        url = request.getfixturevalue("cluster").create_database()
        with psycopg.connect(url) as connection:
            connection.execute(script)
        return url
    home.mkdir()
    with closing(sqlite3.connect(home / "adequa.sqlite3")) as connection:
        connection.executescript(f"PRAGMA synchronous = OFF; {script}")
    return f"sqlite:///{home / 'adequa.sqlite3'}"


def read_tables(url):
    """Return the rows of each table of the database at `url`, as dicts by their primary key."""
    engine = sa.create_engine(url.replace("postgresql:", "postgresql+psycopg:"), poolclass=sa.NullPool)
    (reflected := sa.MetaData()).reflect(engine)
    with engine.connect() as connection:
        return {
            name: {
                ",".join(str(row[column.name]) for column in table.primary_key): dict(row)
                for row in connection.execute(sa.select(table)).mappings()
            }
            for name, table in reflected.tables.items()
            if name != "alembic_version"
        }


def list_differences(expected, actual, path=""):
    """Return the paths at which `actual` differs from `expected`. `actual` may have further keys."""
    if isinstance(expected, dict) and isinstance(actual, dict):
        pairs = [(key, value, actual.get(key, "<missing>")) for key, value in expected.items()]
    elif isinstance(expected, list) and isinstance(actual, list) and len(expected) == len(actual):
        pairs = [(index, *pair) for index, pair in enumerate(zip(expected, actual, strict=True))]
    else:
        is_close = (
            isinstance(expected, float)
            and isinstance(actual, float)
            and math.isclose(expected, actual, rel_tol=0, abs_tol=1e-6)
        )
        return [] if is_close or expected == actual else [f"{path}: {expected!r:.200} became {actual!r:.200}"]
    return [line for key, old, new in pairs for line in list_differences(old, new, f"{path}/{key}")]


def assert_preserved(expected, actual, changed_paths=()):
    """Assert that `actual` holds `expected`, except at the paths that match a pattern in `changed_paths`."""
    differences = list_differences(expected, actual)
    assert not [
        line for line in differences if not any(re.match(f"{path}: ", line) for path in changed_paths)
    ]


@dataclass(frozen=True)
class Upgrade:
    """A sample's rows before and after it was opened or restored into the database at `url`."""

    sample: Sample
    url: str
    old_tables: dict
    new_tables: dict


@pytest.fixture(scope="module")
def run_upgrade(request, tmp_path_factory):
    """Return a cached function that opens a sample's store, or restores the other database's backup."""

    @functools.cache
    def upgrade_sample(format_name, database, route):
        home = tmp_path_factory.mktemp("released") / "home"
        sample = Sample(format_name, database if route == "open" else OTHER_DATABASE[database])
        url = load_dump(sample, home if route == "open" else home.with_name("old"), request)
        old_tables = read_tables(url)
        if route == "restore" and database == "postgresql":
            url = request.getfixturevalue("cluster").create_database()
        elif route == "restore":
            url = f"sqlite:///{home / 'adequa.sqlite3'}"
        with Store(url if database == "postgresql" else home) as store:
            if route == "restore":
                (path := home.with_name("backup")).write_bytes(sample.read_file("backup"))
                restore_backup(store, path)
        return Upgrade(sample, url, old_tables, read_tables(url))

    return upgrade_sample


@pytest.fixture(params=FORMATS)
def format_name(request):
    return request.param


# A restore into SQLite reads the rows of the PostgreSQL sample too.
@pytest.mark.postgres
@pytest.mark.parametrize("route", ROUTES)
def test_every_stored_value_survives(run_upgrade, format_name, both_databases, route):
    upgrade = run_upgrade(format_name, both_databases, route)
    assert [name for name, rows in upgrade.old_tables.items() if not rows] == []
    # Revision 0005 draws the sample's order. A restore schedules refits, and holds back Prolific's payments.
    changed_paths = [r"/units/\d+/priority"] * (format_name == "format-1-stores")
    if route == "restore":
        changed_paths += [
            r"/studies/\d+/next_refresh_at",
            r"/campaigns/\d+/wanted",
            r"/seats/\d+/bonus_(state|at)",
        ]
    assert_preserved(upgrade.old_tables, upgrade.new_tables, changed_paths)


# The test above shows that both routes give the same rows, so the others take one route for each database.
@pytest.fixture
def route(database):
    return {"sqlite": "open", "postgresql": "restore"}[database]


@pytest.fixture
def database(both_databases):
    return both_databases


@pytest.fixture
def upgrade(run_upgrade, format_name, database, route):
    return run_upgrade(format_name, database, route)


@pytest.fixture
def expected(upgrade):
    return upgrade.sample.expected


@pytest.fixture
def store(upgrade, expected, prolific, database, home, request, monkeypatch):
    """Open a copy of the upgraded database, whose leases and credentials are as old as they were in it."""
    url = sa.make_url(upgrade.url)
    if database == "postgresql":
        monkeypatch.setenv(
            "ADEQUA_DATABASE_URL", request.getfixturevalue("cluster").create_database(url.database)
        )
    else:
        shutil.copytree(Path(url.database).parent, home, dirs_exist_ok=True)

    def postpone_expiry(tx):
        for table in ("tasks", "credentials", "api_tokens", "project_invitations"):
            statement = sa.text(f"UPDATE {table} SET expires_at = expires_at + :age")
            tx.connection.execute(statement, {"age": time.time() - expected["created_at"]})

    with Store() as store:
        store.write(postpone_expiry)
        yield store


@pytest.fixture
def prolific(expected, monkeypatch):
    with FakeProlific() as fake:
        vars(fake).update(expected["prolific"])
        monkeypatch.setenv("ADEQUA_PROLIFIC_URL", fake.url)
        monkeypatch.setenv("ADEQUA_PROLIFIC_TOKEN", TOKEN)
        yield fake


def test_commands_report_the_same_progress_scores_and_debts(store, expected, format_name, route):
    # Wording is not part of the format, and the `store` fixture postpones `expires_at`.
    changed_paths = [r"[^:]*/(warnings(/\d+)?|signature|summary|message|note|reason|expires_at)"]
    if route == "restore":
        changed_paths.append(r"/prolific status prolific/prolific/wanted")
    if format_name == "format-1-stores":  # The changelog of 0.3.0 lists these.
        changed_paths += [
            r"/list/studies/\d+/link(?=: .*workerId=)",
            r"/report [^/]*/criteria/\w+/(systems/\d+/(low|high|\w*rank\w*|cluster)|system_pairs/.*?)",
            r"/report translation/(translators|flags)/.*?",
        ]
    actual = {line: run_cli(f"{line} --json") for line in expected["commands"]}
    assert_preserved(expected["commands"], actual, changed_paths)


def normalize_export(text):
    """Return the rows of an export, with its settings parsed and each span replaced by what it marks."""
    rows = parse_rows(text)
    for row in rows:
        if row.get("adequa_settings"):
            row["adequa_settings"] = json.loads(row["adequa_settings"])
        if row.get("spans"):
            row["spans"] = json.loads(row["spans"])
            # 0.2.0 gave a check's original text as its `translation`, and ignored the formula guard in spans.
            translation = row.pop("translation")
            row["marked_text"] = row.get("shown") or translation
            for span in row["spans"]:
                if span.pop("text_length", None):
                    span["start"], span["end"] = span["start"] - 1, span["end"] - 1
    return rows


def test_exports_and_payment_sheets_keep_every_cell(store, expected, tmp_path):
    assert_preserved(
        {line: normalize_export(text) for line, text in expected["tables"].items()},
        {line: normalize_export(export_table(line, tmp_path)) for line in expected["tables"]},
    )


def test_stored_exports_reproduce_the_scores(format_name, tmp_path):
    expected = Sample(format_name, "sqlite").expected
    for name in ("rating", "ranking", "paid"):
        (path := tmp_path / f"{name}.csv").write_text(expected["tables"][f"export {name}"], encoding="utf-8")
        results = [
            expected["commands"][f"report {name} --method mean"],
            run_cli("analyze --method mean --json", path),
        ]
        old, new = (
            {
                (key, row["system"]): row["score"]
                for key, each in result["criteria"].items()
                for row in each["systems"]
            }
            for result in results
        )
        assert new == pytest.approx(old)


def test_links_sessions_and_passwords_still_work(store, expected, server):
    def get_status(path, **options):
        return httpx.get(server + path, trust_env=False, verify=False, **options).status_code

    def sign_in(**fields):
        return httpx.post(f"{server}/sign-in", data=fields, trust_env=False, verify=False).status_code

    assert get_status("/account", cookies=expected["requester_cookies"]) == 200
    assert sign_in(token=expected["sign_in_token"]) == 303
    assert sign_in(name=run_cli("user list --json")["requesters"][0], password=PASSWORD) == 303
    assert get_status(expected["report_path"]) == 200
    assert [get_status(f"{link}/state") for link in expected["withdrawn_links"]] == [404]
    (item, *_) = expected["leases"]["media"]["state"]["task"]["items"]
    image = httpx.get(server + item["media"]["url"], trust_env=False, verify=False).content
    assert image.startswith(b"\x89PNG")
    if token := expected.get("api_token"):
        assert get_status("/api/v1/studies", headers={"Authorization": f"Bearer {token}"}) == 200
        assert get_status(expected["project_invitation"]) == 200


def count_answers():
    return {study["study"]: study["answers"] for study in run_cli("list --json")["studies"]}


def test_raters_resume_their_tasks_and_new_raters_join(store, expected, server):
    answer_counts = count_answers()

    def submit_task(name, rater):
        answer_counts[name] += len(rater.state["task"]["items"])
        return rater.submit_tasks()

    for name, lease in expected["leases"].items():
        rater = SimulatedRater(server, lease["link"], lease["cookies"]).fetch_state()
        assert_preserved(lease["state"]["task"], rater.state["task"])
        while submit_task(name, rater).state["step"] == "task":
            pass
    submit_task("documents", SimulatedRater(server, expected["invitations"][0]).join())
    submit_task("paid", SimulatedRater(server, expected["open_link"]).join(workerId="simulated-6"))
    assert count_answers() == answer_counts


def test_every_kind_of_study_accepts_new_answers(store, home, server):
    answer_counts = count_answers()
    with run_fake_engines(home):
        for name in ("ranking", "questionnaire", "translation", "chat"):
            new_count = run_cli(f"simulate {name} --raters 2 --seed 1 --url {server} --json")["answers"]
            assert new_count > 0
            answer_counts[name] += new_count
    assert count_answers() == answer_counts


@pytest.mark.parametrize("route", ["open"])
def test_prolific_pays_what_the_released_version_would_have_paid(store, expected, prolific):
    for _ in range(2):
        run_cli("prolific sync prolific")
    assert {key: prolific.get_paid_cents(key) for key in prolific.submissions} == expected[
        "paid_cents_after_sync"
    ]
