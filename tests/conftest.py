import os
import shutil
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")

PUBLIC_DATA_DIRECTORY = Path(
    os.environ.get("ADEQUA_TEST_DATA", Path(__file__).parents[2] / "shared" / "data")
)
TESTS_DIRECTORY = Path(__file__).parent


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="Run the first case of each test without a marker.")
    parser.addoption("--judge-url", help="Also run the live_judge tests, against this OpenAI-compatible URL.")


# Runs before pytest's own hook, so that `-m` sees the inferred markers.
@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    slow_entries = set((TESTS_DIRECTORY / "slow_tests.txt").read_text(encoding="utf-8").splitlines())
    for item in items:
        for marker in infer_markers(item, slow_entries):
            item.add_marker(marker)
    has_judge = config.getoption("--judge-url")
    selected = [item for item in items if has_judge or not item.get_closest_marker("live_judge")]
    if config.getoption("--quick"):
        selected = select_quick_tests(selected)
    config.hook.pytest_deselected(items=list(set(items) - set(selected)))
    items[:] = selected


def get_function_id(item):
    """Return the node id of `item` without its parameters."""
    return item.nodeid.partition("[")[0]


def infer_markers(item, slow_entries):
    """Return the markers that follow from the directory, fixtures and parameters of `item`."""
    directory = item.path.relative_to(TESTS_DIRECTORY).parts[0]
    parameters = item.callspec.params.values() if hasattr(item, "callspec") else ()
    function_id = get_function_id(item)
    conditions = {
        "browser": directory == "browser",
        "faults": directory == "faults",
        "postgres": "cluster" in item.fixturenames
        or any(isinstance(value, str) and value == "postgresql" for value in parameters),
        "slow": "data" in item.fixturenames or {function_id, function_id.partition("::")[0]} & slow_entries,
    }
    return [marker for marker, applies in conditions.items() if applies]


def select_quick_tests(items):
    """Return the first case of each test function that needs no browser, PostgreSQL, fault or long run."""
    first_cases = {}
    for item in items:
        if not any(map(item.get_closest_marker, ("browser", "postgres", "faults", "slow"))):
            first_cases.setdefault(get_function_id(item), item)
    return list(first_cases.values())


@pytest.fixture(scope="session")
def data():
    """Return the directory of the public data sets, whose licences exclude them from this repository."""
    if not PUBLIC_DATA_DIRECTORY.is_dir():
        pytest.skip("needs the public data sets: set ADEQUA_TEST_DATA to their directory")
    return PUBLIC_DATA_DIRECTORY


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """Set ADEQUA_HOME to a temporary directory, so that no test touches the developer's studies."""
    monkeypatch.setenv("ADEQUA_HOME", str(tmp_path / "home"))
    monkeypatch.delenv("ADEQUA_DATABASE_URL", raising=False)
    return tmp_path / "home"


@pytest.fixture(scope="session")
def cluster():
    from helpers.postgres import Cluster, find_postgres_bin_directory
    from helpers.studies import require_dependency

    postgres_cluster = Cluster(require_dependency(find_postgres_bin_directory(), "PostgreSQL's initdb"))
    yield postgres_cluster
    postgres_cluster.remove()


@pytest.fixture
def database():
    """Return the backend that `store` opens. Store tests override this with `both_databases`."""
    return "sqlite"


@pytest.fixture(params=["sqlite", "postgresql"])
def both_databases(request):
    return request.param


@pytest.fixture(scope="session")
def migrated_home(tmp_path_factory):
    """Return a migrated home directory. Copying it is faster than migrating for each test."""
    from adequa.studies.store import Store

    with Store(tmp_path_factory.mktemp("migrated") / "home") as template_store:
        return template_store.location


@pytest.fixture(scope="session")
def migrated_database(cluster):
    from adequa.studies.store import Store

    with Store(cluster.create_database()) as template_store:
        return template_store.engine.url.database


@pytest.fixture
def store(home, database, request, monkeypatch):
    from adequa.formats.tables.writer import DATABASE_FILE
    from adequa.studies.store import Store

    if database == "postgresql":
        cluster, template_name = map(request.getfixturevalue, ("cluster", "migrated_database"))
        monkeypatch.setenv("ADEQUA_DATABASE_URL", cluster.create_database(template=template_name))
    elif not (home / DATABASE_FILE).exists():
        shutil.copytree(request.getfixturevalue("migrated_home"), home, dirs_exist_ok=True)
    with Store() as test_store:
        yield test_store


@pytest.fixture
def server(store):
    """Run a real server on `store` and yield its base URL."""
    from adequa.web.server import run_temporary_server

    with run_temporary_server(store) as url:
        yield url
