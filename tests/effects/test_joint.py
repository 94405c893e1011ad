import tracemalloc
from functools import cache

import numpy as np
import pandas as pd
import pytest

import nextbest
from nextbest.fitted.kernel_sums import decay
from nextbest.spec.model_toml import read_spec
from nextbest.training.data.reading import read_dataset
from nextbest.training.joint import fit_joint
from tests.cohort import FEATURES, QUICK, cohort, cohort_spec, people, write_spec

TABLE = cohort()
OUTPUTS = {"pressure": TABLE.pressure.to_numpy(), "snores": (TABLE.snores == "yes").to_numpy(float)}


def design(rows):
    columns = [rows[name] for name in ("age", "smokes", "fibre", "sleep", "dose")]
    columns += [rows.walks.isin(["yes", True]), rows.stress.map(FEATURES["stress"]["values"].index)]
    columns += [
        rows[name] == value for name in ("region", "diet") for value in FEATURES[name]["values"]
    ]
    return np.column_stack(columns).astype(float)


def squared_distances(rows):
    return (((design(rows)[:, None] - design(TABLE)) / np.ptp(design(TABLE), axis=0)) ** 2).sum(
        axis=2
    )


def nadaraya_watson(distances, name, sigma):
    weights = np.exp(-(distances - distances.min(axis=1, keepdims=True)) / (2 * sigma**2))
    return weights @ OUTPUTS[name] / weights.sum(axis=1)


def test_decay_is_the_exponential():
    xs = np.concatenate([[0, 1e-12, 700, 1e300], np.linspace(0, 70, 500)])
    np.testing.assert_allclose([decay(x) for x in xs], np.exp(-xs), rtol=0, atol=1e-15)


@cache
def trained(bandwidth):
    settings = {"bandwidth": bandwidth} if bandwidth else {"effects": "joint"}
    return nextbest.train(cohort_spec(blend=True, **settings) | {"name": "joint"}, data=TABLE)


@pytest.mark.parametrize("mode", ["anchored", "replace"])
@pytest.mark.parametrize("bandwidth", [None, 0.02, 0.5])
def test_effects_follow_the_papers_formula(mode, bandwidth):
    model = trained(bandwidth)
    sigmas = {name: fit.sigma for name, fit in model.describe().quality.indirect.items()}
    assert bandwidth is None or set(sigmas.values()) == {bandwidth}
    far_away = people(1)[0] | {"sleep": 500}
    for person in [*people(10), far_away]:
        plan = model.recommend(person, solver="lvp_bi", indirect=mode)
        distances = squared_distances(pd.DataFrame([person, plan.instance_after]))
        for name, bounds in {"pressure": (60, 200), "snores": (0, 1)}.items():
            before, after = nadaraya_watson(distances, name, sigmas[name])
            measured, result = (
                {"yes": 1, "no": 0}.get(v, v) for v in (person[name], plan.instance_after[name])
            )
            expected = after if mode == "replace" else np.clip(measured + after - before, *bounds)
            assert result == pytest.approx(expected, abs=1e-8)


def test_each_sigma_has_the_least_leave_one_out_error():
    model = trained(None)
    distances = squared_distances(TABLE) + np.diag(np.full(len(TABLE), np.inf))
    ladder = 8 / np.sqrt(2) ** np.arange(19)
    for name, fit in model.describe().quality.indirect.items():
        errors = [
            np.mean((nadaraya_watson(distances, name, s) - OUTPUTS[name]) ** 2) for s in ladder
        ]
        assert fit.sigma == pytest.approx(ladder[np.argmin(errors)])
        assert fit.r_squared == pytest.approx(1 - min(errors) / OUTPUTS[name].var(), abs=1e-4)


def test_fitting_holds_no_square_matrix(tmp_path):
    rows = 5000
    data = read_dataset(read_spec(write_spec(tmp_path, cohort_spec(), cohort(rows))), tmp_path)
    tracemalloc.start()
    fit_joint(data, None)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < rows * rows / 2


@pytest.mark.parametrize("effects", ["joint", "additive"])
def test_empty_indirect_cells_do_not_flatten_the_effects(train, effects):
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 10, 600).round(2)
    table = pd.DataFrame({"x": x, "z": np.where(rng.random(600) < 0.6, np.nan, 2 * x), "y": x > 3})
    features = {"x": {"role": "direct", "cost_down": 1, "advise_min": 2}, "z": {"role": "indirect"}}
    model = train(
        {
            "target": {"column": "y", "avoid": True},
            "recommend": QUICK | {"effects": effects},
            "features": features,
        },
        table,
    )
    after = model.recommend({"x": 9, "z": 18}, solver="lvp_bi").instance_after
    assert after == pytest.approx({"x": 2, "z": 4}, abs=0.2)


def test_only_joint_effects_have_a_sigma(model):
    assert {fit.sigma for fit in model.describe().quality.indirect.values()} == {None}
