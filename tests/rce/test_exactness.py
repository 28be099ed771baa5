"""The BVH and the Float32 filter against every distance, worked out the slow way."""

import pickle

import numpy as np
import polars as pl
import pytest

import tidyverbs as tv
from tests.rce.slow import SHAPES, distances, hits, learn, radii_to, sample, soft_hits
from tidyverbs.rce.engine.index import PrototypeIndex


def on_boundaries(centres, radii):
    """Make a point on each sphere, which rounding leaves just inside or outside."""
    way = np.random.default_rng(1).normal(size=centres.shape)
    return centres + way * (radii / np.linalg.norm(way, axis=1))[:, None]


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(
    ("rows", "axes", "classes"), [(33, 1, 2), (1100, 3, 2), (500, 8, 7), (300, 33, 3)]
)
def test_radii_hits_and_pruning_match_brute_force(shape, rows, axes, classes):
    points, labels = sample(rows, axes, classes, shape)
    between = distances(points, points)
    radii = np.where(labels[:, None] != labels, between, np.inf).min(axis=1)
    prototypes = learn(points, labels)
    np.testing.assert_array_equal(prototypes["lambda"], radii)

    fresh = sample(200, axes, classes, shape, seed=1)[0]
    queries = np.vstack([points, on_boundaries(points, radii), fresh])
    inside = distances(queries, points) < radii
    expected = inside @ np.eye(classes)[labels]
    np.testing.assert_array_equal(hits(queries, prototypes), expected)

    kept = prototypes.with_row_index().pipe(tv.prune_prototypes)["index"].to_numpy()
    covers = between < radii
    np.testing.assert_array_equal(covers[:, kept].any(axis=1), covers.any(axis=1))


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("axes", [2, 15])
def test_undecided_rows_go_to_the_nearest_footprint_among_the_leaders(shape, axes):
    points, labels = sample(1100, axes, 4, shape)
    queries = sample(300, axes, 6, shape, seed=1)[0]
    model = tv.RCEClassifier().fit(points, labels)
    gaps = distances(queries, points) - model.prototypes_["lambda"].to_numpy()
    counts = (gaps < 0) @ np.eye(4)[labels]
    nearest = np.stack([gaps[:, labels == k].min(axis=1) for k in range(4)], axis=1)
    leaders = counts == counts.max(axis=1, keepdims=True)
    expected = np.where(leaders, nearest, np.inf).argmin(axis=1)
    np.testing.assert_array_equal(model.predict(queries), expected)
    np.testing.assert_array_equal(model.predict_proba(queries).argmax(axis=1), expected)
    np.testing.assert_array_equal(model.score_samples(queries), -gaps.min(axis=1))


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(
    ("rows", "axes", "classes", "k"), [(1100, 2, 2, 7), (300, 15, 3, 40)]
)
def test_kth_enemies_and_soft_hits_match_brute_force(shape, rows, axes, classes, k):
    points, labels = sample(rows, axes, classes, shape)
    radii, prototypes = radii_to(points, labels, k), learn(points, labels, enemies=k)
    np.testing.assert_array_equal(prototypes["lambda"], radii)

    queries = np.vstack([points[:99], sample(200, axes, classes, shape, seed=1)[0]])
    found = hits(queries, prototypes, rule="soft")
    expected = soft_hits(queries, points, labels, radii)
    np.testing.assert_allclose(found, expected, rtol=1e-12, atol=1e-14)
    assert not found[expected == 0].any()
    np.testing.assert_array_equal(
        hits(queries[7:8], prototypes, rule="soft"), found[7:8]
    )


def test_no_training_row_lies_in_a_footprint_of_another_class():
    points, labels = sample(40_000, 3, 3)
    prototypes = learn(points, labels)
    counts = hits(points, prototypes)
    np.testing.assert_array_equal(counts > 0, np.eye(3)[labels])
    inside = distances(points[:100], points) < prototypes["lambda"].to_numpy()
    np.testing.assert_array_equal(counts[:100].sum(axis=1), inside.sum(axis=1))


def test_rows_repeated_many_times_get_the_radii_of_the_distinct_ones():
    points, labels = sample(200, 2, 3, "lattice")
    copies = np.random.default_rng(0).permutation(np.arange(20_000) % 200)
    expected = learn(points, labels)["lambda"].gather(copies)
    assert learn(points[copies], labels[copies])["lambda"].equals(expected)


def test_each_copy_of_a_row_counts_as_an_enemy():
    points, labels = sample(4100, 1, 2, "lattice")
    expected = radii_to(points, labels, 50)
    np.testing.assert_array_equal(learn(points, labels, enemies=50)["lambda"], expected)


@pytest.mark.parametrize(
    ("shift", "unit"), [(1e9, 1), (0, 2.0**-700), (0, 2.0**700)], ids=str
)
def test_results_do_not_move_with_the_origin_or_the_unit(shift, unit):
    points, labels = sample(600, 3, 2)
    points, queries = np.split(np.round(points * 16) / 16, [400])
    plain = learn(points, labels[:400])
    moved = learn(points * unit + shift, labels[:400])
    np.testing.assert_array_equal(moved["lambda"].to_numpy() / unit, plain["lambda"])
    np.testing.assert_array_equal(
        hits(queries * unit + shift, moved), hits(queries, plain)
    )
    np.testing.assert_allclose(
        hits(queries * unit + shift, moved, rule="soft"),
        hits(queries, plain, rule="soft"),
    )


@pytest.mark.parametrize("axes", [2, 15])
def test_clusters_whose_squares_overflow_and_underflow_keep_their_own_results(axes):
    points, labels = sample(300, axes, 2)
    points, units = points + 64, 2.0 ** np.array([-900, 0, 900])
    together = np.vstack(np.multiply.outer(units, points))
    alone, prototypes = learn(points, labels), learn(together, np.tile(labels, 3))
    radii = np.outer(units, alone["lambda"]).ravel()
    np.testing.assert_array_equal(prototypes["lambda"], radii)
    expected = np.tile(hits(points, alone), (3, 1))
    np.testing.assert_array_equal(hits(together, prototypes), expected)
    assert len(tv.prune_prototypes(prototypes)) == 3 * len(tv.prune_prototypes(alone))


def test_a_huge_footprint_holds_far_rows_and_no_missing_one():
    prototypes = learn(np.array([[0.0], [1.0]]), np.array([0, 0]), lambda_max=1e200)
    queries = np.array([[1e30], [-9e199], [2e200], [np.nan]])
    np.testing.assert_array_equal(hits(queries, prototypes).ravel(), [2, 2, 0, np.nan])


def test_pruning_is_about_as_small_as_a_plain_greedy_cover():
    points, labels = sample(800, 2, 2)
    prototypes = learn(points, labels)
    covers, greedy = distances(points, points) < prototypes["lambda"].to_numpy(), 0
    while len(covers):
        covers, greedy = covers[~covers[:, covers.sum(axis=0).argmax()]], greedy + 1
    assert len(tv.prune_prototypes(prototypes)) <= 1.02 * greedy < 300


def test_a_model_survives_pickling_and_serves_any_batches():
    points, labels = sample(500, 3, 3)
    frame, prototypes = pl.DataFrame(points * 1.1), learn(points, labels)
    model = pickle.loads(pickle.dumps(PrototypeIndex(prototypes)))
    batches = pl.concat(model.classify(part) for part in frame.iter_slices(77))
    assert batches.equals(frame.pipe(tv.rce_classify, prototypes))
