"""First-order descent (AdaGrad, SGD, L-BFGS), epoch by epoch until the loss settles."""

import math
from collections.abc import Callable, Iterable

import numpy as np

from tidyverbs.core.checks import Checks
from tidyverbs.core.kernels.arrays import Floats
from tidyverbs.core.progress import Progress
from tidyverbs.networks.engine.batches import LossSums
from tidyverbs.networks.engine.fit import Epoch, Fit
from tidyverbs.networks.engine.lbfgs import Lbfgs
from tidyverbs.networks.engine.network import Network
from tidyverbs.networks.engine.newton import predicts_all
from tidyverbs.networks.engine.spec import TrainingSpec
from tidyverbs.networks.kernels import steps

MAX_EPOCHS = 5_000
"""Where `epochs=None` gives up."""


class Optimizer:
    """Moves a fit's weights in place.

    L-BFGS has AdaGrad as its preconditioner, unless only the optimum matters and the
    features are decorrelated: without it, that takes half the epochs.
    """

    def __init__(self, name: str, fit: Fit, spec: TrainingSpec) -> None:
        self.name, self.fit, self.spec = name, fit, spec
        self.network = network = fit.network
        self.rate = spec.learning_rate or _first_rate(name, network, spec.l2)
        # A step too long saturates hidden units, and no shorter one brings them back.
        self._ceiling = self.rate if len(network.layers) > 1 else math.inf
        self._squares = np.zeros(len(network.weights))
        self._l2 = np.full(len(network.weights), spec.l2)
        layers = network.split(self._l2)
        layers[0][:-1] = fit.scaling.penalties(spec)[:, None]
        for layer in layers:
            layer[-1] = 0  # biases are not penalised
        self._lbfgs = None
        if name == "lbfgs":
            self._lbfgs = Lbfgs(network.weights, self._precondition)
        self._bases, self._is_adaptive = None, name != "sgd"
        if fit.scaling.decorrelation:
            basis = fit.scaling.decorrelation.inverse
            self._bases = basis, basis.T.copy()
            if self._lbfgs and spec.seeks_optimum and not spec.validation:
                self._is_adaptive, self.rate = False, 4.0  # Newton's step from zero

    def step(self, batch: LossSums) -> float:
        """Use up a batch's gradient. Give its mean penalised loss before the step.

        L-BFGS undoes a step that raised the loss, and gives the loss before it again.
        """
        weights, gradient = self.network.weights, batch.gradient
        penalty = steps.penalise(gradient, batch.rows, weights, self._l2)
        loss, lbfgs = batch.mean_loss + penalty, self._lbfgs
        if self.name == "adagrad" and not self._bases:  # in place, to spare two passes
            steps.add_adagrad(gradient, self._squares, True, -self.rate, weights)
            return loss
        if not lbfgs:
            weights -= self._precondition(gradient, self.rate, accumulate=True)
            return loss
        if lbfgs.accepts(loss, gradient):
            if self._is_adaptive:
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

    def proves_separation(self, rows: int) -> bool:
        """Tell whether the optimum that is sought has been shown not to exist."""
        if not self._lbfgs or self.spec.l2 or not self.spec.seeks_optimum:
            return False
        return predicts_all(self._lbfgs.loss, rows)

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
        if self._is_adaptive:
            slopes, move = move, np.zeros(len(move))
            steps.add_adagrad(slopes, self._squares, accumulate, rate, move)
        else:
            move = move * rate
        if self._bases:
            move = steps.change_basis(move, self._bases[1], units)
        return move


def _first_rate(name: str, network: Network, l2: float) -> float:
    if name == "sgd":
        return 0.1 / (1 + l2)
    # AdaGrad first moves every weight by the whole rate, and a unit sums them all.
    features, *hidden, _ = network.sizes
    # Hidden units move in step, so their effects add up faster, and layers' do too.
    rates = 0.3, features**-0.5, *(min(units**-0.5, 10 / units) for units in hidden)
    return float(min(rates)) / max(len(hidden), 1)


def descend(
    optimizer: Optimizer,
    epochs: int | None,
    batches: Callable[[], Iterable[LossSums]],
    rows: int,
    validate: Callable[[], LossSums] | None = None,
) -> None:
    """Train until a stopping rule holds, and extend the fit's history.

    `batches` makes one pass over the `rows`, computing each batch only when it is
    asked for, at the weights of that moment. `validate` totals the held-out rows.
    """
    network, spec = optimizer.network, optimizer.spec
    check, epochs = spec.check, epochs or MAX_EPOCHS
    fit = optimizer.fit
    previous, settled = math.inf, 0
    best_loss, best_epoch, best_weights = math.inf, 0, network.weights

    # An overflow is reported as divergence.
    with Progress(check.verb, epochs * rows) as progress, np.errstate(all="ignore"):
        for epoch in range(1, epochs + 1):
            loss = 0.0
            for batch in batches():
                share = batch.rows / rows
                loss += optimizer.step(batch) * share
                progress.advance(batch.rows)
            if not (math.isfinite(loss) and np.isfinite(network.weights).all()):
                raise diverged(check, f"the loss overflowed in epoch {epoch}")
            held_out = validate().mean_loss if validate else None
            rate = None if optimizer.name == "lbfgs" else optimizer.rate
            fit.history.append(Epoch(optimizer.name, loss, held_out, rate))

            settled = settled + 1 if optimizer.has_converged(loss - previous) else 0
            if held_out is not None and held_out < best_loss:
                best_loss, best_epoch = held_out, epoch
                best_weights = network.weights.copy()
            idle = max(settled, epoch - best_epoch if validate else 0)
            fit.has_converged = idle >= spec.patience
            if fit.has_converged or optimizer.proves_separation(rows):
                break
            optimizer.adapt(loss < previous)
            previous = loss
    if validate:
        network.weights[:] = best_weights
    elif epoch > 1:  # a first step is kept untried
        optimizer.restore_lowest()


def diverged(check: Checks, sign: str) -> ValueError:
    """Make the error for training that went astray."""
    return check.error(
        f"training diverged: {sign}. Lower `learning_rate`, and leave `scale=True`."
    )
