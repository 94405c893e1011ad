"""Choosing at most one option for each person, for the most gain within a few shared limits.

Each limit gets a price, at which people choose for themselves. Whatever the prices, what they then
gain net of them, plus the price of all that the limits allow, bounds every choice. The prices with
the least bound settle all but those who are nearly indifferent, and a small MILP settles them.
"""

from typing import NamedTuple

import numpy as np
from scipy.optimize import Bounds, LinearConstraint, linprog, milp
from scipy.sparse import csr_array, vstack

from nextbest import interruption
from nextbest.arrays import Floats, Ints

ROUNDING = 1e-9
_MOST_ROUNDS, _CLOSE_ENOUGH = 400, 1e-7
_MOST_PEOPLE_IN_DOUBT, _MOST_OPTIONS_IN_DOUBT = 300, 1500
_MILP_SETTINGS = {"mip_rel_gap": 1e-5, "node_limit": 200}


class Options(NamedTuple):
    """Each is (options, ...). One person's come together, with those that they prefer first."""

    person: Ints
    gain: Floats
    uses: Floats
    """(options, limits)."""

    @property
    def firsts(self) -> Ints:
        return np.flatnonzero(np.diff(self.person, prepend=-1))

    def only(self, kept: Ints) -> "Options":
        return Options(self.person[kept], self.gain[kept], self.uses[kept])


def prices_of(options: Options, room: Floats) -> tuple[Floats, float]:
    """The prices with the least bound, by Kelley's cutting planes, and that bound."""
    prices, best = np.zeros(len(room)), (np.zeros(len(room)), np.inf)
    if not len(options.gain):
        return prices, 0.0
    dearest = (options.gain[:, None] / np.where(options.uses > 0, options.uses, np.inf)).max(axis=0)
    slopes, heights = [], []
    for _ in range(_MOST_ROUNDS):
        interruption.check()
        taken = _own_choices(options, options.gain - options.uses @ prices)
        slopes.append([*(room - options.uses[taken].sum(axis=0)), -1])
        heights.append(options.gain[taken].sum())
        if (bound := heights[-1] + prices @ slopes[-1][:-1]) < best[1]:
            best = prices, float(bound)
        ranges = [*((0, most) for most in dearest), (0, None)]
        *found, least = linprog(
            [0] * len(room) + [1], slopes, np.negative(heights), bounds=ranges
        ).x
        if best[1] - least <= _CLOSE_ENOUGH * best[1]:
            break
        prices = np.maximum(found, 0)
    return best


def allocate(options: Options, room: Floats, prices: Floats) -> tuple[Ints, float]:
    """The options to take, and a bound on any choice among them, which may be infinite."""
    if not len(options.gain):
        return np.zeros(0, np.int64), 0.0
    net, firsts = options.gain - options.uses @ prices, options.firsts
    owners = firsts.searchsorted(np.arange(len(net)), "right") - 1
    best, own = np.maximum.reduceat(net, firsts).clip(0), _own_choices(options, net)
    regrets = best[owners] - net
    regrets[own] = best[owners[own]]  # The other choice for someone who takes an option is none.
    sureness = np.minimum.reduceat(regrets, firsts)
    regrets[own] = 0
    in_doubt = np.argsort(sureness, kind="stable")[:_MOST_PEOPLE_IN_DOUBT]
    sure = own[~np.isin(owners[own], in_doubt)]
    taken = in_turn(options, sure[np.argsort(-sureness[owners[sure]], kind="stable")], room)

    tried = np.flatnonzero(np.isin(owners, in_doubt))
    tried = tried[np.argsort(regrets[tried], kind="stable")[:_MOST_OPTIONS_IN_DOUBT]]
    settled, bound = _exactly(options.only(tried), room - options.uses[taken].sum(axis=0))
    taken = np.append(taken, tried[settled])
    left = np.flatnonzero(~np.isin(owners, owners[taken]))
    left, rest = left[np.argsort(-net[left], kind="stable")], room - options.uses[taken].sum(axis=0)
    taken = np.append(taken, in_turn(options, left, rest))

    # Where there is room, nobody should have a lesser plan than the one that they prefer.
    rest = room + ROUNDING - options.uses[taken].sum(axis=0)
    for at in np.flatnonzero(taken > firsts[owners[taken]]):
        first, now = firsts[owners[taken[at]]], options.uses[taken[at]]
        taken[at] = (
            first
            + np.all(options.uses[first : taken[at] + 1] - now <= rest.clip(0), axis=1).argmax()
        )
        rest -= options.uses[taken[at]] - now
    return taken, bound if len(tried) == len(net) else np.inf


def in_turn(options: Options, order: Ints, room: Floats) -> Ints:
    """Go through the options in this order, and take each that fits unless its person has one."""
    taken, served, rest = [], set(), room + ROUNDING
    for start in range(0, len(order), 1000):
        part = order[start : start + 1000]
        for option in part[np.all(options.uses[part] <= rest, axis=1)].tolist():
            if options.person[option] not in served and np.all(options.uses[option] <= rest):
                taken.append(option)
                served.add(options.person[option])
                rest = rest - options.uses[option]
    return np.array(taken, np.int64)


def _own_choices(options: Options, net: Floats) -> Ints:
    """Each person's first option with the most net gain, if that is above zero."""
    firsts = options.firsts
    best = np.maximum.reduceat(net, firsts).repeat(np.diff(firsts, append=len(net)))
    tied = np.flatnonzero((net == best) & (net > 0))
    return tied.compress(np.diff(options.person[tied], prepend=-1) != 0)


def _exactly(options: Options, room: Floats) -> tuple[Ints, float]:
    count, scale = len(options.gain), options.gain.max() / 1000
    people = np.unique(options.person, return_inverse=True)[1]
    one_each = csr_array((np.ones(count), (people, np.arange(count))))
    limits = np.append(np.ones(one_each.shape[0]), room.clip(0) + ROUNDING)
    rows = LinearConstraint(vstack([one_each, csr_array(options.uses.T)]), ub=limits)
    found = milp(
        -options.gain / scale,
        constraints=rows,
        integrality=1,
        bounds=Bounds(0, 1),
        options=dict(_MILP_SETTINGS),
    )
    if found.x is None:
        return np.zeros(0, np.int64), np.inf
    # The solver's tolerance is wider than ours, so its choice is checked.
    return in_turn(options, np.flatnonzero(found.x > 0.5), room), -found.mip_dual_bound * scale * (
        1 + 1e-7
    )
