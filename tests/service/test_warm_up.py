import os
import subprocess
import sys

import pytest

# In a process of its own, since other tests have compiled everything in this one.
SCRIPT = """
import sys, numba.core.event, nextbest
from nextbest.service.warmup import warm_up
from nextbest.plan.solvers import SOLVERS

names = "ascvd", "cvd", "heart"
ascvd, cvd, heart = (nextbest.load(f"{sys.argv[1]}/bundled/{name}") for name in names)
warm_up(ascvd), warm_up(cvd), warm_up(heart)
with numba.core.event.install_recorder("numba:compiler_lock") as compilations:
    person, patient = cvd.describe().example, heart.describe().example
    cvd.predict(person)
    for values in ({"age": 79.5}, {"known_cvd": True}, {"hdl": None}, {"smoker": False}):
        ascvd.frontier(ascvd.describe().example | values, budgets=[0, 1, 9], impute=True)
    for solver in SOLVERS:
        cvd.recommend(person, solver=solver, cost_function="linear", max_changes=1)
        cvd.recommend({"fiber_g": 3}, solver=solver, impute=True, indirect="replace", budget=1)
    cvd.frontier(person, budgets=[0, 1, 30], target_risk=0.1, max_alternatives=1, max_changes=None)
    cvd.recommend(person, solver="exact", max_changes=None, budget=9, time_limit=0.5)
    for known in range(len(patient) + 1):
        heart.diagnose(dict(list(patient.items())[:known]), budget_left=50, error_cost=99)
assert not compilations.buffer
assert "sklearn" not in sys.modules and "pandas" not in sys.modules
"""


@pytest.mark.slow
def test_no_request_waits_for_the_compiler_or_a_slow_import(cache):
    result = subprocess.run([sys.executable, "-c", SCRIPT, cache], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


ANSWERS = """
import sys, nextbest
cvd, heart = (nextbest.load(f"{sys.argv[1]}/bundled/{name}") for name in ("cvd", "heart"))
for age in range(40, 70):
    print(cvd.recommend(cvd.describe().example | {"age": age}), heart.diagnose({"age": age}))
"""


@pytest.mark.slow
def test_fresh_and_cached_kernels_agree_to_the_last_digit(cache, tmp_path):
    command, settings = [sys.executable, "-c", ANSWERS, cache], {"NUMBA_CACHE_DIR": str(tmp_path)}
    fresh, cached = (subprocess.check_output(command, env=os.environ | settings) for _ in range(2))
    assert fresh == cached
