import os

import pytest
from helpers.load_generator import LoadGenerator
from helpers.server_processes import ForkServerClient, ServerProcess
from helpers.studies import require_dependency


@pytest.fixture
def database(both_databases):
    return both_databases


@pytest.fixture(scope="session")
def fork_server():
    require_dependency(hasattr(os, "fork"), "a system that can fork")
    client = ForkServerClient()
    with client.process:
        yield client


@pytest.fixture
def new_server(fork_server, tmp_path):
    """Yield a factory of unstarted servers. Each reads the database URL from the environment at start."""
    servers = []

    def create_server(*arguments):
        servers.append(ServerProcess(fork_server, tmp_path / f"server-{len(servers)}", arguments))
        return servers[-1]

    yield create_server
    for server in servers:
        if server.pid:
            server.stop_process()


@pytest.fixture
def load_generator(new_server):
    generator = LoadGenerator()
    yield generator
    generator.stop_raters()
