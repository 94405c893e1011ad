"""From a plan's changes and actions to the person's whole state after it."""

from typing import NamedTuple

import numpy as np

from nextbest.arrays import Bools, Floats, Ints, frozen
from nextbest.compiled import compiled
from nextbest.fitted.derived import with_derived
from nextbest.fitted.effects import IndirectMode
from nextbest.fitted.parts import Fitted
from nextbest.spec.schema import Instance

_ROUNDING = 1e10  # Ten decimals drop the binary noise of sums such as 150 - 8.7.


class States(NamedTuple):
    """One person after each of some plans."""

    rows: Floats
    """(plans, features). A derived feature is NaN where its formula is not defined."""
    counted: Floats
    """The same, without the moves of an action whose effect a hazard ratio already counts."""
    actions: Bools
    """(plans, actions): those that each plan takes. It has no columns if none can be taken."""

    def only(self, plans: Bools | slice) -> "States":
        rows = self.rows[plans]
        counted = rows if self.counted is self.rows else self.counted[plans]
        return States(rows, counted, self.actions[plans])


class Transition:
    """It applies the changes, then the actions, and then lets the other features follow.

    An indirect feature does not follow one that has a hazard ratio. That ratio already counts every
    path to the outcome, and the risk model would count this one again.
    """

    def __init__(
        self, fitted: Fitted, person: Instance, mode: IndirectMode, amounts: Floats, limits: Floats
    ) -> None:
        """`amounts` is an `Offer`'s, and `limits` says how far actions may take each feature."""
        self._actions, self._amounts, self._limits = fitted.actions, amounts[None], frozen(limits)
        self._indirect = fitted.effect_model.for_person(person.row, mode)
        self._direct = fitted.levers.columns
        self._held = fitted.schema.direct_with_ratios if len(self._indirect.followers) else []
        self.derivation = person.derivation
        self.effects = with_derived(self._indirect, self.derivation)
        """What follows from the changes alone, which is all that a search on trees needs."""
        self.today = self.effects.unchanged

    def states(self, columns: Ints, values: Floats, taken: Bools) -> States:
        """`values` is (plans, columns), and `taken` is as `States.actions`."""
        if not (taken.shape[1] or self._held):
            rows = self.effects.rows(columns, values)
            return States(rows, rows, taken)
        rows = self._rows(columns, values, taken, self._actions.touches)
        if self._actions.all_moves_count:
            return States(rows, rows, taken)
        return States(rows, self._rows(columns, values, taken, self._actions.counted), taken)

    def after(self, plans: Floats) -> States:
        """The same for whole plans, which have a value for each of the model's levers."""
        values, taken = plans[:, : len(self._direct)], plans[:, len(self._direct) :] != 0
        columns = self._direct
        if len(columns):
            is_moved = (values != self.today[columns]).any(axis=0)
            columns, values = columns[is_moved], values.compress(is_moved, axis=1)
        return self.states(
            columns, values, taken if np.count_nonzero(taken) else taken[:, :0].copy()
        )

    def states_of_many(self, todays: Floats, amounts: Floats, owners: Ints, taken: Bools) -> States:
        """The states of other people, in a model where nothing follows from an action.

        `todays` and `amounts` have an entry for each person, and `owners` says whose each plan is.
        """
        actions, found = self._actions, []
        for touches in [actions.touches] + [actions.counted] * (not actions.all_moves_count):
            found.append(todays[owners])
            moves = touches, amounts, owners, actions.caps, actions.moved, self._limits
            _take(found[-1], taken, ~actions.is_indirect, *moves, actions.is_whole)
        return States(found[0], found[-1], taken)

    def _rows(self, columns: Ints, values: Floats, taken: Bools, touches: Bools) -> Floats:
        rows = np.empty((len(values), len(self.today)))
        rows[:] = self.today
        if len(columns):
            rows[:, columns] = values
        actions, own = self._actions, (touches, self._amounts, np.zeros(len(rows), np.int64))
        moves = *own, actions.caps, actions.moved, self._limits, actions.is_whole
        _take(rows, taken, ~actions.is_indirect, *moves)
        if len(followers := self._indirect.followers):
            causes = rows.copy()
            causes[:, self._held] = self.today[self._held]
            self._indirect.follow(causes)
            rows[:, followers] = causes[:, followers]
            _take(rows, taken, actions.is_indirect, *moves)
        return self.derivation.fill(rows)


@compiled
def _take(
    rows: Floats,
    taken: Bools,
    is_due: Bools,
    touches: Bools,
    each_ones_amounts: Floats,
    owners: Ints,
    caps: Floats,
    moved: Ints,
    limits: Floats,
    is_whole: Bools,
) -> None:
    """Set, multiply and add, in place, in those of the columns `moved` that are due."""
    for plan in range(len(rows)):
        amounts = each_ones_amounts[owners[plan]]
        for j in range(len(moved)):
            before = value = rows[plan, moved[j]]
            is_moved, factor, free, capped, cap = False, 1.0, 0.0, 0.0, np.inf
            for action in range(taken.shape[1] if is_due[j] else 0):
                if taken[plan, action] and touches[action, j]:
                    is_moved, factor = True, factor * amounts[1, action, j]
                    if not np.isnan(amounts[0, action, j]):
                        value = amounts[0, action, j]
                    if np.isinf(caps[action, j]):
                        free += amounts[2, action, j]
                    else:
                        capped, cap = capped + amounts[2, action, j], min(cap, caps[action, j])
            if is_moved:
                after = value * factor + free + min(max(capped, -cap), cap)
                after = np.rint(after) if is_whole[j] else np.rint(after * _ROUNDING) / _ROUNDING
                # Someone who is already beyond a limit stays there, and is not pushed back to it.
                low, high = min(limits[j, 0], before), max(limits[j, 1], before)
                rows[plan, moved[j]] = min(max(after, low), high)
