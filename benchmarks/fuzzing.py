"""A long, seeded Schemathesis run against a made-up model that has every feature type."""

import tempfile
from pathlib import Path

import nextbest
from tests.cohort import cohort, cohort_spec
from tests.service.fuzzing import fitted_to, fuzz
from tests.service.running import running, samples

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        home, spec = Path(folder), cohort_spec(cross_check=True) | {"name": "m", "diagnose": {}}
        model = nextbest.train(spec, home / "m", data=cohort())
        with running(home, "--models", home) as client:
            document = fitted_to(model, client.get("/openapi.json").json())
            print(fuzz(client, document, home, examples=10_000, seed=2).stdout[-6000:])
            for status in ("200", "400", "404", "409", "422", "500", "503"):
                print(status, int(sum(samples(client, "nextbest_requests_total", status=status))))
