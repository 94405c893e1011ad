"""The tests on offer and their prices, with groups, panels and derived features."""

from collections.abc import Collection, Mapping

import numpy as np

from nextbest.arrays import Records, frozen
from nextbest.diagnose.class_model import LatentClassModel
from nextbest.diagnose.planning.planner import Ranking
from nextbest.diagnose.planning.problem import NO_GROUP, TEST
from nextbest.diagnose.restrictions import Waiting
from nextbest.errors import SpecError, quoted, suggestion
from nextbest.spec.model_toml import DiagnoseSpec, Panel
from nextbest.spec.schema import Schema


def panel_columns(panels: Mapping[str, Panel], schema: Schema) -> dict[str, list[int]]:
    """The columns of each panel. Raises SpecError for a panel that does not fit the features."""
    owners: dict[str, str] = {}
    for name, panel in panels.items():
        key = f"diagnose.panels.{name}"
        if name in schema.columns:
            raise SpecError(f"{key}: a feature has this name too; rename one of them")
        for member in panel.features:
            fault = None
            if member not in schema.columns:
                fault = f"is not a feature; {suggestion(member, schema.columns)}"
            elif member in owners:
                fault = f"is already in the panel {quoted(owners[member])}"
            elif schema[schema.columns[member]].role == "derived":
                fault = "is derived; list the features that it comes from"
            elif schema[schema.columns[member]].group is not None:
                fault = "has a group too, and would have two prices; keep one"
            if fault:
                raise SpecError(f"{key}.features: {quoted(member)} {fault}")
            owners[member] = name
    return {name: [schema.columns[f] for f in panel.features] for name, panel in panels.items()}


def exclusions(settings: DiagnoseSpec, schema: Schema) -> list[tuple[set[int], set[int]]]:
    """Pairs of sets of columns. After any test of the first, none of the second is ordered.

    Raises SpecError for a name in `one_of` or `not_after` that does not fit.
    """
    in_panels = {member for panel in settings.panels.values() for member in panel.features}

    def columns(names: list[str], key: str) -> set[int]:
        for name in names:
            if name not in schema.columns:
                hint = suggestion(name, schema.columns)
                raise SpecError(f"diagnose.{key}: {quoted(name)} is not a feature; {hint}")
            if name in in_panels:
                raise SpecError(f"diagnose.{key}: {quoted(name)} is ordered with its whole panel")
        return {schema.columns[name] for name in names}

    alike = [columns(names, "one_of") for names in settings.one_of]
    return list(zip(alike, alike, strict=True)) + [
        (columns(earlier, f"not_after.{name}"), columns([name], "not_after"))
        for name, earlier in settings.not_after.items()
    ]


class PriceList:
    """Every feature as a `TEST` record, at the prices in the spec.

    To the planner, a panel is a group whose first test costs its price and whose others are free.
    """

    def __init__(
        self, schema: Schema, class_model: LatentClassModel, settings: DiagnoseSpec
    ) -> None:
        panels = settings.panels
        groups = sorted({feature.group for feature in schema if feature.group is not None})
        tests = np.zeros(len(schema), TEST)
        tests["column"] = np.arange(len(schema))
        tests["first_answer"] = class_model.bins.first_answer[:-1]
        tests["answer_count"] = class_model.bins.answer_counts
        tests["price"] = [feature.price for feature in schema]
        tests["price_in_group"] = [
            f.price if f.price_in_group is None else f.price_in_group for f in schema
        ]
        tests["group"] = [NO_GROUP if f.group is None else groups.index(f.group) for f in schema]
        tests["synergy"] = class_model.synergy
        self.panels = panel_columns(panels, schema)
        self._panel_of = {c: name for name, columns in self.panels.items() for c in columns}
        for group, (name, columns) in enumerate(self.panels.items(), start=len(groups)):
            tests["group"][columns], tests["price"][columns] = group, panels[name].price
            tests["price_in_group"][columns] = 0
        self.exclusions = exclusions(settings, schema)
        for bit, (earlier, barred) in enumerate(self.exclusions):
            tests["bars"][list(earlier)] |= 1 << bit
            tests["barred_by"][list(barred)] |= 1 << bit
        self._tests = frozen(tests)
        self._prices = self._tests[["price", "price_in_group", "group"]]
        derivation = schema.derivation
        self._sources = {column: derivation.sources([column]) for column in derivation.formulas}

    def available_tests(
        self, observed: Collection[int], unavailable: Collection[int], prices: Mapping[int, float]
    ) -> Records:
        """The tests that may still be asked for, at what they cost now.

        All three arguments name features by column. Once a member of a group is observed, the
        others cost their group price. An entry in `prices` overrides both of a test's prices, or
        the price of its whole panel. A derived feature costs what its missing sources do.
        """
        tests = self._tests.copy()
        for column in prices.keys() & self._panel_of.keys():
            tests["price"][self.panels[self._panel_of[column]]] = prices[column]
        for group in set(tests["group"][list(observed)].tolist()) - {NO_GROUP}:
            members = tests["group"] == group
            tests["price"][members] = tests["price_in_group"][members]
            tests["group"][members] = NO_GROUP
        for column in prices.keys() - self._panel_of.keys():
            tests["price"][column] = tests["price_in_group"][column] = prices[column]
        closed = {*observed, *unavailable}
        for column, sources in self._sources.items():
            missing = sorted(sources.difference(observed))
            orders = {self._panel_of.get(source, source): source for source in missing}
            price = tests["price"][list(orders.values())].sum()
            tests["price"][column] = tests["price_in_group"][column] = price
            tests["group"][column] = NO_GROUP
            if not missing or closed.intersection(missing):
                closed.add(column)
        return frozen(np.delete(tests, list(closed)))

    def price_of(self, observed: Collection[int]) -> float:
        """In any order, a group pays one full price, and a derived value its sources'."""
        columns = {source for c in observed for source in self._sources.get(c, [c])}
        total, firsts = 0.0, dict[int, float]()
        for price, in_group, group in self._prices[sorted(columns)].tolist():
            total += price if group == NO_GROUP else in_group
            if group != NO_GROUP:
                firsts[group] = max(firsts.get(group, -np.inf), price - in_group)
        return round(total + sum(firsts.values()), 10)

    def with_first_tests(self, tests: Records, waiting: Waiting) -> Records:
        """For planning, each test that waits for others is dearer by what those cost."""
        priced = tests.copy()
        for column, first in waiting:
            is_own, others = tests["column"] == column, _among(tests, first)
            is_grouped = np.isin(others["group"], tests["group"][is_own])
            is_grouped &= others["group"] != NO_GROUP
            extra = np.where(is_grouped, others["price_in_group"], others["price"]).sum()
            priced["price"][is_own] += extra
            priced["price_in_group"][is_own] += extra
        return frozen(priced)

    def open_panels(self, tests: Records, waiting: Waiting = ()) -> dict[str, Records]:
        """Each panel that has not been ordered, with those of its `tests` that need not wait."""
        if not self.panels:
            return {}
        positions = {c: i for i, c in enumerate(tests["column"].tolist())}
        for column, _ in waiting:
            positions.pop(column, None)
        members = {
            name: tests[[positions[column] for column in columns if column in positions]]
            for name, columns in self.panels.items()
        }
        return {name: own for name, own in members.items() if np.any(own["group"] != NO_GROUP)}

    def askable(self, ranking: Ranking, tests: Records, waiting: Waiting, budget: float) -> Ranking:
        """The ranking, as what can be ordered now among `tests`.

        A derived feature gives way to its cheapest source, an order that may be locked to the
        cheapest test that decides that, and any test of a panel to the panel's first. The planner
        does not know that one test can make such another cheaper, so its choice is then not proved.
        """
        is_indirect = bool(waiting or self._sources.keys() & set(tests["column"].tolist()))
        panels, first_tests = self.open_panels(tests, waiting), dict(waiting)

        def cheapest(columns: Collection[int]) -> int:
            found = _among(tests, columns)
            return int(found["column"][found["price"].argmin()])

        ranked = ranking.tests.copy()
        for at, column in enumerate(ranked["column"].tolist() if panels or is_indirect else []):
            column = cheapest(self._sources.get(column, [column]))
            panel = self._panel_of.get(column)
            order = self.panels[panel] if panel in panels else [column]
            column = cheapest([c for each in order for c in first_tests.get(each, ())] or [column])
            panel = self._panel_of.get(column)
            ranked[at] = (panels[panel] if panel in panels else _among(tests, [column]))[0]
        kept = np.sort(np.unique(ranked["column"], return_index=True)[1])
        kept = kept[ranked["price"][kept] <= budget]
        return Ranking(ranked[kept], ranking.costs[kept], ranking.optimal and not is_indirect)


def _among(tests: Records, columns: Collection[int]) -> Records:
    return tests[np.isin(tests["column"], list(columns))]
