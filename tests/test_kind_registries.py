"""Every kind of study is registered in every layer, and every module of tables is listed."""

import subprocess
import sys
from pathlib import Path

import pytest

import adequa
from adequa.cli.kinds import get_result_printer
from adequa.errors import InputError
from adequa.reports.reporter import Reporter, get_reporter
from adequa.simulation import Simulator, get_simulator
from adequa.studies.kinds.base import StudyKind
from adequa.studies.kinds.registry import KIND_NAMES, get_kind
from adequa.studies.store.migrations import TABLE_MODULES
from adequa.web.requester.kinds import get_kind_pages
from adequa.web.requester.kinds.base import KindPages

PACKAGE_DIRECTORY = Path(adequa.__file__).parent


@pytest.mark.parametrize("kind_name", KIND_NAMES)
def test_kind_is_registered_in_every_layer(kind_name):
    assert isinstance(get_kind(kind_name), StudyKind)
    assert isinstance(get_reporter(kind_name), Reporter)
    assert isinstance(get_kind_pages(kind_name), KindPages)
    assert isinstance(get_simulator(kind_name), Simulator)
    assert callable(get_result_printer(kind_name))
    assert get_kind(kind_name).spec_class.PARTICIPANTS_LABEL


@pytest.mark.parametrize("kind_name", KIND_NAMES)
def test_kind_has_required_web_assets(kind_name):
    expected_paths = [
        f"templates/kinds/{kind_name}_form.html",
        f"static/participant/kinds/{kind_name}.js",
        f"static/participant/kinds/{kind_name}.css",
        f"static/participant/strings/{kind_name}.en.json",
    ]
    assert [path for path in expected_paths if not (PACKAGE_DIRECTORY / "web" / path).is_file()] == []


@pytest.mark.parametrize("kind_name", KIND_NAMES)
def test_adjustable_settings_are_spec_fields(kind_name):
    kind = get_kind(kind_name)
    assert set(kind.adjustable_settings) <= kind.spec_class.model_fields.keys()


def test_unknown_kind_error_lists_the_kinds():
    with pytest.raises(InputError, match=f"'poll'. The kinds are {', '.join(KIND_NAMES)}"):
        get_kind("poll")


def test_every_tables_module_is_listed():
    paths = (PACKAGE_DIRECTORY / "studies").rglob("tables.py")
    modules = {".".join(path.relative_to(PACKAGE_DIRECTORY.parent).with_suffix("").parts) for path in paths}
    assert modules == set(TABLE_MODULES)


def test_importing_the_registry_imports_no_kind():
    code = "import sys, adequa.studies.kinds.registry; print([m for m in sys.modules if m.endswith('.kind')])"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"
