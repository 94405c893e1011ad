import pytest

from tests.service.running import running


@pytest.fixture(scope="session")
def client(cache, tmp_path_factory):
    """Talks to a real `nextbest serve` with the bundled models."""
    with running(tmp_path_factory.mktemp("server"), NEXTBEST_CACHE_DIR=str(cache)) as client:
        yield client
