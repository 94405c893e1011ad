"""The benefit and the judged drops on real data: our defaults beside the paper's set-up."""

from collections.abc import Iterator

from benchmarks import data
from benchmarks.timing import people_argument, print_table
from nextbest.training.evaluate.advice import Protocol, evaluate_advice
from nextbest.training.evaluate.judges import FAMILIES
from nextbest.training.evaluate.sections import advice_sections

SET_UPS = {
    "paper's": ({"forest": data.PAPER_FOREST, "blend": False, "effects": "joint"}, "ga"),
    "defaults": ({"forest": {}, "blend": True}, "auto"),
}


def compare(split: data.Split, budgets: list[float], people: int) -> Iterator[list[str]]:
    for name, (settings, solver) in SET_UPS.items():
        variant = split.with_settings("recommend", **settings)
        protocol = Protocol([solver], budgets, people=people, everyone=False)
        result = evaluate_advice(variant.fit(), variant.both_parts()[1], protocol, lambda _: None)
        for row in advice_sections(result)[0].table.rows:
            yield [f"{result.model} ({result.people})", name, *row[1:-1], f"{result.risk.auc:.3f}"]


if __name__ == "__main__":
    people = people_argument(__doc__, default=300)
    header = ["Data (people)", "Set-up", "Budget", "Benefit", "Excludes zero"]
    header += [*(f"Judged by {family}" for family in FAMILIES), "Claimed", "AUC"]
    cases = [(data.student(), [2, 3]), (data.nhanes(), [2])]
    print_table(
        header, (row for split, budgets in cases for row in compare(split, budgets, people))
    )
