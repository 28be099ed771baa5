"""AdaGrad and stochastic gradient descent, epoch by epoch until the loss settles."""

import math
import warnings
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from tidyverbs.core.checks import Checks
from tidyverbs.core.kernels.arrays import Floats
from tidyverbs.core.progress import Progress
from tidyverbs.networks.engine.batches import LossSums
from tidyverbs.networks.engine.lbfgs import Lbfgs
from tidyverbs.networks.engine.network import Network
from tidyverbs.networks.engine.scaling import Scaling, decorrelating_basis
from tidyverbs.networks.engine.spec import TrainingSpec
from tidyverbs.networks.kernels import steps

MAX_EPOCHS = 5_000
"""Where `epochs=None` gives up."""


class Epoch(NamedTuple):
    """One row of `loss_by_epoch`."""

    epoch: int
    loss: float
    validation_loss: float | None
    learning_rate: float


class Optimizer:
    """AdaGrad or plain SGD, which moves a network's weights in place."""

    def __init__(self, network: Network, spec: TrainingSpec, scaling: Scaling) -> None:
        self.network, self.spec = network, spec
        self.rate = spec.learning_rate or _first_rate(network, spec)
        # A step too long saturates hidden units, and no shorter one brings them back.
        self._ceiling = self.rate if len(network.layers) > 1 else math.inf
        self._squares = np.zeros(len(network.weights))
        self._l2 = np.full(len(network.weights), spec.l2)
        layers = network.split(self._l2)
        layers[0][:-1] *= np.reshape(scaling.penalty, (-1, 1))
        for layer in layers:
            layer[-1] = 0  # biases are not penalised
        self._lbfgs: Lbfgs | None = None
        self._bases = None
        if scaling.correlations is not None:
            basis = decorrelating_basis(scaling.correlations, layers[0][:-1, 0])
            self._bases = basis, basis.T.copy()

    def step(self, batch: LossSums, *, whole: bool) -> float:
        """Use up a batch's gradient. Give its mean penalised loss before the step.

        If the batch is the `whole` of the rows, its loss is free of noise. Then, unless
        the rate is fixed, steps are L-BFGS's, and one that raised the loss is undone.
        """
        weights, gradient = self.network.weights, batch.gradient
        penalty = steps.penalise(gradient, batch.rows, weights, self._l2)
        loss = batch.mean_loss + penalty
        if not whole or self.spec.learning_rate:
            weights -= self._precondition(gradient, self.rate, accumulate=True)
            return loss
        lbfgs = self._lbfgs = self._lbfgs or Lbfgs(weights, self._precondition)
        if lbfgs.accepts(loss, gradient):
            self._precondition(gradient, accumulate=True)
            lbfgs.advance(loss, gradient, self.rate)
        else:
            lbfgs.backtrack(loss)
        weights[:] = lbfgs.lowest - lbfgs.move
        return lbfgs.loss

    def has_converged(self, change: float) -> bool:
        """Tell whether an epoch that changed the loss by so much counts as settled."""
        tolerance = self.spec.tolerance
        # An outlier makes a plateau in the loss, so the gradient must vanish too.
        has_ended = not self._lbfgs or self._lbfgs.has_ended(tolerance / 1_000)
        return abs(change) < tolerance and has_ended

    def adapt(self, improved: bool) -> None:
        """After an epoch, tune the rate: gently, since a rise may be mere noise."""
        if not (self.spec.learning_rate or self._lbfgs):
            self.rate = min(self.rate * (1.05 if improved else 0.9), self._ceiling)

    def restore_lowest(self) -> None:
        """Take back an L-BFGS step whose loss is not known."""
        if self._lbfgs:
            self.network.weights[:] = self._lbfgs.lowest

    def _precondition(
        self, gradient: Floats, rate: float = 1.0, *, accumulate: bool = False
    ) -> Floats:
        """Give the first-order step. AdaGrad may first `accumulate` the gradient."""
        move, units = gradient, self.network.sizes[1]
        if self._bases:
            move = steps.change_basis(move, self._bases[0], units)
        if self.spec.optimizer == "adagrad":
            move = steps.adagrad(move, self._squares, accumulate)
        if self._bases:
            move = steps.change_basis(move, self._bases[1], units)
        return rate * move


def _first_rate(network: Network, spec: TrainingSpec) -> float:
    if spec.optimizer == "sgd":
        return 0.1 / (1 + spec.l2)
    # AdaGrad first moves every weight by the whole rate, and a unit sums them all.
    features, *hidden, _ = network.sizes
    # Hidden units move in step, so their effects add up faster, and layers' do too.
    rates = 0.3, features**-0.5, *(min(units**-0.5, 10 / units) for units in hidden)
    return float(min(rates)) / max(len(hidden), 1)


def descend(
    optimizer: Optimizer,
    batches: Callable[[], Iterable[LossSums]],
    rows: int,
    validate: Callable[[], LossSums] | None = None,
) -> list[Epoch]:
    """Train until a stopping rule holds, and give the history.

    `batches` makes one pass over the `rows`, computing each batch only when it is
    asked for, at the weights of that moment. `validate` totals the held-out rows.
    """
    network, spec = optimizer.network, optimizer.spec
    check, epochs = spec.check, spec.epochs or MAX_EPOCHS
    history: list[Epoch] = []
    previous, settled = math.inf, 0
    best_loss, best_epoch, best_weights = math.inf, 0, network.weights

    # An overflow is reported as divergence.
    with Progress(check.verb, epochs * rows) as progress, np.errstate(all="ignore"):
        for epoch in range(1, epochs + 1):
            loss = 0.0
            for batch in batches():
                share = batch.rows / rows
                loss += optimizer.step(batch, whole=share == 1) * share
                progress.advance(batch.rows)
            if not (math.isfinite(loss) and np.isfinite(network.weights).all()):
                raise _diverged(check, f"the loss overflowed in epoch {epoch}")
            held_out = validate().mean_loss if validate else None
            history.append(Epoch(epoch, loss, held_out, optimizer.rate))

            settled = settled + 1 if optimizer.has_converged(loss - previous) else 0
            if held_out is not None and held_out < best_loss:
                best_loss, best_epoch = held_out, epoch
                best_weights = network.weights.copy()
            if max(settled, epoch - best_epoch if validate else 0) >= spec.patience:
                break
            optimizer.adapt(loss < previous)
            previous = loss
        else:
            if spec.epochs is None:
                _warn(
                    check,
                    f"the loss had not settled after {epochs:,} epochs. "
                    "Raise `l2` or `tolerance`, or set `epochs`.",
                )
    is_unbounded = not (spec.l2 or spec.epochs or validate)
    # One row on the wrong side would alone have a loss of log(2).
    if is_unbounded and len(network.layers) == 1 and loss * rows < math.log(2):
        _warn(
            check,
            "the features separate the classes perfectly, so no coefficients are "
            "best and the size of these means nothing. Pass an `l2`, such as 0.001.",
        )
    if validate:
        network.weights[:] = best_weights
    elif len(history) > 1:  # the first step is the optimizer's own, and short
        optimizer.restore_lowest()
    return history


def refuse_divergence(check: Checks, network: Network, final: LossSums) -> None:
    """Refuse weights that do far worse than a guess: this loss seldom overflows."""
    loss, guess = final.mean_loss, math.log(network.classes)
    if not loss <= 2 * guess:
        raise _diverged(
            check, f"the loss ended at {loss:.3g}, where a guess has {guess:.3g}"
        )


def _warn(check: Checks, message: str) -> None:
    warnings.warn(f"{check.verb}: {message}", stacklevel=6)


def _diverged(check: Checks, sign: str) -> ValueError:
    return check.error(
        f"training diverged: {sign}. Lower `learning_rate`, and leave `scale=True`."
    )
