"""The rank of several fixed effects, by structured Gaussian elimination modulo a prime.

The system is "each row's effects add up to 0". A row with one unsolved level solves it,
and when there is none, a level is made inactive. The remaining rows are constraints on
the few inactive levels, found by trying rows on a random solution of those so far.
"""

from typing import NamedTuple

from tidyverbs.core.kernels.arrays import Codes, Flags, Ints
from tidyverbs.core.kernels.jit import inner, no_alloc_kernel, single_use

PRIME = 2**31 - 1
UNSOLVED, _INACTIVE = -2, -1
_STEPS = 2**21  # in one call of a kernel, so that Ctrl-C is answered


class Triangulation(NamedTuple):
    """The order of elimination, one connected component after another."""

    rows: Codes
    """Each row's levels, with the first factor's last."""
    solver: Ints
    """The row that solves each level, unless it is `UNSOLVED` or `_INACTIVE`."""
    level_order: Ints
    row_order: Ints
    ends: Ints
    """Where each component ends in those two, and its number of inactive levels."""


class Constraints(NamedTuple):
    """The dense system in one component's inactive levels, in row echelon form."""

    matrix: Codes
    """Row t is 1 at `pivots[t]`, and 0 at the pivots before it."""
    pivots: Ints
    levels: Ints
    """The level of each column."""
    random: Ints
    form: Ints
    """Scratch, with a value for each column."""
    values: Ints
    """Scratch, with a value for every level."""


@no_alloc_kernel
def triangulate(
    found: Triangulation,
    starts: Ints,
    rows_of: Ints,
    unsolved: Codes,
    cursor: tuple[int, int, int, int, int, int],
) -> tuple[int, int, int, int, int, int]:
    """Go on from a `cursor`, and give the next. Its first is the rows that are done.

    A level's rows are `rows_of[starts[level]:starts[level + 1]]`, and `unsolved` counts
    each row's unsolved levels.
    """
    rows, solver, order, seen, ends = found
    seed, solved, spread, met, waiting, components = cursor
    factors, steps = rows.shape[1], 0
    while seed < len(rows) and steps < _STEPS:
        if spread < solved:  # substitute a solved level into its rows
            for i in range(starts[order[spread]], starts[order[spread] + 1]):
                row, steps = rows_of[i], steps + 1
                if unsolved[row] == factors:
                    seen[met] = row
                    met += 1
                unsolved[row] -= 1
                for f in range(factors if unsolved[row] == 1 else 0):
                    if solver[rows[row, f]] == UNSOLVED:
                        solver[rows[row, f]], order[solved] = row, rows[row, f]
                        solved += 1
            spread += 1
        elif waiting < met and unsolved[seen[waiting]] == 0:
            waiting += 1
        elif waiting == met and ends[components + 1, 2]:
            components += 1
            ends[components, 0], ends[components, 1] = solved, met
        elif waiting == met and unsolved[seed] == 0:
            seed += 1
        else:  # inactivate a stuck row's commonest level, never of the first factor
            stuck, most = seen[waiting] if waiting < met else seed, 0
            for f in range(factors - 1):
                level = rows[stuck, f]
                size = starts[level + 1] - starts[level]
                if solver[level] == UNSOLVED and size > most:
                    order[solved], most = level, size
            solver[order[solved]] = _INACTIVE
            solved += 1
            ends[components + 1, 2] += 1
    return seed, solved, spread, met, waiting, components


@no_alloc_kernel
def constrain(
    found: Triangulation, system: Constraints, free: Flags, cursor: tuple[int, int, int]
) -> tuple[int, int, int]:
    """Find more constraints, each of which leaves one level fewer `free`.

    The `cursor` is the component, its next row, and the constraints that it has.
    """
    (component, at, count), ends, steps = cursor, found.ends, 0
    while component < len(ends) - 1 and steps < 4 * _STEPS:
        levels = found.level_order[ends[component, 0] : ends[component + 1, 0]]
        stop, width = ends[component + 1, 1], ends[component + 1, 2]
        form, values = system.form[:width], system.values
        steps += len(levels) + width * count // 16
        if width - count < found.rows.shape[1]:  # each other factor has a free level
            at = stop
        else:
            _back_substitute(system, count, form)
            _substitute(found, levels, form, system)
            while at < stop and _total(found.rows, found.row_order[at], values) == 0:
                at += 1
        if at == stop:
            component, count = component + 1, 0
        else:
            _express(found, levels, found.row_order[at], values, form)
            _add_constraint(system.matrix, system.pivots, count, form)
            free[system.levels[system.pivots[count]]] = False
            count += 1
    return component, at, count


@single_use
def _back_substitute(system: Constraints, count: int, values: Ints) -> None:
    """Give the inactive levels random values that satisfy all constraints so far."""
    for k in range(len(values)):
        values[k] = system.random[k]
    for t in range(count - 1, -1, -1):
        total = values[system.pivots[t]] = 0
        for k in range(len(values)):
            total += _product(system.matrix[t, k], values[k])
        values[system.pivots[t]] = -total % PRIME


@single_use
def _substitute(
    found: Triangulation, levels: Ints, given: Ints, system: Constraints
) -> None:
    """List the inactive levels, and solve the rest from the values `given` to them."""
    k, values = 0, system.values
    for level in levels:
        values[level] = 0
        if found.solver[level] == _INACTIVE:
            values[level], system.levels[k] = given[k], level
            k += 1
        else:
            values[level] = -_total(found.rows, found.solver[level], values) % PRIME


@single_use
def _express(
    found: Triangulation, levels: Ints, row: int, times: Ints, form: Ints
) -> None:
    """Write a row's total as a `form` in the inactive levels. `times` is scratch."""
    rows, k = found.rows, len(form)
    for level in levels:
        times[level] = 0
    for f in range(rows.shape[1]):
        times[rows[row, f]] = 1
    for i in range(len(levels) - 1, -1, -1):
        by, count = found.solver[levels[i]], times[levels[i]] % PRIME
        if by == _INACTIVE:
            k -= 1
            form[k] = count
        elif count:
            for f in range(rows.shape[1]):
                times[rows[by, f]] -= count


@single_use
def _add_constraint(matrix: Codes, pivots: Ints, count: int, form: Ints) -> None:
    """Clear a form of the earlier pivots, and scale it to have one of its own."""
    for t in range(count):
        times = -form[pivots[t]] % PRIME
        for k in range(len(form) if times else 0):
            form[k] += _product(matrix[t, k], times)
    for k in range(len(form)):
        form[k] %= PRIME
        if form[k]:
            pivots[count] = k
    inverse, power = 1, form[pivots[count]]
    for bit in range(31):  # by Fermat's little theorem
        if (PRIME - 2) >> bit & 1:
            inverse = inverse * power % PRIME
        power = power * power % PRIME
    for k in range(len(form)):
        matrix[count, k] = form[k] * inverse % PRIME


@inner
def _total(rows: Codes, row: int, values: Ints) -> int:
    total = 0
    for f in range(rows.shape[1]):
        total += values[rows[row, f]]
    return total % PRIME


@inner
def _product(left: int, right: int) -> int:
    """Give a number under 2³² that is congruent to the product, without a division."""
    product = (left & PRIME) * (right & PRIME)
    return (product & PRIME) + (product >> 31)
