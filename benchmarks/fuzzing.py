"""A long, seeded Schemathesis run against the bundled models."""

import tempfile
from pathlib import Path

from tests.service.fuzzing import fuzz
from tests.service.running import running, samples

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, running(Path(folder)) as client:
        print(fuzz(client, Path(folder), examples=9000, seed=2).stdout[-4000:])
        for status in ("200", "400", "404", "405", "409", "413", "422", "500", "503"):
            print(status, int(sum(samples(client, "nextbest_requests_total", status=status))))
