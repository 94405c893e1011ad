"""The paper's Figures 1 to 4, as SVG files here: its replace mode, with fully grown trees."""

from pathlib import Path

from benchmarks import data
from benchmarks.paper_solvers import PAPER_SOLVERS
from benchmarks.timing import people_argument, print_table
from nextbest.training.evaluate.advice import Protocol, evaluate_advice
from nextbest.training.evaluate.sections import advice_sections

FULLY_GROWN = data.PAPER_FOREST | {"min_samples_leaf": 1}
SOLVERS = ["ga", *(name for name in PAPER_SOLVERS if name != "ga")]


def reproduce(split: data.Split, protocol: Protocol, budget: float) -> list[list[str]]:
    split = split.with_settings("recommend", forest=FULLY_GROWN, effects="joint")
    result = evaluate_advice(split.fit(), split.both_parts()[1], protocol, lambda _: None)
    Path(f"{result.model}.svg").write_text(advice_sections(result)[0].svg)
    return [
        [
            f"{result.model} ({result.people})",
            f"`{r.solver}`",
            budget,
            *(f"{band.mean:.3f}" for band in (r.judged_before, r.judged_after, r.claimed_after)),
        ]
        for r in result.results
        if abs(r.budget - budget) < 1e-3
    ]


if __name__ == "__main__":
    people = people_argument(__doc__, default=10)
    paper = {"indirect": "replace", "judge_leaf": 1}
    rows = reproduce(
        data.student(), Protocol(SOLVERS, people=1000, everyone=True, **paper), budget=3
    )
    rows += reproduce(
        data.nhanes(), Protocol(SOLVERS, people=people, everyone=False, **paper), budget=2
    )
    print_table(
        ["Data (people)", "Solver", "Budget", "Judged before", "Judged after", "Claimed after"],
        rows,
    )
