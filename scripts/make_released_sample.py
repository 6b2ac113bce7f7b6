"""Write a sample of the current storage format, for `tests/released/`. All of its raters are simulated.

    python scripts/make_released_sample.py tests/released/format-N

For SQLite and for PostgreSQL, it writes a zip file with a dump of the database, its backup, and
`expected.json`: the output of commands, the exported tables, and the links and cookies that were issued.
"""

import json
import os
import re
import shutil
import sqlite3
import subprocess
import sys
import tempfile
import time
import zipfile
from contextlib import chdir, closing, contextmanager
from pathlib import Path

import httpx

REPOSITORY_ROOT = Path(__file__).resolve().parents[1]
sys.path.append(str(REPOSITORY_ROOT / "tests"))

from helpers.chat import ENGINES, run_fake_engines  # noqa: E402
from helpers.cli_runner import run_cli  # noqa: E402
from helpers.fake_judge import run_fake_judge  # noqa: E402
from helpers.fake_prolific import TOKEN, FakeProlific  # noqa: E402
from helpers.postgres import Cluster, find_postgres_bin_directory  # noqa: E402
from helpers.released_samples import (  # noqa: E402
    PASSWORD,
    PROLIFIC_ATTRIBUTES,
    SimulatedRater,
    export_table,
)

INPUTS = "--pair es-en --source source.txt --system A=a.txt --system B=b.txt"
SIMULATED_STUDIES = ("rating", "ranking", "questionnaire", "translation", "chat")


class Sample:
    """Builds studies through commands and HTTP, and collects what the tests need in `expected`."""

    def __init__(self, server, prolific):
        self.server, self.prolific = server, prolific
        self.commands = ["list", "list --owner second", "user list", "history list"]
        self.tables, self.expected = [], {"leases": {}, "invitations": [], "withdrawn_links": []}
        self.browser = httpx.Client(base_url=server, trust_env=False)

    def create_study(self, name, options):
        self.tables.append(f"export {name}")
        return run_cli(f"new {name} {options} --json")["link"]

    def invite_raters(self, name, options):
        return re.findall(r"/s/[\w-]+", run_cli(f"invite {name} {options}"))

    def record_lease(self, name, rater):
        self.expected["leases"][name] = rater.credentials | {"state": rater.fetch_state().state}

    def post_form(self, path, **fields):
        csrf = re.search(r'name="csrf" value="(\w+)"', self.browser.get("/account").text)[1]
        assert not self.browser.post(path, data={"csrf": csrf, **fields}).is_error


def write_inputs():
    shutil.copytree(REPOSITORY_ROOT / "examples", "examples")
    files = {
        "source.txt": [f"¿Dónde está la página {n}?" for n in range(12)],
        "reference.txt": [f"Where is page {n}, please?" for n in range(12)],
        "a.txt": [f"Where is the page numbered {n}?" for n in range(12)],
        # Every third translation equals A's, and the others start like a spreadsheet's formula.
        "b.txt": [
            f"=“Where” be leaf {n} 📄?" if n % 3 else f"Where is the page numbered {n}?" for n in range(12)
        ],
        "c.txt": [f"Which place has sheet {n}?" for n in range(12)],
        "documents.txt": [f"document {n // 6}" for n in range(12)],
    }
    for name, lines in files.items():
        Path(name).write_text("\n".join(lines) + "\n", encoding="utf-8")


def add_accounts(sample):
    token = re.search(r"/sign-in/([\w-]+)", run_cli("user link"))[1]
    assert sample.browser.post("/sign-in", data={"token": token}).status_code == 303
    sample.post_form("/account", password=PASSWORD, again=PASSWORD)
    sample.expected["requester_cookies"] = dict(sample.browser.cookies)
    sample.expected["sign_in_token"] = re.search(r"/sign-in/([\w-]+)", run_cli("user add second"))[1]
    httpx.post(f"{sample.server}/sign-in", data={"name": "second", "password": "wrong"}, trust_env=False)
    run_cli(f"new paused {INPUTS} --owner second --no-screening")
    run_cli("pause paused --owner second")


def add_simulated_studies(sample):
    engines = json.dumps(ENGINES, separators=(",", ":"))
    for name, options, rater_count in (
        ("rating", f"{INPUTS} --no-screening --aim items --max-per-person 20", 4),
        ("ranking", f"{INPUTS} --no-screening --protocol da --aim ranking --max-per-person 10", 3),
        ("questionnaire", "--from examples/questionnaire/study.toml --no-screening", 3),
        ("translation", "--from examples/translation/study.toml --no-screening", 5),
        ("chat", f"--from examples/chat/study.toml --set engines={engines} --set trials=2", 2),
    ):
        sample.create_study(name, options)
        run_cli(f"simulate {name} --raters {rater_count} --url {sample.server}")
    run_cli("review translation 3 --text", "A corrected sentence.")
    run_cli("add translation --source source.txt --mt a.txt")
    run_cli("chat sample chat")
    sample.commands += ["report rating --method mean", "report ranking --method mean"]
    sample.commands += [f"report {name}" for name in SIMULATED_STUDIES[2:]]
    sample.tables += [f"export translation --table {name}" for name in ("translations", "votes", "answers")]
    run_cli(f"translate source.txt --pair es-en --engine {ENGINES[0]}")
    image = Path("examples/protocols/sign.png").read_bytes()
    for index in range(9):
        (directory := Path("pictures", f"triad-{index // 3}")).mkdir(parents=True, exist_ok=True)
        (directory / f"{index}.png").write_bytes(image + bytes([index]))
    run_cli(f"new pictures --kind chat --pair en-es --set engines={engines} --pictures pictures")
    Path("times.csv").write_text(
        "accept_time,submit_time\n"
        + "".join(f"2026-01-05 10:{n:02}:00,2026-01-05 10:{n + 4:02}:00\n" for n in range(0, 50, 5))
    )
    run_cli("history import times.csv --pair es-en --task-size 10 --reward 0.7")


def add_paid_study(sample):
    link = sample.create_study(
        "paid",
        f"{INPUTS} --reference reference.txt --protocol esa --no-screening --ratings-per-item 5 "
        "--task-size 6 --reward 0.70 --budget 30 --fee-rate 0.2 --id-parameter workerId --set checks=true",
    )
    raters = [SimulatedRater(sample.server, link).join(workerId=f"simulated-{n}") for n in range(1, 6)]
    task_path, corrections = f"tasks/{raters[0].state['task']['id']}", raters[0].build_answers(offset=7)
    raters[0].submit_tasks().post(task_path, answers=corrections)
    for rater in raters[:4]:
        rater.submit_tasks().post("finish").post("survey", answers={"comments": "Simulated, ñ."})
    run_cli("paid paid --rater p1 --rater p3")
    raters[0].post("resume").submit_tasks().post("finish")
    run_cli("exclude paid p2")
    run_cli("erase paid p3 --yes")
    sample.record_lease("paid", raters[4].submit_tasks())
    sample.expected["report_path"] = re.search(r"/r/[\w-]+", run_cli("share paid"))[0]
    sample.expected["open_link"] = link
    sample.commands += ["payments paid", "report paid --method mean", f"codes paid {raters[3].state['code']}"]
    sample.tables.append("payments paid")


def add_other_rating_studies(sample):
    sample.create_study(
        "documents",
        f"{INPUTS} --documents documents.txt --protocol da --no-screening --invitation-only "
        "--ratings-per-item 3 --task-size 4 --set in_order=true",
    )
    used, unused, withdrawn = sample.invite_raters("documents", "used unused withdrawn")
    sample.record_lease("documents", SimulatedRater(sample.server, used).join().submit_tasks())
    sample.post_form("/studies/documents/invitations/replace", rater="p3")
    sample.expected["invitations"].append(unused)
    sample.expected["withdrawn_links"].append(withdrawn)
    link = sample.create_study(
        "media", "--from examples/protocols/signs.csv --pair es-en --protocol da --no-screening"
    )
    sample.record_lease("media", SimulatedRater(sample.server, link).join())
    sample.create_study("screened", INPUTS)


def add_complete_study(sample):
    link = sample.create_study("complete", f"{INPUTS} --protocol da --no-screening --ratings-per-item 2")
    for _ in range(2):
        rater = SimulatedRater(sample.server, link).join()
        while rater.state["step"] == "task":
            rater.submit_tasks()
    run_cli("forecast --pair es-en --items 100")


def add_prolific_study(sample):
    sample.create_study(
        "prolific",
        f"{INPUTS} --protocol da --no-screening --ratings-per-item 3 --task-size 4 --reward 0.70 --budget 30 "
        "--set survey=false",
    )
    run_cli("prolific publish prolific --minutes 2 --places 6 --confirm 30")
    submissions = []
    for task_count in (2, 1, 3, 1):
        key, link, query = sample.prolific.start_submission()
        rater = SimulatedRater(sample.server, link).join(**query)
        while task_count and rater.state["step"] == "task":
            rater.submit_tasks()
            task_count -= 1
        submissions.append((key, rater.post("finish").state["code"]))
    _, link, query = sample.prolific.start_submission()
    sample.record_lease("prolific", SimulatedRater(sample.server, link).join(**query))
    sample.commands += ["prolific status prolific", "payments prolific"]
    return submissions


def add_project(sample):
    run_cli("project new team")
    run_cli("project add team second --role editor")
    run_cli("project move team paid")
    sample.expected["project_invitation"] = re.search(r":\d+(/\S+)", run_cli("project invite team"))[1]
    sample.expected["api_token"] = token = run_cli("token create ci --json")["token"]
    run_cli("token create revoked --read-only --days 30")
    run_cli("token revoke revoked")
    headers = {"Authorization": f"Bearer {token}", "Idempotency-Key": "0123456789abcdef"}
    url = f"{sample.server}/api/v1/studies/documents/invitations"
    httpx.post(url, json={"names": ["by API"]}, headers=headers, trust_env=False).raise_for_status()
    sample.commands += ["project show team", "token list"]


def add_standing_study(sample):
    options = (
        "--documents documents.txt --protocol cesa --no-screening --invitation-only --ratings-per-item 2"
    )
    sample.create_study("standing", f"{INPUTS} --reference reference.txt {options} --system C=c.txt")
    with run_fake_judge(Path(os.environ["ADEQUA_HOME"])):
        run_cli("score standing --scorer chrf --scorer judge --max-calls 10 --yes")
    Path("earlier.csv").write_text(
        "rater,system,segment,score\n" + "".join(f"simulated,A,{n},{60 + n}\n" for n in range(1, 7))
    )
    run_cli("withdraw standing C")
    (link,) = sample.invite_raters("standing", "annotator --quota 24")
    rater = SimulatedRater(sample.server, link).join().submit_tasks()
    rater.post(f"tasks/{rater.state['task']['id']}/draft", answers=rater.build_answers()[:2])
    sample.record_lease("standing", rater)
    run_cli("import ranking earlier.csv")
    link = sample.create_study("review", "--from examples/protocols/lqa.toml --ratings-per-item 3")
    SimulatedRater(sample.server, link).join().submit_tasks()
    sample.record_lease("review", SimulatedRater(sample.server, link).join())
    sample.commands += ["score standing", "annotators standing"]


BUILDERS = [
    add_accounts,
    add_simulated_studies,
    add_paid_study,
    add_other_rating_studies,
    add_complete_study,
    add_project,
    add_standing_study,
]


@contextmanager
def run_server():
    command = [sys.executable, "-m", "adequa", "serve", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield re.search(r"http://[\d.]+:\d+", process.stdout.readline())[0]
        finally:
            process.terminate()


def dump_database(cluster):
    if cluster is None:
        with closing(sqlite3.connect(Path(os.environ["ADEQUA_HOME"], "adequa.sqlite3"))) as connection:
            return "\n".join(connection.iterdump())
    program = (cluster.bin_directory / "initdb").resolve().with_name("pg_dump")
    command = [program, "--inserts", "--no-owner", os.environ["ADEQUA_DATABASE_URL"]]
    # Lines such as `\restrict` are commands of psql, which the server rejects.
    return re.sub(r"(?m)^\\(un)?restrict .*\n", "", subprocess.check_output(command, text=True))


def write_sample(output_path, cluster):
    with (
        tempfile.TemporaryDirectory() as directory,
        chdir(directory),
        FakeProlific() as prolific,
        run_fake_engines(Path(directory, "home")),
        zipfile.ZipFile(output_path, "w", zipfile.ZIP_LZMA) as archive,
    ):
        os.environ["ADEQUA_HOME"] = str(Path(directory, "home"))
        os.environ["ADEQUA_DATABASE_URL"] = cluster.create_database() if cluster else ""
        os.environ["ADEQUA_PROLIFIC_URL"], os.environ["ADEQUA_PROLIFIC_TOKEN"] = prolific.url, TOKEN
        write_inputs()
        with run_server() as server:
            sample = Sample(server, prolific)
            for build in BUILDERS:
                build(sample)
            submissions = add_prolific_study(sample)
        # Two submissions are paid before the dump, and two await their review.
        for index, (key, code) in enumerate(submissions):
            prolific.enter_code(key, code)
            if index == 1:
                run_cli("prolific sync prolific")
        expected = sample.expected | {
            "created_at": time.time(),
            "commands": {line: run_cli(f"{line} --json") for line in sample.commands},
            "tables": {line: export_table(line, Path(directory)) for line in sample.tables},
            "prolific": json.loads(
                json.dumps({name: getattr(prolific, name) for name in PROLIFIC_ATTRIBUTES})
            ),
        }
        run_cli("backup backup")
        archive.write("backup")
        archive.writestr("database.sql", dump_database(cluster))
        run_cli("prolific sync prolific")
        expected["paid_cents_after_sync"] = {
            key: prolific.get_paid_cents(key) for key in prolific.submissions
        }
        archive.writestr("expected.json", json.dumps(expected, ensure_ascii=False, indent=1))


def main():
    output_directory = Path(sys.argv[1]).resolve()
    output_directory.mkdir()
    write_sample(output_directory / "sqlite.zip", None)
    cluster = Cluster(find_postgres_bin_directory())
    try:
        write_sample(output_directory / "postgresql.zip", cluster)
    finally:
        cluster.remove()


if __name__ == "__main__":
    main()
