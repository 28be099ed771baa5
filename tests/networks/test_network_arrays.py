"""The kernels and the pieces of training, against slow and obvious versions."""

import pickle
from itertools import pairwise

import numba
import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy.special import log_softmax

from tidyverbs.networks.engine.batches import Batches
from tidyverbs.networks.engine.cholesky import Cholesky
from tidyverbs.networks.engine.features import FeatureColumns
from tidyverbs.networks.engine.network import Network, weight_count
from tidyverbs.networks.engine.scaling import moments
from tidyverbs.networks.kernels import activations

SHAPES = [(1, 1), (5, 1), (4, 3), (9, 7, 1), (3, 4, 2), (6, 5, 8, 3), (131, 2, 130, 1)]
SHAPES += [(70, 9, 11), (2, 13, 6, 10)]


def obvious_loss(sizes, weights, x, codes):
    for depth, (inputs, units) in enumerate(pairwise(sizes)):
        layer, biases, weights = np.split(weights, np.cumsum([inputs * units, units]))
        x = (np.tanh(x) if depth else x) @ layer.reshape(inputs, units) + biases
    scores = np.c_[np.zeros(len(x)), x] if sizes[-1] == 1 else x
    return -log_softmax(scores, axis=1)[np.arange(len(x)), codes].sum()


def problem(sizes, rows):
    rng = np.random.default_rng(0)
    network = Network(sizes, rng.normal(size=weight_count(sizes)))
    codes = rng.integers(network.classes, size=rows, dtype=np.int32)
    return network, rng.normal(size=(rows, sizes[0])), codes


def batches(network, x, codes, size=None):
    scales = np.repeat([[0.0], [1.0]], x.shape[1], axis=1)
    return Batches(network, FeatureColumns(x.T), scales, codes, size=size)


def loss_and_gradient(network, x, codes):
    return batches(network, x, codes).total()[1:3]


@pytest.mark.parametrize("sizes", SHAPES, ids=str)
@pytest.mark.parametrize("rows", [1, 500])
def test_the_gradient_is_the_slope_of_the_loss(sizes, rows):
    network, x, codes = problem(sizes, rows)

    loss, gradient = loss_and_gradient(network, x, codes)

    def at(nudge):
        return obvious_loss(sizes, network.weights + nudge, x, codes)

    slopes = [(at(h) - at(-h)) / 2e-6 for h in np.eye(len(gradient)) * 1e-6]
    assert loss == pytest.approx(at(0), rel=1e-12)
    assert_allclose(gradient, slopes, atol=1e-6 * rows**0.5)


@pytest.mark.parametrize("sizes", [s for s in SHAPES if len(s) > 2], ids=str)
def test_the_gradient_in_float32_is_that_in_float64_to_its_precision(sizes):
    network, x, codes = problem(sizes, 1_000)
    network.weights /= 10
    loss, gradient = loss_and_gradient(network, x, codes)

    network.dtype = np.float32
    single_loss, single_gradient = loss_and_gradient(network, x, codes)

    assert single_loss == pytest.approx(loss, rel=1e-6)
    assert 0 < np.abs(single_gradient - gradient).max() < 1e-5 * np.abs(gradient).max()


@pytest.mark.parametrize("sizes", [(2, 1), (2, 3)], ids=str)
def test_a_hopeless_prediction_has_its_true_finite_loss(sizes):
    network, x, codes = problem(sizes, 20)
    loss, _ = loss_and_gradient(network, x * 1e6, codes)
    assert loss == pytest.approx(obvious_loss(sizes, network.weights, x * 1e6, codes))


def test_tanh_is_right_to_rounding_at_every_size():
    sizes = np.r_[0, np.geomspace(1e-300, 1e300, 999), np.linspace(0, 25, 9999), np.inf]
    x = np.array([[*sizes, np.nan], [*-sizes, np.nan]])
    values = x.copy()
    numba.njit(lambda lines: activations.tanh(lines, lines[0].copy()))(values)
    assert_allclose(values, np.tanh(x), rtol=1e-15)


@pytest.mark.parametrize("others", [1, 2])
def test_probabilities_are_right_to_rounding_down_to_the_smallest_float(others):
    x = -np.r_[0, np.geomspace(1e-300, 1e300, 999), np.linspace(0, 750, 9999)]
    network = Network((1, 1 + others))
    network.layers[0][0, 0] = 1
    shares, _ = network.predict(FeatureColumns(x[None]))
    expected = np.exp(x) / (others + np.exp(x))
    assert_allclose(shares[0], expected, rtol=1e-15, atol=1e-323)


@pytest.mark.parametrize("size", [None, 77, 15_001, 70_000])
def test_batches_hold_every_row_once(size):
    network, x, codes = problem((3, 100, 4), 150_011)

    sums = list(batches(network, x, codes, size).one_pass(np.random.default_rng(0)))

    loss, gradient = loss_and_gradient(network, x, codes)
    assert max(batch.rows for batch in sums) <= (size or len(x))
    assert sum(batch.loss for batch in sums) == pytest.approx(loss, rel=1e-12)
    assert_allclose(sum(batch.gradient for batch in sums), gradient, atol=1e-6)


def test_every_batch_of_a_long_frame_sorted_by_class_is_mixed():
    codes = (np.arange(300_001) > 150_000).astype(np.int32)
    mixed = batches(Network((1, 1)), np.zeros((len(codes), 1)), codes, 1_000)
    # At zero weights, the bias's slope is a half less the second class's share.
    slopes = [b.gradient[1] / b.rows for b in mixed.one_pass(np.random.default_rng(0))]
    assert np.abs(slopes).max() < 0.07


def test_many_rows_are_copied_in_parts():
    rows = np.arange(600_001)
    order = np.random.default_rng(0).permutation(rows)
    assert np.array_equal(
        FeatureColumns(np.array([rows, -rows])).gather(order), [order, -order]
    )


@pytest.mark.parametrize("products", [False, True])
def test_the_moments_of_parts_merge_into_those_of_the_whole(products):
    x = np.random.default_rng(0).normal(1e6, size=(5, 100))
    left, right = (
        moments(FeatureColumns(part), products=products) for part in np.hsplit(x, [1])
    )
    rows, mean, scatter, *ends = left.merge(right)
    assert_allclose(ends, [x.min(axis=1), x.max(axis=1)], rtol=1e-15)
    assert_allclose(mean, x.mean(axis=1), rtol=1e-14)
    expected = np.cov(x, bias=True) if products else x.var(axis=1)
    assert_allclose(scatter / rows, expected, atol=1e-9)


@pytest.mark.parametrize("size", [3, 24, 25, 131])
def test_the_factor_is_numpys_without_the_columns_that_earlier_ones_determine(size):
    x = np.random.default_rng(0).normal(size=(500, size)) * np.geomspace(1, 1e6, size)
    redundant = np.arange(size) % 11 == 2
    x[:, redundant] = x[:, :2] @ np.ones((2, redundant.sum()))
    gram = x.T @ x

    factor = Cholesky(gram, 1e-12)

    assert factor.kept.tolist() == (~redundant).tolist()
    kept = np.ix_(factor.kept, factor.kept)
    identity = factor.inverse[kept] @ np.linalg.cholesky(gram[kept])
    assert_allclose(identity, np.eye(len(identity)), atol=1e-12)
    assert not factor.inverse[redundant].any()
    unit = x / np.linalg.norm(x, axis=0)
    assert_allclose(unit @ factor.null_space().T, 0, atol=1e-12)


def test_a_pickled_network_still_follows_its_weights():
    network = pickle.loads(pickle.dumps(Network((1, 1), np.array([1.0, 2.0]))))
    network.weights *= 2
    assert network.layers[0].tolist() == [[2], [4]]


def test_pickled_columns_are_read_at_their_new_addresses():
    columns = pickle.loads(pickle.dumps(FeatureColumns(pl.DataFrame({"x": [4, 5, 6]}))))
    assert columns.gather().tolist() == [[4, 5, 6]]
