"""The pathway of a model from published figures: each step, at each pre-test chance."""

from collections.abc import Iterator
from itertools import groupby

import numpy as np
from pydantic import BaseModel, Field

from nextbest.api import Faults
from nextbest.diagnose.costs import with_referral
from nextbest.diagnose.explain import in_words
from nextbest.diagnose.interviewer import Interviewer
from nextbest.report import Section, Table, strips

_CHANCES = np.arange(0.5, 100) / 100
"""The middle of each percentage point, so that a band's ends are whole percentages."""
_MOST_RESULTS, _MOST_DRAWN = 3, 40
_Path = tuple[str, ...]


class Band(BaseModel):
    after: list[str] = Field(description="The results so far.")
    low: float
    high: float
    step: str


class Pathway(BaseModel):
    """What is written to pathway.json."""

    model: str
    chance_of: str = Field(description="The class whose pre-test chance `low` and `high` give.")
    bands: list[Band]


def pathway_of(name: str, interviewer: Interviewer) -> Pathway:
    """The first class's chance is swept. The others share the rest as in the spec's prevalence."""
    others = interviewer.policies["auto"].class_model.prior[1:]
    steps = [
        dict(_steps(interviewer, (chance, *(1 - chance) * others / others.sum()), {}, ()))
        for chance in _CHANCES.tolist()
    ]
    bands = []
    for path in sorted({path for each in steps for path in each}):
        start = 0
        for step, run in groupby(each.get(path) for each in steps):
            end = start + len(list(run))
            if step:
                bands.append(Band(after=list(path), low=start / 100, high=end / 100, step=step))
            start = end
    return Pathway(model=name, chance_of=interviewer.classes[0], bands=bands)


def _steps(
    interviewer: Interviewer, pretest: tuple[float, ...], results: dict[int, float], path: _Path
) -> Iterator[tuple[_Path, str]]:
    """The step after these results, and those that follow, for the spec's example patient."""
    policy, schema = interviewer.policies["auto"], interviewer.schema
    assert policy.pretest
    measured = schema.derivation.sources(policy.pretest.tests)
    history = {c: f.encode(f.example) for c, f in enumerate(schema) if f.role != "derived"}
    observed = {c: value for c, value in history.items() if c not in measured} | results
    observed |= schema.derive(observed, Faults(), "")[0]
    verdict, restrictions = policy.restrictions(observed, (), Faults(), pretest)
    stated, policy = policy.pretest.tests, policy.for_patient(restrictions)
    model = policy.class_model
    answers = list(map(model.bins.answer, observed, observed.values()))
    if not model.allows(answers):
        return
    tests = policy.price_list.available_tests(observed, restrictions.closed, {})
    costs = with_referral(interviewer.error_cost, interviewer.settings.refer_cost)
    decision = policy.decide(model.component_weights(answers), tests, costs, np.inf, restrictions)
    if decision.stop_reason or not verdict.applies:
        is_referred = decision.refers or not verdict.applies
        yield path, "Refer" if is_referred else f'Say "{interviewer.classes[decision.diagnosis]}"'
        return
    column = int(decision.ranking.tests["column"][0])
    # A derived test is asked through its sources, but it is its own result that decides.
    open_tests = set(stated).intersection(tests["column"].tolist())
    column = min(
        (c for c in open_tests if column in schema.derivation.sources([c])), default=column
    )
    feature = schema[column]
    yield path, feature.label
    for level in feature.levels if len(path) < _MOST_RESULTS else ():
        result = f"{feature.label}: {in_words(feature.decode(level))}"
        yield from _steps(interviewer, pretest, results | {column: level}, (*path, result))


def pathway_section(pathway: Pathway) -> Section:
    rows = [
        ["; ".join(band.after) or "No test yet", f"{band.low:.0%} to {band.high:.0%}", band.step]
        for band in pathway.bands
    ]
    drawn: dict[str, list[tuple[float, float, str]]] = {}
    for band in pathway.bands:
        if (name := "\n".join(band.after) or "First") in drawn or len(drawn) < _MOST_DRAWN:
            drawn.setdefault(name, []).append((band.low, band.high, band.step))
    axis = f'Pre-test chance of "{pathway.chance_of}"'
    return Section(
        "Pathway",
        f"The next step at each pre-test chance, after up to {_MOST_RESULTS} results. It is for "
        "the spec's costs and prices, with every test available. Rules read the spec's example "
        "patient.",
        Table(["After", axis, "Next"], rows),
        strips("The next step", axis, drawn),
        is_printed=True,
    )
