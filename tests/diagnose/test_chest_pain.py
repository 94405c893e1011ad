"""The bundled chest_pain, against the ESC's 2024 guideline."""

import json
from itertools import product
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

from nextbest.system import shipped
from tests.cli.in_process import run

SPEC = shipped("models") / "chest_pain" / "model.toml"
FACTORS = ["family_history", "ever_smoked", "dyslipidaemia", "hypertension", "diabetes"]
SCANS = ["ct", "stress_echo", "spect", "stress_mri"]
# The guideline's percentages (doi 10.1093/eurheartj/ehae177) for 0-1, 2-3 and 4-5 risk factors,
# in each decade from 30.
ESC_TABLE = {
    ("non-anginal", "female"): [[0, 1, 1, 2, 4], [1, 1, 2, 4, 7], [2, 3, 5, 7, 11]],
    ("non-anginal", "male"): [[1, 2, 4, 8, 15], [2, 4, 7, 12, 19], [5, 8, 12, 17, 24]],
    ("atypical angina", "female"): [[0, 1, 2, 3, 6], [1, 2, 3, 6, 10], [3, 5, 7, 11, 16]],
    ("atypical angina", "male"): [[2, 3, 6, 12, 22], [4, 6, 11, 17, 27], [8, 12, 17, 25, 34]],
    ("typical angina", "female"): [[2, 4, 6, 10, 16], [5, 7, 10, 14, 19], [10, 12, 15, 19, 23]],
    ("typical angina", "male"): [[9, 14, 21, 32, 44], [14, 20, 27, 35, 44], [22, 27, 33, 39, 45]],
}


def patient(age=62, sex="male", chest_pain="typical angina", factors=2, **more):
    history = {"acute": False, "age": age, "sex": sex, "chest_pain": chest_pain, "egfr": 80}
    history |= {"known_coronary_disease": False, "pregnant": False}
    return history | {name: at < factors for at, name in enumerate(FACTORS)} | more


def at_chance(model, chance, **findings):
    """A request for which the clinic's prevalence brings the pre-test chance to this."""
    own = model.diagnose(patient()).pretest["disease"]
    odds = chance / (1 - chance) * (1 - own) / own * 0.09 / 0.91
    return {"observed": patient(**findings), "prior": {"disease": odds / (1 + odds)}}


def interview(model, truth, **fields):
    observed, unavailable = {}, []
    while (step := model.diagnose(observed, unavailable=unavailable, **fields)).feature:
        if step.feature in truth:
            observed[step.feature] = truth[step.feature]
        else:
            unavailable.append(step.feature)
    return list(observed), step


def test_the_pretest_chance_is_within_a_point_of_the_guidelines_table(chest_pain):
    for ((pain, sex), cells), factors, decade in product(ESC_TABLE.items(), range(6), range(5)):
        step = chest_pain.diagnose(patient(35 + 10 * decade, sex, pain, factors))
        assert 100 * step.pretest["disease"] == pytest.approx(cells[factors // 2][decade], abs=0.6)


def test_the_first_step_keeps_to_the_guidelines_bands(chest_pain):
    for percent in [1, 3, 4.9, 5.01, 10, 14.9, 15.1, 30, 50, 70, 84.9, 85.1, 95]:
        step = chest_pain.diagnose(**at_chance(chest_pain, percent / 100))
        assert step.pretest["disease"] == pytest.approx(percent / 100)
        assert step.feature == [None, "calcium", "ct", None][np.searchsorted([5, 15, 85], percent)]
        assert step.optimal
    assert step.advice.startswith("Refer to a cardiologist")


def test_no_abnormal_scan_is_called_no_disease_or_followed_by_another_test(chest_pain):
    for percent, scan, calcium in product(range(1, 60, 2), SCANS, [None, False, True]):
        request = at_chance(chest_pain, percent / 100, calcium=calcium, **{scan: True})
        step = chest_pain.diagnose(**request)
        assert step.action == "refer" or (step.action, step.diagnosis) == ("classify", "disease")
    assert not chest_pain.diagnose(patient(ct=True, spect=False)).applies


def test_acute_pain_is_asked_first_ends_the_interview_and_is_never_assumed(chest_pain):
    asked, step = interview(chest_pain, patient(acute=True))
    assert (asked, step.action, step.stop_reason) == (["acute"], "refer", "red_flag")
    assert step.posterior is None
    assert "urgent care" in step.advice
    assert chest_pain.diagnose(patient(acute=None, ct=False)).feature == "acute"
    step = chest_pain.diagnose(patient(acute=None, ct=False), unavailable=["acute"])
    assert (step.action, step.diagnosis) == ("refer", None)


@pytest.mark.parametrize(
    "findings",
    [{"chest_pain": "asymptomatic"}, {"age": 25}, {"age": 88}, {"known_coronary_disease": True}],
)
def test_people_outside_its_scope_get_no_figure(chest_pain, findings):
    step = chest_pain.diagnose(patient(**findings))
    assert (step.action, step.applies, step.pretest, step.posterior) == ("refer", False, None, None)


def test_known_disease_is_asked_of_all_and_pregnancy_before_a_young_womans_scan(chest_pain):
    asked, step = interview(chest_pain, patient(45, "female", pregnant=True))
    assert (asked[-2:], step.applies) == (["known_coronary_disease", "pregnant"], False)
    assert "pregnant" not in interview(chest_pain, patient(45, "female", "non-anginal"))[0]


def test_contrast_waits_for_the_kidneys(chest_pain):
    results = dict.fromkeys(SCANS, False)
    assert interview(chest_pain, patient(**results))[0][-2:] == ["egfr", "ct"]
    assert interview(chest_pain, patient(egfr=22, **results))[0][-2:] == ["egfr", "stress_echo"]
    unknown = {k: v for k, v in patient(**results).items() if k != "egfr"}
    assert interview(chest_pain, unknown)[0][-1] == "stress_echo"


def test_a_missing_risk_factor_stops_the_interview_only_if_it_could_change_the_chance(chest_pain):
    def without_diabetes(factors):
        return chest_pain.diagnose(
            patient(factors=factors, diabetes=None), unavailable=["diabetes"]
        )

    assert without_diabetes(2).pretest == chest_pain.diagnose(patient(factors=2)).pretest
    step = without_diabetes(3)
    assert (step.action, step.posterior) == ("refer", None)
    assert "Known diabetes" in step.reason


def test_the_terminal_shows_no_chance_before_there_is_one_and_ends_with_advice(
    chest_pain, tmp_path
):
    chest_pain.save(tmp_path / "model")
    typed = "no\n40\nfemale\nnon-anginal\n" + 6 * "no\n"
    output = run(tmp_path, "diagnose", "model", typed=typed).stdout
    assert "%" not in output.partition("Known hypertension?")[0]
    assert "Obstructive coronary disease is unlikely" in output


@pytest.mark.slow
def test_evaluate_draws_the_pathway_and_measures_it_on_rows(chest_pain, tmp_path):
    rng, rows = np.random.default_rng(0), []
    for _ in range(150):
        row = patient(int(rng.integers(40, 80)), factors=int(rng.integers(6)))
        is_ill = rng.random() < 0.3
        row |= {
            name: rng.random() < (0.9 if is_ill else 0.2) for name in ("calcium", "ct", "spect")
        }
        rows.append(row | {"found": "disease" if is_ill else "no disease"})
    pd.DataFrame([*rows, rows[0] | {"acute": True}]).to_csv(tmp_path / "rows.csv", index=False)
    done = run(tmp_path, "evaluate", SPEC, "--out", "out", "--test", "rows.csv")
    assert done.returncode == 0, done.stderr

    bands = json.loads((tmp_path / "out/pathway.json").read_text())["bands"]
    first = [(band["high"], band["step"]) for band in bands if not band["after"]]
    assert [high for high, _ in first] == [0.05, 0.15, 0.85, 1]
    assert first[2][1] in "".join(
        ElementTree.parse(tmp_path / "out/pathway.svg").getroot().itertext()
    )

    measured = json.loads((tmp_path / "out/diagnose.json").read_text())
    (own,) = (p for p in measured["points"] if p["error_cost"] == measured["error_cost"])
    ends = [interview(chest_pain, row) for row in rows]
    prices = {feature.name: feature.price for feature in chest_pain.describe().features}
    assert measured["rows"] == len(rows)
    assert own["spent"] == pytest.approx(
        np.mean([sum(map(prices.get, asked)) for asked, _ in ends])
    )
    assert own["referred"]["estimate"] == pytest.approx(
        np.mean([s.action == "refer" for _, s in ends])
    )
    pretest = np.mean([step.pretest["disease"] for _, step in ends])
    assert measured["pretest"]["disease"]["predicted"]["estimate"] == pytest.approx(pretest)
