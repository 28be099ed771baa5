"""The stages of a fit: a first-order optimizer, Newton's method, and separation."""

import math
from functools import partial

import numpy as np
import polars as pl

from tidyverbs.core.checks import Checks
from tidyverbs.core.kernels.arrays import Flags, Ints
from tidyverbs.networks.engine.batches import Batches
from tidyverbs.networks.engine.dataset import Dataset
from tidyverbs.networks.engine.descent import Optimizer, descend, diverged
from tidyverbs.networks.engine.fit import Fit
from tidyverbs.networks.engine.network import untrained
from tidyverbs.networks.engine.newton import (
    FEW_COEFFICIENTS,
    MAX_COEFFICIENTS,
    firth,
    newton,
    predicts_all,
)
from tidyverbs.networks.engine.scaling import chosen_scaling, robust_scaling
from tidyverbs.networks.engine.separation import (
    lone_separators,
    separating_terms,
    separation_message,
)
from tidyverbs.networks.engine.spec import TrainingSpec
from tidyverbs.networks.engine.warm_start import warm_start
from tidyverbs.networks.engine.weights_table import to_frame
from tidyverbs.networks.kernels.tiles import MAX_FLOAT32_INPUT

FEW_REMOTE_COEFFICIENTS = 500
"""`FEW_COEFFICIENTS` where a pass is a job, which costs more than its arithmetic."""


def trained_weights(spec: TrainingSpec, dataset: Dataset) -> pl.DataFrame:
    """Train as `spec` asks, and give the weights frame."""
    spec.sizes(dataset.local.classes)
    fit = _validated(spec, dataset) if spec.validation else _fit(spec, dataset)
    if not (fit.has_converged or spec.epochs):
        spec.warn(
            f"the loss had not settled after {len(fit.history):,} epochs. "
            "Raise `l2` or `tolerance`, or set `epochs`."
        )
    network = fit.scaling.folded_into(fit.network)
    classes = dataset.local.classes
    return to_frame(network, spec.features, classes, fit.history, fit.penalty)


def _fit(spec: TrainingSpec, dataset: Dataset) -> Fit:
    """Fit all the rows. Separated classes get a penalty, if the optimum is sought."""
    fit, rng = _untrained(spec, dataset)
    first = _first_optimizer(spec, dataset, dataset.rows)
    if not spec.seeks_optimum:
        if first == "newton":
            newton(spec, dataset, fit)
        else:
            _descend(spec, first, dataset, fit, rng)
            _refuse_divergence(spec, dataset, fit)
        return fit
    small = dataset.coefficients <= MAX_COEFFICIENTS
    infinite = (_by_newton if small else _by_lbfgs)(spec, first, dataset, fit, rng)
    if spec.l2 or not infinite.any():
        return fit

    terms = separating_terms(spec.features, dataset, fit, infinite)
    spec = spec._replace(optimizer="auto", batch_size=None, scale=True, tolerance=1e-9)
    if small and fit.network.classes == 2:
        fit = firth(spec, dataset, chosen_scaling(spec, dataset.local.moments))
    else:
        l2 = float(f"{1 / dataset.rows:.2g}")
        fit = _fit(spec._replace(l2=l2), dataset)
        fit.penalty = f"l2={l2:g}"
    spec.warn(separation_message(terms, fit.penalty))
    return fit


def _by_newton(
    spec: TrainingSpec, first: str, dataset: Dataset, fit: Fit, rng: np.random.Generator
) -> Flags:
    """Reach the optimum from the `first` optimizer's end, and flag infinite terms."""
    if first == "newton":
        warm_start(spec, dataset, fit)
    elif first == "lbfgs" != spec.optimizer:
        # Near is enough, unless a penalty leaves Newton's method nothing to find out.
        near = spec._replace(tolerance=spec.tolerance * 1_000, patience=1)
        # About as many epochs of L-BFGS as would pay for Newton's steps.
        budget = 20 + dataset.coefficients // 4
        _descend(spec if spec.l2 else near, first, dataset, fit, rng, epochs=budget)
    else:
        _descend(spec, first, dataset, fit, rng)
    if first == "lbfgs" and fit.has_converged and spec.l2:
        return np.zeros(len(spec.features), bool)
    return newton(spec, dataset, fit)


def _by_lbfgs(
    spec: TrainingSpec, first: str, dataset: Dataset, fit: Fit, rng: np.random.Generator
) -> Flags:
    """Do the same with no Hessian, which finds only complete or one-term separation."""
    if not spec.l2 and (lone := lone_separators(dataset, complete=False)).any():
        return lone
    if first != "lbfgs":
        _descend(spec, first, dataset, fit, rng)
    _descend(spec._replace(batch_size=None), "lbfgs", dataset, fit, rng)
    is_complete = predicts_all(fit.history[-1].loss, dataset.rows)
    return (fit.scaling.factor > 0) & is_complete


def _validated(spec: TrainingSpec, dataset: Dataset) -> Fit:
    """Stop early by some held-out rows, unless the others are separated."""
    fit, rng = _untrained(spec, dataset)
    held_out, rows = _split(spec.check, dataset.rows, spec.validation, rng)
    if spec.seeks_optimum and not spec.l2:
        whole = spec._replace(optimizer="auto", batch_size=None, validation=0.0)
        optimum = _fit(whole, Dataset(dataset.local.subset(rows)))
        if optimum.penalty:
            return optimum
    first = _first_optimizer(spec, dataset, len(rows))
    _descend(spec, first, dataset, fit, rng, (held_out, rows))
    _refuse_divergence(
        spec, Dataset(dataset.local.take(rows[:: len(rows) // 10_000 + 1])), fit
    )
    return fit


def _untrained(spec: TrainingSpec, dataset: Dataset) -> tuple[Fit, np.random.Generator]:
    features, _, classes, moments = dataset.local
    scaling, rng = chosen_scaling(spec, moments), np.random.default_rng(spec.seed)
    if spec.scale and spec.hidden:
        scaling = robust_scaling(scaling, features)
    network = untrained(spec.sizes(classes), rng)
    if scaling.reach(moments) < MAX_FLOAT32_INPUT:
        network.dtype = network.dtype_for(features)
    return Fit(network, scaling), rng


def _first_optimizer(spec: TrainingSpec, dataset: Dataset, rows: int) -> str:
    count = dataset.coefficients
    if spec.optimizer == "newton" and count > MAX_COEFFICIENTS:
        raise spec.check.error(
            f'`optimizer="newton"` takes at most {MAX_COEFFICIENTS:,} coefficients, '
            f'not {count:,}. Pass "lbfgs".'
        )
    if spec.optimizer != "auto":
        return spec.optimizer
    if spec.learning_rate or (spec.batch_size or rows) < rows:
        return "adagrad"
    few = FEW_REMOTE_COEFFICIENTS if dataset.remote else FEW_COEFFICIENTS
    return "lbfgs" if spec.hidden or spec.validation or count > few else "newton"


def _descend(
    spec: TrainingSpec,
    name: str,
    dataset: Dataset,
    fit: Fit,
    rng: np.random.Generator,
    split: tuple[Ints, Ints] | None = None,
    epochs: int | None = None,
) -> None:
    """Run a first-order optimizer, on the second part of any `split` of the rows."""
    optimizer, epochs = Optimizer(name, fit, spec), epochs or spec.epochs
    if dataset.remote:
        total = partial(dataset.loss_sums, fit.network, fit.scaling)
        descend(optimizer, epochs, lambda: [total()], dataset.rows)
        return
    features, codes = dataset.local[:2]
    batches = partial(Batches, fit.network, features, fit.scaling.scales, codes)
    held_out, rows = split or (None, np.arange(dataset.rows))
    one_pass = partial(batches(rows, spec.batch_size).one_pass, rng)
    validate = batches(held_out).loss if split else None
    descend(optimizer, epochs, one_pass, len(rows), validate)


def _refuse_divergence(spec: TrainingSpec, dataset: Dataset, fit: Fit) -> None:
    """Refuse weights that do far worse than a guess: this loss seldom overflows."""
    rows = np.random.default_rng(0).integers(len(dataset.local.codes), size=240)
    guess = math.log(fit.network.classes)
    for part in (Dataset(dataset.local.take(rows)), dataset):  # a sample may clear it
        if (loss := part.mean_loss(fit.network, fit.scaling)) <= 2 * guess:
            return
    raise diverged(
        spec.check, f"the loss ended at {loss:.3g}, where a guess has {guess:.3g}"
    )


def _split(
    check: Checks, rows: int, validation: float, rng: np.random.Generator
) -> tuple[Ints, Ints]:
    """Give the rows to hold out and the rows to train on."""
    count = math.ceil(validation * rows)
    if count == rows:
        raise check.error(f"`validation` leaves none of {rows:,} rows to train on.")
    draws = rng.random(rows)
    is_held = draws < np.partition(draws, count)[count]
    return np.flatnonzero(is_held), np.flatnonzero(~is_held)
