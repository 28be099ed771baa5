"""Newton's method (IRLS) for a logistic regression, and Firth's bias reduction.

Where classes are separated, each Newton step raises some row's log-odds by 1 or more
(Stiemke's lemma: otherwise the step would give positive weights under which the signed
rows sum to zero). So a shorter step proves that the optimum is finite. Longer ones go
on until the separated rows' weights are `NEGLIGIBLE`, and the information is singular.
Neither test depends on units, row order or a tolerance.
"""

import math

import numpy as np

from tidyverbs.core.kernels.arrays import Flags, Floats
from tidyverbs.core.progress import Progress
from tidyverbs.networks.engine.batches import LossSums
from tidyverbs.networks.engine.cholesky import Cholesky, symmetric
from tidyverbs.networks.engine.dataset import Dataset
from tidyverbs.networks.engine.fit import Epoch, Fit
from tidyverbs.networks.engine.lbfgs import Lbfgs
from tidyverbs.networks.engine.network import Network
from tidyverbs.networks.engine.scaling import Moments, Scaling
from tidyverbs.networks.engine.spec import TrainingSpec
from tidyverbs.networks.kernels.irls import NEGLIGIBLE

MAX_COEFFICIENTS = 1_000
"""The most free coefficients: the information matrix has the square of this."""

FEW_COEFFICIENTS = 100
"""Up to here, Newton's few passes cost less than L-BFGS's many."""

MANY_ROWS = 100_000
"""From here on, passes are worth saving."""

MAX_STEPS = 500
"""Where `epochs=None` gives up."""

_USUAL_STEPS = 10

_NOISE = 3e-14
"""A bound on the rounding errors of the information, scaled to a unit diagonal."""

_STALL = 8
"""Steps that gain next to nothing, after which a singular information is final."""

_LEAP = 8
"""How many times longer a step is where the loss is an exponential tail."""


class Information:
    """The Hessian of the mean loss, and its solves in the layout of the weights.

    The first class is the reference. The intercepts come first and then the features in
    order, so that the later of two collinear terms is the one left out.
    """

    def __init__(self, sums: LossSums, l2: Floats, free: Flags) -> None:
        lines = len(free) + 1
        self._units = len(sums.gradient) // lines
        self._lines = np.append(lines - 1, np.flatnonzero(free))
        self._shape = lines, max(self._units - 1, 1)
        grams = symmetric(np.reshape(sums.grams, (-1, lines, lines))) / sums.rows
        totals = grams[:, -1].sum(axis=0)
        self.weighted_mean = totals[:-1] / (totals[-1] or 1)
        """That of the scaled features, with each row's weight in the information."""
        grams = grams[:, self._lines[:, None], self._lines]
        penalty = np.diag(np.append(0, l2[free]))
        hessian = grams[0] + penalty if self._units == 1 else self._of(grams, penalty)
        self.factor = Cholesky(hessian, _NOISE)

    def _of(self, grams: Floats, penalty: Floats) -> Floats:
        """Assemble the Hessian of several classes: a Laplacian of the pairs' Grams."""
        classes, lines = self._units, len(penalty)
        blocks = np.zeros((classes, classes, lines, lines))
        a, b = np.tril_indices(classes, -1)
        blocks[a, b] = blocks[b, a] = -(grams + penalty / classes)
        blocks[np.diag_indices(classes)] = -blocks.sum(axis=1)
        return blocks[1:, 1:].transpose(2, 0, 3, 1).reshape(lines * (classes - 1), -1)

    def solve(self, gradient: Floats) -> Floats:
        """Give the Newton step. Each term's steps for several classes sum to 0."""
        step, others = np.zeros((self._shape[0], self._units)), self._shape[1]
        slopes = gradient.reshape(step.shape)[self._lines, -others:]
        solution = self.factor.solve(slopes.ravel())
        step[self._lines, -others:] = solution.reshape(slopes.shape)
        return _sum_to_zero(step).ravel()

    def whitener(self) -> Floats:
        """Give the transposed inverse factor, for two classes."""
        whitener = np.zeros((self._shape[0], self._shape[0]))
        whitener[self._lines, : len(self._lines)] = self.factor.inverse.T
        return whitener

    def undetermined(self) -> Flags:
        """Flag the features that take part in the null space."""
        null = np.abs(self.factor.null_space())
        in_null = (null > 1e-3 * null.max(axis=1, keepdims=True)).any(axis=0)
        flags = np.zeros(self._shape[0], bool)
        flags[self._lines] = in_null.reshape(len(self._lines), -1).any(axis=1)
        return flags[:-1]


def newton(spec: TrainingSpec, dataset: Dataset, fit: Fit) -> Flags:
    """Move `fit` to the optimum, and flag the features whose estimates are infinite."""
    layer, l2, rows = fit.network.layers[0], fit.scaling.penalties(spec), dataset.rows
    free = fit.scaling.factor > 0 if spec.l2 else fit.scaling.independent()
    # A start that is worse than a guess backtracks towards zero like any other step.
    lowest, lowest_loss = np.zeros_like(layer), math.log(fit.network.classes) + 1e-9
    move = -_sum_to_zero(layer) * np.append(free, True)[:, None]
    infinite = np.zeros_like(free)
    decrements, lost = [math.inf], [infinite]
    may_leap = fit.has_converged = False
    # On few rows, one more step costs nothing and gives the last digits.
    tolerance = spec.tolerance if rows >= MANY_ROWS else spec.tolerance / 1_000

    with Progress(spec.check.verb, spec.epochs or _USUAL_STEPS) as progress:
        for _ in range(spec.epochs or MAX_STEPS):
            layer[:] = lowest - move
            sums = dataset.irls_sums(fit.network, fit.scaling)
            ridge = layer * np.append(l2, 0)[:, None]
            loss = sums.mean_loss + float((ridge * layer).sum()) / 2
            is_lower = loss <= lowest_loss * (1 + 1e-12)  # or within its rounding
            # Recentring rounds anew, and can raise the loss at the lowest point itself.
            is_lower = is_lower or np.allclose(layer, lowest, rtol=1e-9, atol=1e-12)
            fit.history.append(Epoch("newton", loss if is_lower else lowest_loss))
            progress.advance()
            if not is_lower:
                move, may_leap = move / 4, False
                continue
            if spec.seeks_optimum and not spec.l2 and predicts_all(loss, rows):
                return free

            lowest, lowest_loss = layer.copy(), loss
            information = Information(sums, l2, free)
            gradient = sums.gradient / rows + ridge.ravel()
            move = information.solve(gradient).reshape(layer.shape)
            decrements.append(rows * float((move.ravel() * gradient).sum()))
            # Rows about `NEGLIGIBLE` drop in and out of the information by turns.
            is_stalled = max(decrements[-_STALL:]) < 1e-7
            lost.append(information.undetermined())
            infinite = np.any(lost[-_STALL + 1 if is_stalled else -1 :], axis=0)
            # It takes three flat steps, since centring can restore a lost rank.
            is_flat = max(decrements[-3:]) < NEGLIGIBLE / 10
            is_near = decrements[-1] / 2 < tolerance * rows
            is_short = is_near and _is_short(move, fit.scaling, dataset.local.moments)
            fit.has_converged = is_flat or (is_stalled if infinite.any() else is_short)
            if fit.has_converged:
                break
            # Newton's decrement falls by only 1/e a step along an exponential tail.
            leaps = may_leap and decrements[-2] / 4 < decrements[-1] < 0.01
            # No step can lower the loss by more than all of it.
            length = min(2 * loss * rows / max(decrements[-1], 1e-300), 1)
            move, may_leap = move * length * (_LEAP if leaps else 1), not leaps
            _recentre(fit, information.weighted_mean, lowest, move)

    # The last step is untried: it is kept at the optimum, or if there is no other.
    layer[:] = lowest - move * (fit.has_converged or spec.epochs == 1)
    return infinite


def predicts_all(mean_loss: float, rows: int) -> bool:
    """Prove complete separation: a row on the boundary alone has a loss of log(2)."""
    return mean_loss * rows < math.log(2) / 2


def firth(spec: TrainingSpec, dataset: Dataset, scaling: Scaling) -> Fit:
    """Maximise the likelihood of two classes times Jeffreys' prior (Firth, 1993).

    A step takes two passes: for the information, and for the leverages that it gives.
    The weights times 1 + leverage only approximate the Hessian, which L-BFGS corrects.
    """
    fit = Fit(Network([len(spec.features), 1]), scaling, penalty="firth")
    weights, rows = fit.network.weights, dataset.rows
    free, l2 = scaling.independent(), np.zeros(len(spec.features))
    lbfgs = Lbfgs(weights, lambda gradient: hessian.solve(gradient))
    likelihood_loss, rank = math.log(2), 0

    with Progress(spec.check.verb, _USUAL_STEPS) as progress:
        while not fit.has_converged and len(fit.history) < MAX_STEPS:
            weights[:] = lbfgs.lowest - lbfgs.move
            sums = dataset.irls_sums(fit.network, scaling)
            information = Information(sums, l2, free)
            loss = (sums.loss - information.factor.log_determinant() / 2) / rows
            if information.factor.kept.sum() < rank:
                loss = math.inf
            else:
                rank = information.factor.kept.sum()
                whitener = information.whitener() / math.sqrt(rows)
                sums = dataset.irls_sums(fit.network, scaling, whitener)
            gradient, decrement = sums.gradient / rows, math.inf
            if lbfgs.accepts(loss, gradient):
                hessian, likelihood_loss = Information(sums, l2, free), sums.mean_loss
                decrement = rows * float((gradient * hessian.solve(gradient)).sum())
                lbfgs.advance(loss, gradient, 1.0)
            else:
                lbfgs.backtrack(loss)
            fit.history.append(Epoch("newton", likelihood_loss))
            fit.has_converged = decrement < NEGLIGIBLE or lbfgs.has_ended(0)
            progress.advance()
    weights[:] = lbfgs.lowest - lbfgs.move * fit.has_converged
    return fit


def _sum_to_zero(layer: Floats) -> Floats:
    """Centre each term's weights for several classes, which changes no probability."""
    if layer.shape[1] == 1:
        return layer
    centred: Floats = layer - layer.mean(axis=1, keepdims=True)
    return centred


def _is_short(move: Floats, scaling: Scaling, moments: Moments) -> bool:
    """Tell whether no term changes any row's score by 0.01, nor all together by 0.5.

    The optimum is then finite, and the step's error is the square of such a change.
    """
    farthest = np.maximum(moments.high - scaling.center, scaling.center - moments.low)
    changes = np.abs(move) * np.append(farthest * scaling.factor, 1)[:, None]
    return bool(changes.max() < 0.01 and changes.sum(axis=0).max() < 0.5)


def _recentre(fit: Fit, shift: Floats, *layers: Floats) -> None:
    """Centre the features on the rows that still have weight, and adjust intercepts.

    About a mean that an outlier drags away, a feature is collinear with the intercept.
    """
    center, factor = fit.scaling.center, fit.scaling.factor
    moved = center + shift / np.where(factor > 0, factor, 1)
    for layer in layers:
        layer[-1] += np.einsum("i,ik->k", (moved - center) * factor, layer[:-1])
    fit.scaling = fit.scaling._replace(center=moved)
