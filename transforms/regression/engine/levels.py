"""The coefficients of listed levels, from normal equations that counting gives.

The slopes come from absorbing every factor. By Frisch, Waugh and Lovell, the levels'
coefficients are then those of the target on the dummies, less the slopes times those of
the controls. The dummies themselves are never made.

Normal equations square the condition number, which for dummies is small: about the
total weight over that of a baseline.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import product

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from tidyverbs.core.kernels.arrays import Codes, Flags, Floats, Ints, readonly
from tidyverbs.regression.engine.blocks import window
from tidyverbs.regression.engine.cholesky import inverse_cholesky
from tidyverbs.regression.engine.design import Design
from tidyverbs.regression.engine.fixed_effects import FixedEffects
from tidyverbs.regression.kernels.demean import sum_by_level

_BLOCK_VALUES = 2**22
MAX_EFFECTS = 2**28
"""The most absorbed levels times listed ones in a joint test: 2 GB."""


class Dummies:
    """A column for each listed level, but for baselines. Each group has its own.

    A group's columns are the constant, if there is one, and each factor's levels.
    One more is a sink for the levels that have none. A slot is a group's column.
    """

    def __init__(self, design: Design, absorbed: Sequence[int], wanted: Flags) -> None:
        """List the factors that are not `absorbed`, in the `wanted` groups."""
        assert design.fixed_effects is not None
        frame, effects = design.frame, design.fixed_effects
        self.has_constant = frame.spec.intercept and not absorbed
        self.sizes = np.full(frame.group_count, int(self.has_constant))
        """Each group's number of columns."""
        self.terms: list[tuple[Codes, Ints, pl.Series]] = []
        """For each factor, the groups, columns and names of its terms."""
        groups = np.arange(frame.group_count, dtype=np.int32)
        found = [(frame.group_ids, groups, 0 * groups)] * self.has_constant
        for f, (codes, owners, mass, heaviest) in enumerate(effects.factors):
            if f in absorbed:
                continue
            name = frame.spec.factors[f]
            levels = np.flatnonzero((mass > 0) & wanted[owners])
            values = frame.data[name].gather(heaviest[levels])
            order = np.lexsort((values.rank("dense").to_numpy(), owners[levels]))
            groups = owners[levels[order]]
            places = np.arange(len(order)) - groups.searchsorted(groups)
            places -= bool(found or absorbed)  # the baseline
            kept = places >= 0
            order, groups, places = order[kept], groups[kept], places[kept]
            columns = np.full(len(mass), -1)
            columns[levels[order]] = places = places + self.sizes[groups]
            self.sizes += np.bincount(groups, minlength=frame.group_count)
            labels = [f"{name}{value}" for value in values.gather(order).to_list()]
            self.terms.append((groups, places, pl.Series(labels, dtype=pl.String)))
            found.append((codes, owners, columns))

        self.width = int(self.sizes.max(initial=0))
        self.shape = (frame.group_count, self.width + 1)
        slots = [
            (owners * self.shape[1] + columns % self.shape[1]).astype(np.int32)[codes]
            for codes, owners, columns in found
        ]
        self.slots: Codes = readonly(np.array(slots))
        """(factors, rows)."""

    def sums(self, column: Floats, weights: Floats) -> Floats:
        """Multiply the transposed dummies by a weighted column: (groups, columns)."""
        sums = np.zeros(self.shape)
        for slots in self.slots:
            sum_by_level(readonly(column), slots, weights, sums.ravel())
        return sums[:, :-1]


class Levels:
    """The regression of the controls and the target on the listed dummies."""

    def __init__(self, design: Design, absorbed: Sequence[int], wanted: Flags) -> None:
        """List the factors that are not `absorbed`, in the `wanted` groups."""
        assert design.fixed_effects is not None
        assert design.demeaned is not None
        self.dummies = dummies = Dummies(design, absorbed, wanted)
        frame, effects = design.frame, design.fixed_effects
        weights = effects.weights
        self._check = frame.spec.check
        self._absorbed = effects.subset(absorbed) if absorbed else None

        # The exact rank says whether any level is redundant, and counts say which:
        # uneven weights would make a light level look so.
        floors = np.zeros((frame.group_count, dummies.width))
        floors[np.arange(dummies.width) >= dummies.sizes[:, None]] = np.inf
        rank = effects.rank - (self._absorbed.rank if self._absorbed else 0)
        if ((dummies.sizes > rank) & wanted).any():
            ones = readonly(np.sign(weights))
            noise = np.minimum(1e-11 * frame.group_sums(ones), 1e-3)
            counted = effects.subset(absorbed, ones) if absorbed else None
            counts = self._gram(ones, counted, self._crossed(ones, counted))
            root = inverse_cholesky(counts, floors + noise[:, None])
            floors[root.diagonal(0, 1, 2) == 0] = np.inf
        self._sums = self._crossed(weights, self._absorbed)
        gram = self._gram(weights, self._absorbed, self._sums)
        self._root = root = inverse_cholesky(gram, floors)
        self.variances: Floats = np.einsum("gij,gij->gj", root, root)
        """Each column's classical variance if there are no controls and sigma is 1."""

        columns = [window(column) for column in frame.columns(design.targets)]
        means = design.demeaned.absorbed.mean[:, 1:]
        if self._absorbed:
            columns = self._absorbed.demean(columns).columns
        centred = (
            column if absorbed else column - mean[frame.group_ids]
            for column, mean in zip(columns, means.T, strict=True)
        )
        sums = np.stack([dummies.sums(column, weights) for column in centred], axis=1)
        self.coefficients: Floats = sums @ root.mT @ root
        """(groups, the controls and the target, columns)."""
        if not absorbed:  # the first of `slots` has the columns that add up to 1
            ones = np.zeros(dummies.shape)
            ones.flat[dummies.slots[0]] = 1.0
            self.coefficients += means[:, :, None] * ones[:, None, :-1]

    @property
    def count(self) -> int:
        """Count the slots and the absorbed levels, each of which has `effects`."""
        return math.prod(self.dummies.shape) + sum(s.shape[0] for s in self._sums)

    def codes(self) -> Codes:
        """Give each row's places among those: (factors, rows)."""
        codes, offset = [*self.dummies.slots], math.prod(self.dummies.shape)
        for factor in self._absorbed.factors if self._absorbed else []:
            codes.append(factor.codes + offset)
            offset += len(factor.mass)
        return np.array(codes)

    def blocks(self) -> Iterator[slice]:
        """Cut the columns into as many as can have their `effects` at once."""
        step = int(np.clip(_BLOCK_VALUES // (1 + self.count), 8, 256))
        return (slice(at, at + step) for at in range(0, self.dummies.width, step))

    def effects(self, columns: slice, after: int = 0) -> Floats:
        """Give each level's influence on some columns, `after` so many zeros."""
        inverse = self._root.mT @ self._root[:, :, columns]
        width = after + inverse.shape[2]
        if self.count * width > MAX_EFFECTS:
            raise self._check.error(
                f"{self.dummies.width:,} levels are too many to test among "
                f"{self.count:,}. Pass `absorb=True`."
            )
        listed = np.pad(inverse, ((0, 0), (0, 1), (after, 0)))
        listed = listed.reshape(math.prod(self.dummies.shape), width)
        if not self._absorbed:
            return listed
        absorbed = self._absorbed.solve([sums @ -listed for sums in self._sums])
        return np.concatenate([listed, *absorbed])

    def _crossed(
        self, weights: Floats, absorbed: FixedEffects | None
    ) -> list[csr_array]:
        """Sum the weights by absorbed level and slot, for each absorbed factor."""
        slots, count = self.dummies.slots, math.prod(self.dummies.shape)
        weights, crossed = np.tile(weights, len(slots)), []
        for codes, _, mass, _ in absorbed.factors if absorbed else []:
            cells = np.tile(codes, len(slots)), slots.ravel()
            crossed.append(csr_array((weights, cells), (len(mass), count)))
        return crossed

    def _gram(
        self, weights: Floats, absorbed: FixedEffects | None, crossed: list[csr_array]
    ) -> Floats:
        """Multiply the dummies by what the absorbed factors leave of them."""
        groups, side = self.dummies.shape
        gram = np.zeros((groups * side, side))
        for left, right in product(self.dummies.slots, self.dummies.slots % side):
            np.add.at(gram.ravel(), left * np.int64(side) + right, weights)
        if absorbed:
            # Groups share no level, so a column is solved for all of them at once.
            folded = [
                csr_array((s.data, s.indices % side, s.indptr), (s.shape[0], side))
                for s in crossed
            ]
            by_column = [sums.tocsc() for sums in folded]
            step = max(_BLOCK_VALUES // (1 + sum(s.shape[0] for s in crossed)), 8)
            for start in range(0, side - 1, step):
                block = slice(start, min(start + step, side - 1))
                solved = absorbed.solve([s[:, block].toarray("C") for s in by_column])
                for sums, values in zip(crossed, solved, strict=True):
                    gram[:, block] -= sums.T @ values
        return gram.reshape(groups, side, side)[:, :-1, :-1]
