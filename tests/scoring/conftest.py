import pytest
import stamina
from helpers.fake_judge import run_fake_judge


@pytest.fixture
def judge(home, store):
    """Run a fake judge that takes one call at a time, with no back-off between retries."""
    with run_fake_judge(home, concurrency=1) as server, stamina.set_testing(True, attempts=100, cap=True):
        yield server
