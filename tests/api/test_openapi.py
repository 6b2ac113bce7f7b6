"""Schemathesis finds no server error, and no response that differs from the OpenAPI description."""

import os
import subprocess
import sys

import pytest
from helpers.studies import Rater

CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
EXAMPLE_COUNT = os.environ.get("ADEQUA_FUZZ_EXAMPLES", "15")


@pytest.mark.parametrize("database", ["sqlite", "postgresql"], indirect=True)
def test_generated_requests_conform_to_the_description(server, token, study, tmp_path):
    study.add_system("new", [f"new sentence {number}" for number in range(10)])
    Rater(*study.link.split("/s/")).join().rate_task(lambda item: len(item["translation"]))
    (tmp_path / "schemathesis.toml").write_text('[parameters]\n"path.name" = "weekly"\n')
    command = [sys.executable, "-m", "schemathesis.cli", "run", f"{server}/api/v1/openapi.json"]
    command += ["--header", f"Authorization: Bearer {token}", "--checks", CHECKS, "--seed", "1"]
    command += ["--phases", "coverage,fuzzing", "--max-examples", EXAMPLE_COUNT]
    # Deleting the study would turn every later request into a 404.
    for selection in ("--exclude-operation-id", "--include-operation-id"):
        process = subprocess.run(
            [*command, selection, "delete_study"],
            cwd=tmp_path,
            env=os.environ | {"no_proxy": "*"},
            capture_output=True,
            text=True,
        )
        assert process.returncode == 0, process.stdout[-6000:] + process.stderr[-2000:]
