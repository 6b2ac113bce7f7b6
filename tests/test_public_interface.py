"""Pins the public interface: commands and options, the keys of `--json` output, and export columns.

Dataclass fields are published through `asdict`, so an internal rename can change these unnoticed.
After an intended change, rerun this file in one process with ADEQUA_UPDATE_SNAPSHOT=1 and review
the diff of public_interface.json.
"""

import csv
import gzip
import json
import os
import random
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import polars as pl
import pytest
from helpers.cli_runner import run_cli
from helpers.fake_prolific import TOKEN, FakeProlific
from helpers.paid_studies import ProlificWorker, Worker, make_paid_study, publish_study
from helpers.studies import Rater, build_sample_inputs, make_study
from typer.main import get_command

from adequa.cli import app
from adequa.studies import public_url
from adequa.studies.jobs import maintenance
from adequa.studies.store import Store

SNAPSHOT_PATH = Path(__file__).with_name("public_interface.json")
RELEASED_DIRECTORY = Path(__file__).parent / "released" / "format-1"

# Objects whose keys are data, such as the names of criteria or systems. Their keys are recorded as "*".
DATA_KEYED_OBJECTS = {"categories", "criteria", "indicators", "raters"}

NEW_STUDY = "new fresh --pair es-en --source source.txt --system A=a.txt"
# Each command line runs with --json, after the fixtures and setup command lines listed for it.
JSON_CASES = {
    "add fresh --source source.txt --system B=b.txt": [NEW_STUDY],
    "analyze ratings.csv --scale 1-5 --gold gold.csv --metrics metrics.csv --by document --compare A B": [],
    "analyze rating.xlsx --method mean": [],
    "analyze spans.csv": [],
    "annotators demo-rating": [],
    "audit translations.csv --pair es-en --references references.csv": [],
    "backup copy.backup": [],
    "chat invite demo-chat": ["simulate demo-chat --clear"],
    "chat sample demo-chat": [],
    "codes study unknown": ["marketplace_study"],
    "consensus translations.csv --pair es-en --references references.csv": [],
    "convert ratings.csv -o converted.csv": [],
    "curve ratings.csv --scale 1-5 --gold gold.csv": [],
    "engines": [],
    "export demo-rating -o export.csv": [],
    "forecast --pair en-es --items 20 --budget 30 --deadline 2d": [],
    "forecast --study study": ["running_study"],
    "gate fresh --baseline A --candidate B": [NEW_STUDY, "add fresh --system B=b.txt"],
    "import study --study earlier": ["earlier_study"],
    "replace fresh --system A=b.txt": [NEW_STUDY],
    "withdraw fresh A": [NEW_STUDY, "add fresh --system B=b.txt"],
    "history import ratings.csv --pair es-en --gold gold.csv": [],
    "history import batch.csv --pair en-es": [],
    "history list": ["history import ratings.csv batch.csv --pair en-es"],
    "invite demo-try": [],
    "list": [],
    "project new team": [],
    "project list": ["project new team"],
    "project show team": ["project new team", "project invite team"],
    "project invite team": ["project new team"],
    "token create ci": [],
    "token list": ["token create ci --days 1"],
    "move": ["empty_postgres_database"],
    NEW_STUDY: [],
    "paid study --rater p1": ["marketplace_study"],
    "paid study --rater p1 --undo": ["marketplace_study", "paid study --rater p1"],
    "payments study": ["marketplace_study"],
    "prolific quote study --places 2": ["prolific_study"],
    "prolific status study": ["prolific_study"],
    "prolific sync study": ["prolific_study"],
    "questionnaire questionnaire.xlsx": [],
    "rate demo-translation": [],
    "reassign demo-try Ana": ["invite demo-try Ana --quota 4"],
    "replay ratings.csv --scale 1-5 --gold gold.csv --budget 60": [],
    "report demo-chat": [],
    "report demo-questionnaire": [],
    "report demo-rating": [],
    "report demo-translation": [],
    "restore copy.backup --replace": ["backup copy.backup"],
    "review demo-translation 1": [],
    "review demo-translation 1 --text Revised": [],
    "score --source source.txt --reference b.txt --system A=a.txt --scorer chrf": [],
    "scorers": [],
    "simulate fresh --raters 1": [f"{NEW_STUDY} --no-screening --ratings-per-item 1"],
    "simulate demo-rating --clear": [],
    "user add guest": [],
    "user link": [],
    "user list": [],
}
EXPORT_CASES = [
    *(
        f"demo-{kind} -o export.{suffix}"
        for kind in ("rating", "questionnaire", "translation", "chat")
        for suffix in ("csv", "jsonl", "xlsx")
    ),
    *(
        f"demo-translation --table {table} -o export.csv"
        for table in ("translations", "votes", "references", "answers", "participants")
    ),
]


def assert_matches_snapshot(section, case, actual):
    snapshot = json.loads(SNAPSHOT_PATH.read_text(encoding="utf-8"))
    if os.environ.get("ADEQUA_UPDATE_SNAPSHOT"):
        snapshot.setdefault(section, {})[case] = actual
        SNAPSHOT_PATH.write_text(json.dumps(snapshot, indent=1, sort_keys=True) + "\n", encoding="utf-8")
    assert actual == snapshot[section][case]


def collect_key_paths(value, path=""):
    """Return the dotted path of every key nested in `value`. "[]" stands for any list index."""
    if isinstance(value, list):
        return set().union(*(collect_key_paths(element, f"{path}[]") for element in value))
    if not isinstance(value, dict):
        return set()
    is_data_keyed = path.rpartition(".")[2] in DATA_KEYED_OBJECTS
    children = [(f"{path}.{'*' if is_data_keyed else key}", child) for key, child in value.items()]
    return set().union(*({key_path} | collect_key_paths(child, key_path) for key_path, child in children))


def collect_command_options(command, path=()):
    """Map each command's name to its sorted option flags, preceded by one "ARGUMENT" per argument."""
    flags = [flag for parameter in command.params for flag in (*parameter.opts, *parameter.secondary_opts)]
    arguments = ["ARGUMENT" for flag in flags if not flag.startswith("-")]
    options = {" ".join(path): arguments + sorted(flag for flag in flags if flag.startswith("-"))}
    for name, subcommand in getattr(command, "commands", {}).items():
        options |= collect_command_options(subcommand, (*path, name))
    return options


def read_export_columns(path):
    """Return the file's column names, by sheet for a workbook, or its key paths for JSON Lines."""
    if path.suffix == ".xlsx":
        import openpyxl

        with closing(openpyxl.load_workbook(path, read_only=True)) as workbook:
            return {sheet.title: list(next(sheet.values)) for sheet in workbook}
    lines = path.read_text(encoding="utf-8-sig").splitlines()
    if path.suffix == ".jsonl":
        return sorted(collect_key_paths([json.loads(line) for line in lines]))
    return next(csv.reader(lines))


def write_input_files(directory):
    generator = random.Random(0)
    ratings, gold, metrics, translations, references = [], [], [], [], []
    for segment in range(1, 13):
        for system, system_quality in {"A": 4, "B": 3, "C": 2}.items():
            item = {"segment": segment, "system": system}
            quality = system_quality + generator.choice((-1, 0, 1))
            gold.append(item | {"score": quality})
            metrics.append(item | {"comet": quality + generator.random()})
            for rater in generator.sample(range(6), 4):
                score = min(5, max(1, quality + generator.choice((-1, 0, 0, 1))))
                ratings.append(item | {"document": f"d{segment % 3}", "rater": f"r{rater}", "score": score})
        words = f"Bus {segment} departs at twelve outside the old station".split()
        references.append({"segment": segment, "reference": " ".join(words)})
        machine_output = f"The number {segment} bus will leave from the old station at noon."
        texts = [machine_output, *(" ".join(generator.sample(words, len(words))) for _ in range(3))]
        translations += [
            {"segment": segment, "translator": f"t{index}", "text": text, "mt": machine_output, "seconds": 30}
            for index, text in enumerate(texts)
        ]
    mturk_batch = [
        {"HITId": "H", "Reward": "$0.60", "CreationTime": "Mon Nov 07 00:00:00 PST 2016"}
        | {"AssignmentId": f"A{index}", "WorkerId": f"W{index}", "AssignmentStatus": "Approved"}
        | {"AcceptTime": f"Mon Nov 07 0{index}:00:00 PST 2016", "WorkTimeInSeconds": 600}
        | {"SubmitTime": f"Mon Nov 07 0{index}:10:00 PST 2016"}
        for index in range(1, 9)
    ]
    tables = {"ratings": ratings, "gold": gold, "metrics": metrics, "batch": mturk_batch}
    for name, rows in (tables | {"translations": translations, "references": references}).items():
        pl.DataFrame(rows).write_csv(directory / f"{name}.csv")
    for name, text in {"source": "Hola.", "a": "Hello.", "b": "Hi."}.items():
        (directory / f"{name}.txt").write_text(f"{text}\n")
    for name in ("rating.xlsx", "questionnaire.xlsx"):
        shutil.copy(RELEASED_DIRECTORY / name, directory)
    shutil.copy(RELEASED_DIRECTORY.with_name("format-1-spans.csv"), directory / "spans.csv")


@pytest.fixture(scope="module")
def template_directory(tmp_path_factory):
    """Return a directory with the input files and a migrated database that has all four study kinds."""
    directory = tmp_path_factory.mktemp("interface")
    write_input_files(directory)
    (directory / "home").mkdir()
    with closing(sqlite3.connect(directory / "home" / "adequa.sqlite3")) as connection:
        connection.execute("PRAGMA synchronous = OFF")
        dump = gzip.decompress((RELEASED_DIRECTORY / "database.sql.gz").read_bytes())
        connection.executescript(dump.decode())
    with Store(directory / "home"):
        return directory


@pytest.fixture
def working_directory(template_directory, tmp_path, monkeypatch):
    shutil.copytree(template_directory, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def empty_postgres_database(cluster, monkeypatch):
    monkeypatch.setenv("ADEQUA_DATABASE_URL", cluster.create_database())


@pytest.fixture
def running_study(store, server):
    study = make_study(store, build_sample_inputs(10), task_size=10, ratings_per_item=6, survey=False)
    for rater_index in range(3):
        rater = Rater(server, study.link).join()
        for _ in range(2):
            rater.rate_task(
                lambda item, offset=rater_index: 1 + (sum(item["translation"].encode()) + offset) % 5
            )


@pytest.fixture
def earlier_study(store, server):
    make_study(store)
    Rater(server, make_study(store, name="earlier").link).join().rate_task()


@pytest.fixture
def marketplace_study(store, server):
    study = make_paid_study(store, id_parameter="wid", budget=30)
    Worker(server, study.link, {"wid": "ann"}).join().complete_tasks(1)


@pytest.fixture
def prolific_study(store, server, monkeypatch):
    monkeypatch.setattr(maintenance, "sync_due_campaigns", lambda _: None)
    public_url.save_base_url(store, server)
    with FakeProlific(None) as prolific:
        monkeypatch.setenv("ADEQUA_PROLIFIC_URL", prolific.url)
        monkeypatch.setenv("ADEQUA_PROLIFIC_TOKEN", TOKEN)
        publish_study(store, make_paid_study(store), places=2)
        ProlificWorker(server, prolific).join().complete_tasks(1).submit_code()
        yield


def test_cli_interface_matches_snapshot():
    options = collect_command_options(get_command(app))
    assert_matches_snapshot("commands", "adequa", {name: " ".join(flags) for name, flags in options.items()})


def test_every_json_command_has_a_case():
    options = collect_command_options(get_command(app))
    json_commands = [name for name, flags in options.items() if "--json" in flags]
    assert json_commands
    assert [
        name for name in json_commands if not any(f"{line} ".startswith(f"{name} ") for line in JSON_CASES)
    ] == []


@pytest.mark.parametrize(
    "command_line",
    [pytest.param(line, marks=[pytest.mark.postgres] if line == "move" else []) for line in JSON_CASES],
)
def test_json_keys_match_the_snapshot(command_line, working_directory, request):
    for setup in JSON_CASES[command_line]:
        if setup.isidentifier():
            request.getfixturevalue(setup)
        else:
            run_cli(setup)
    assert_matches_snapshot("json", command_line, sorted(collect_key_paths(run_cli(command_line, "--json"))))


@pytest.mark.parametrize("arguments", EXPORT_CASES)
def test_export_columns_match_the_snapshot(arguments, working_directory):
    run_cli(f"export {arguments}")
    columns = read_export_columns(working_directory / arguments.split()[-1])
    assert_matches_snapshot("exports", arguments, columns)
