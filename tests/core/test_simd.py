"""Each vector instruction against NumPy."""

import numba
import numpy as np
import pytest

from tidyverbs.core.kernels import dot_products, simd
from tidyverbs.core.kernels.arrays import aligned_zeros
from tidyverbs.core.kernels.counting_sort import destinations
from tidyverbs.core.kernels.intrinsics import popcount, trailing_zeros

load, load_slice = simd.loader(8), simd.slice_loader(8)
splat, view = simd.splatter(8), simd.viewer(8)
rng = np.random.default_rng(0)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_arithmetic_and_reductions(dtype):
    @numba.njit
    def work(x, out):
        a, b = load(x, 0), load(x, 1)
        simd.store(out, 0, simd.where(a < b, simd.sqrt(a), 2 * b - a / b))
        simd.store(out, 1, simd.above(a, b) + min(a, b))
        return simd.reduce_sum(a), simd.reduce_min(a), simd.reduce_max(a)

    a, b = x = rng.random((2, 8), dtype)
    out = np.empty_like(x)
    assert work(x, out) == pytest.approx((a.sum(), a.min(), a.max()))
    expected = np.where(a < b, a**0.5, 2 * b - a / b), (a > b) + np.minimum(a, b)
    np.testing.assert_allclose(out, expected, rtol=1e-5)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("registers", [1, 2])
def test_four_vectors_of_whole_registers_are_summed_at_once(dtype, registers):
    load = simd.register_loader(registers)

    @numba.njit
    def work(x):
        a, b, c, d = load(x, 0, 1), load(x, 1, 1), load(x, 2, 1), load(x, 3, 1)
        return [simd.get_lane(simd.reduce_sums(a, b, c, d), n) for n in range(4)]

    x = rng.integers(1_000, size=(4, 40)).astype(dtype)
    width = registers * simd.REGISTER_BYTES // x.itemsize
    assert work(x) == x[:, 1 : 1 + width].sum(axis=1).tolist()


def test_an_unfused_square_is_rounded_before_it_is_added():
    @numba.njit
    def work(x, out, singles):
        simd.store(out, 0, simd.unfused_square(load(x, 0)) - load(x, 1))
        simd.store(singles, 0, simd.to_float32(load(x, 0)))

    x, out, singles = rng.random(8), np.ones(8), np.empty(8, np.float32)
    work(np.append(x, x * x), out, singles)
    assert not out.any()
    assert singles.tolist() == x.astype(np.float32).tolist()


def test_slices_and_views_follow_the_arrays_strides():
    @numba.njit
    def work(wide, cube, counts):
        simd.store_slice(wide, 0, 1, load_slice(wide, 2, 3) + view(cube)[1, 2])
        simd.store(counts, 1, load(counts, 0) + splat(5))

    wide, cube = rng.random((3, 20))[:, :12], rng.random((2, 3, 8))
    counts, expected = np.arange(16, dtype=np.int32), wide[2, 3:11] + cube[1, 2]
    work(wide, cube, counts)
    assert wide[0, 1:9].tolist() == expected.tolist()
    assert counts[8:].tolist() == list(range(5, 13))


@pytest.mark.parametrize("native", [dot_products._NATIVE, None])
def test_dot_products_of_pairs(native, monkeypatch):
    monkeypatch.setattr(dot_products, "_NATIVE", native)
    load_wide = simd.loader(32)

    @numba.njit
    def work(pairs, out):
        sums = dot_products.multiply_pairs(load_wide(pairs, 0), load_wide(pairs, 1))
        simd.store(out, 0, simd.to_float32(sums))

    a, b = shorts = rng.integers(-30_000, 30_000, (2, 32, 2), np.int16)
    out = aligned_zeros(32, dtype=np.float32)
    work(shorts.view(np.int32), out)
    assert out.tolist() == (a.astype(int) * b).sum(axis=1).astype(np.float32).tolist()
    assert out.ctypes.data % 64 == 0


def test_bit_counts():
    work = numba.njit(lambda bits: (popcount(bits), trailing_zeros(bits)))
    assert work(np.uint64(2**63 + 0b10100)) == (3, 2)


def test_destinations_invert_a_stable_sort():
    ids = rng.integers(0, 5, 100, np.int32)
    places, starts = destinations(ids, 6)
    assert places.argsort().tolist() == ids.argsort(kind="stable").tolist()
    assert np.diff(starts).tolist() == np.bincount(ids, minlength=6).tolist()


def test_strided_moves_and_a_minimum_that_keeps_nan():
    load_strided = simd.strided_loader(4)

    @numba.njit
    def work(x, out):
        a, b = load_strided(x, 0, 2), load_strided(x, 1, 2)
        simd.store_strided(out, 0, 2, simd.min_or_nan(a, b))
        simd.store_strided(out, 1, 2, simd.min_or_nan(b, a))
        return simd.sqrt(simd.min_or_nan(x[0], x[7]))

    x, out = np.array([4, 1, np.nan, 2, 3, np.nan, -np.inf, 5]), np.empty(8)
    assert work(x, out) == 2
    np.testing.assert_array_equal(out, np.repeat([1, np.nan, np.nan, -np.inf], 2))
