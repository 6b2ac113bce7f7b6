import sys
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from adequa.errors import StoreError
from adequa.studies.store import Store


@pytest.mark.parametrize(
    ("machine", "has_wheel"),
    [("x86_64", True), ("AMD64", True), ("arm64", True), ("ARM64", False), ("armv7l", False)],
)
def test_binary_driver_is_required_only_where_it_has_a_wheel(machine, has_wheel):
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    (binary,) = (each for each in map(Requirement, project["dependencies"]) if "binary" in each.extras)
    assert binary.marker.evaluate({"platform_machine": machine}) == has_wheel


def test_missing_client_library_is_named(monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "psycopg", None)
    with pytest.raises(StoreError, match="libpq"):
        Store(f"postgresql:///adequa?host={tmp_path}")
