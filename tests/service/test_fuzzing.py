import pytest

from tests.service.fuzzing import fuzz
from tests.service.running import samples


@pytest.mark.slow
def test_generated_requests_get_documented_replies_and_never_a_5xx(client, tmp_path):
    result = fuzz(client, tmp_path, examples=100, seed=1)
    assert result.returncode == 0, result.stdout[-5000:]
    assert sum(samples(client, "nextbest_requests_total", route="/recommend", status="200")) > 10
