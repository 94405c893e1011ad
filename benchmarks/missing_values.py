"""Plans from a few answers, scored on the person's whole row, and the range of their risk."""

import sys
from collections import Counter

import numpy as np

from benchmarks import data
from benchmarks.timing import print_table, timed
from benchmarks.worlds import World
from nextbest import Model, Plan
from tests.recommend.rules import problem_of

PEOPLE, PEOPLE_FOR_THE_ORDER, COUNTS = 120, 30, [3, 6]
_WORLD = World("subgroups", 0)
SETS = {
    "cvd": lambda: data.halves(*data.bundled("cvd")),
    "nhanes": lambda: data.nhanes().with_settings("recommend", forest={}, blend=True),
    "made-up": lambda: data.halves(_WORLD.spec(), _WORLD.table(3000)),
}


def true_drop(model: Model, person: dict, plan: Plan) -> float:
    """The plan's drop for the person as they really are, or 0 if it breaks a rule for them."""
    problem, schema = problem_of(model, person, 0), model.schema
    if not plan.changes:
        return 0.0
    columns = np.array([schema.columns[change.feature] for change in plan.changes])
    values = [schema[c].encode(x.after) for c, x in zip(columns, plan.changes, strict=True)]
    after, before = problem.effects.rows(columns, np.array([values])), problem.effects.unchanged
    keeps_rules = all(rule(after, before)[0] == 1 for rule in problem.feasible.conditions)
    return keeps_rules * (problem.objective.risk_today - model.fitted.risk_model.risk(after)[0])


def questions(model: Model, person: dict) -> list[str]:
    asked: list[str] = []
    while len(asked) < COUNTS[-1]:
        if not (best := model.recommend({n: person[n] for n in asked}, impute=True).ask_next):
            break
        asked.append(best[0].feature)
    return asked


def in_order(model: Model, person: dict, names: list[str]) -> float:
    plan = model.recommend({name: person[name] for name in names}, impute=True)
    return true_drop(model, person, plan)


def best_fixed_order(model: Model, people: list[dict]) -> list[str]:
    """The better of two orders for these people, who are not the ones scored.

    One is built greedily, and so cannot see values that matter only together. The other is of the
    questions that `ask_next` asks soonest and most often.
    """

    def total(names: list[str]) -> float:
        return sum(in_order(model, person, names) for person in people)

    greedy, features = [], model.describe().features
    while len(greedy) < COUNTS[-1]:
        # Nothing else can matter until something may move.
        left = [f.name for f in features if f.name not in greedy and (f.role == "direct" or greedy)]
        greedy.append(max(left, key=lambda name: total([*greedy, name])))
    votes = Counter()
    for person in people:
        votes.update({name: 20 - at for at, name in enumerate(questions(model, person))})
    return max(greedy, [name for name, _ in votes.most_common(COUNTS[-1])], key=total)


def from_random_values(model: Model, people: list[dict], plans: list[Plan], count: int) -> tuple:
    """How often the range covers the whole person's risk, and the seconds that a call takes."""
    rng = np.random.default_rng(count)
    some = [{str(n): p[n] for n in rng.choice(list(p), count, replace=False)} for p in people]
    found, seconds = timed(lambda known: model.recommend(known, impute=True).risk_range, some)
    pairs = zip(found, plans, strict=True)
    return np.mean([span.low <= plan.risk_before <= span.high for span, plan in pairs]), seconds


def measure(name: str) -> None:
    split = SETS[name]()
    model = split.fit()
    names = list(model.describe().example)
    seen, unseen = (part[names].dropna().to_dict("records") for part in (split.train, split.test))
    people = unseen[:PEOPLE]
    model.recommend({}, impute=True)  # This compiles, so that no timed call has to.
    plans, plan_seconds = timed(model.recommend, people)
    order = best_fixed_order(model, seen[:PEOPLE_FOR_THE_ORDER])
    whole = np.mean([plan.risk_before - plan.risk_after for plan in plans])
    asked, rows = [questions(model, person) for person in people], []
    for count in COUNTS:
        drops = [
            np.mean([in_order(model, p, own[:count]) for p, own in zip(people, each, strict=True)])
            for each in (asked, [order] * len(people))
        ]
        covered, seconds = from_random_values(model, people, plans, count)
        shares = (f"{share:.0%}" for share in (*np.divide(drops, whole), covered))
        rows.append([count, *shares, f"{seconds / plan_seconds:.1f}"])
    print_table(
        [f"{name}: answers", "`ask_next`", "Best fixed order", "Range covers", "Plans a call"], rows
    )
    print(f"The fixed order: {order}")


if __name__ == "__main__":
    for name in sys.argv[1:] or SETS:
        measure(name)
