"""An isolated adequa installation with its own database, and its commands, library and servers."""

import json
import os
import re
import secrets
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import httpx
import psycopg
import sqlalchemy as sa

from benchmarks.speed import meter
from benchmarks.speed.inputs import PAIR
from benchmarks.speed.meter import CaseError, Usage

ADEQUA = [sys.executable, "-m", "adequa"]
HOST = "127.0.0.1"
DATABASE_VARIABLE = "ADEQUA_DATABASE_URL"
_ROOT = Path(__file__).parents[2]


def is_postgresql() -> bool:
    return bool(os.environ.get(DATABASE_VARIABLE))


def execute_admin_sql(statement: str) -> psycopg.Cursor[Any]:
    url = os.environ[DATABASE_VARIABLE].replace("+psycopg", "", 1)
    with psycopg.connect(url, autocommit=True) as connection:
        return connection.execute(statement)


@dataclass(frozen=True)
class Study:
    name: str
    # The participants' path, as in /s/LINK.
    path: str
    creation_usage: Usage

    @property
    def dashboard(self) -> str:
        return f"/studies/{self.name}"


class Installation:
    def __init__(self, home: Path, database_url: str | None) -> None:
        self.home, self.database_url = home, database_url
        # Drop the operator's settings, so that no real engine or marketplace can be called.
        inherited = {
            name: value for name, value in os.environ.items() if not re.match("ADEQUA_|PROLIFIC_", name)
        }
        self.environment = inherited | {"ADEQUA_HOME": str(home), "PYTHONPATH": str(_ROOT)}
        if database_url:
            self.environment[DATABASE_VARIABLE] = database_url
        self._stdout_path = home / "printed"

    def time_command(self, *arguments: object, output_path: Path | None = None) -> Usage:
        """Run a command and return its usage. The output size is that of `output_path`, or else of stdout."""
        usage = meter.measure_command([*ADEQUA, *arguments], self._stdout_path, self.environment)
        return replace(usage, output_bytes=output_path.stat().st_size) if output_path else usage

    def read_json_output(self) -> Any:
        """Parse and return the JSON output of the latest command."""
        return json.loads(self._stdout_path.read_bytes())

    def run_json_command(self, *arguments: object) -> Any:
        self.time_command(*arguments, "--json")
        return self.read_json_output()

    def time_library_call(self, function: str, *arguments: object, **keywords: object) -> Usage:
        call = json.dumps([function, arguments, keywords], default=str)
        meter.measure_command(
            [sys.executable, "-m", "benchmarks.speed.library_call", call], self._stdout_path, self.environment
        )
        return Usage(**self.read_json_output())

    def create_study(self, name: str, *options: object) -> Study:
        usage = self.time_command("new", name, "--pair", PAIR, "--no-screening", *options, "--json")
        return Study(name, httpx.URL(self.read_json_output()["link"]).path, usage)

    @contextmanager
    def run_server(self) -> Iterator["Server"]:
        command = [*ADEQUA, "serve", "--host", HOST, "--port", "0"]
        log = self.home / f"server-{secrets.token_hex(4)}.log"
        with (
            log.open("w") as log_file,
            subprocess.Popen(
                command, stdout=subprocess.PIPE, stderr=log_file, text=True, env=self.environment
            ) as process,
        ):
            try:
                if not (address := re.search(rf"{HOST}:(\d+)", process.stdout.readline())):
                    raise CaseError(f"The server did not start: {log.read_text()[-300:]}")
                server = Server(self, process.pid, int(address[1]))
                with server.client:
                    server.client.get("/sign-in").raise_for_status()
                    yield server
            finally:
                process.terminate()
                try:
                    process.wait(3)
                except subprocess.TimeoutExpired:
                    process.kill()


@contextmanager
def create_installation(home: Path) -> Iterator[Installation]:
    """Yield an installation. On PostgreSQL, create a temporary database on the configured server."""
    if not is_postgresql():
        yield Installation(home, None)
        return
    name = f"adequa_speed_{secrets.token_hex(6)}"
    url = sa.make_url(os.environ[DATABASE_VARIABLE]).set(database=name)
    execute_admin_sql(f"CREATE DATABASE {name}")
    try:
        yield Installation(home, url.render_as_string(hide_password=False))
    finally:
        execute_admin_sql(f"DROP DATABASE {name} WITH (FORCE)")


class Server:
    def __init__(self, installation: Installation, pid: int, port: int) -> None:
        self.installation, self.pid, self.port = installation, pid, port
        self.url = f"http://{HOST}:{port}"
        self.client = create_client(self.url)

    @cached_property
    def requester(self) -> httpx.Client:
        """The HTTP client, signed in as a requester."""
        token = self.installation.run_json_command("user", "link")["link"].rpartition("/")[2]
        self.client.post("/sign-in", data={"token": token}, follow_redirects=True).raise_for_status()
        return self.client

    def time_get(self, path: str) -> Usage:
        client = self.requester
        with meter.measure_processes(self.pid) as usage:
            usage.output_bytes = len(client.get(path).raise_for_status().content)
        return usage

    def time_upload(self, path: str, table: Path, **fields: str) -> Usage:
        """Post a form with a table of items."""
        fields["csrf"] = re.search(r'name="csrf" value="([^"]+)"', self.requester.get(path).text)[1]
        with table.open("rb") as file, meter.measure_processes(self.pid) as usage:
            response = self.requester.post(path, data=fields, files={"items": file})
        if response.is_error:
            raise CaseError(f"{path} answered {response.status_code}: {response.text[:300]}")
        return usage


def create_client(url: str) -> httpx.Client:
    return httpx.Client(base_url=url, timeout=meter.TIMEOUT_SECONDS, trust_env=False)
