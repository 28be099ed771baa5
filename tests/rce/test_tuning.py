"""Leave-one-out against refitting, and tuned prototypes on rows that they never saw."""

import pickle
from pathlib import Path

import numpy as np
import polars as pl
import polars.selectors as cs
import pytest
from polars.testing import assert_frame_equal
from sklearn.datasets import load_wine

import tidyverbs as tv
from tests.rce.slow import distances, sample, soft_hits
from tidyverbs.rce.engine import tuning
from tidyverbs.rce.engine.copies import find_copies


def table(rows, axes=2, classes=2, seed=0):
    points, labels = sample(rows, axes, classes, seed=seed)
    return pl.DataFrame(points, [f"x{i}" for i in range(axes)]).with_columns(y=labels)


def tune(train, **options):
    return train.pipe(tv.tune_prototypes, cs.float(), label="y", **options)


def scores(rows, prototypes):
    result = rows.pipe(tv.rce_classify, prototypes).pipe(tv.rce_scores, truth="y")
    return result.row(0, named=True)


@pytest.mark.parametrize("shape", ["normal", "lattice"])
@pytest.mark.parametrize("axes", [2, 14])
def test_leave_one_out_equals_training_without_each_row(shape, axes, monkeypatch):
    monkeypatch.setattr(tuning, "MAX_HELD_HITS", 400)
    (points, labels), counts = sample(70, axes, 3, shape), [1, 2, 9]
    repeats = np.arange(70) % 7 == 0
    points[repeats], labels[repeats] = points[1:11], labels[1:11]
    labels, rows = labels.astype(np.int32), np.arange(70)
    copies = find_copies(points, labels, "")
    _, found = tuning.leave_one_out(points, labels, copies, counts, rows, "")
    for row in rows:
        twins = (points == points[row]).all(axis=1)
        kept = rows != row if len(set(labels[twins])) > 1 else ~twins
        rest = points[kept], labels[kept]
        distinct = np.unique(np.column_stack(rest), axis=0)
        between = distances(rest[0], distinct[:, :-1])
        between[rest[1][:, None] == distinct[:, -1]] = np.inf
        for level, k in enumerate(counts):
            [hits] = soft_hits(points[[row]], *rest, np.sort(between)[:, k - 1])
            ours = [part[level, row] for part in found[1:]]
            assert ours == pytest.approx(
                [*np.sort(hits)[:-3:-1], hits.sum()], abs=1e-12
            )


def test_wrong_labels_call_for_more_enemies_and_do_little_harm():
    x = np.random.default_rng(0).uniform(-1, 1, (1200, 2))
    y = x[:, 0] * x[:, 1] > 0  # neither feature tells of the class alone
    noisy = y ^ (np.arange(1200) % 5 == 0)
    clean, model = (tv.RCEClassifierCV().fit(x[:800], t[:800]) for t in (y, noisy))
    assert clean.enemies_ < model.enemies_
    textbook = tv.RCEClassifier().fit(x[:800], noisy[:800])
    assert model.score(x[800:], y[800:]) > 0.93 > textbook.score(x[800:], y[800:])


def test_features_that_tell_nothing_are_shrunk():
    train = table(600, axes=12)
    model = tv.RCEClassifierCV().fit(train.drop("y"), train["y"])
    assert model.scales_[0] == pytest.approx(train["x0"].std(ddof=0))
    assert model.scales_[1:].min() > 2 * model.scales_[0]
    assert scores(table(2000, axes=12, seed=1), model.prototypes_)["accuracy"] > 0.82


@pytest.mark.parametrize("max_error", [0.06, 0.12])
@pytest.mark.parametrize("classes", [2, 4])
def test_accepted_new_rows_keep_to_the_error_and_not_far_below(max_error, classes):
    prototypes = tune(table(3000, classes=classes), max_error=max_error)
    found = scores(table(20_000, classes=classes, seed=1), prototypes)
    assert max_error / 3 < 1 - found["accuracy_accepted"] < max_error * 1.3


@pytest.mark.parametrize(
    "repeat",
    [
        lambda rows: pl.concat([rows] * 2),
        lambda rows: pl.concat([rows] * 25),
        lambda rows: rows.sample(3 * len(rows), with_replacement=True, seed=0),
        lambda rows: pl.concat([rows, rows.head(300)]),
    ],
    ids=["twice", "25 times", "resampled", "in part"],
)
@pytest.mark.parametrize("decimals", [9, 1])
def test_copies_of_training_rows_do_not_flatter_the_error(repeat, decimals):
    train, test = (
        table(rows, axes=6, seed=rows).with_columns(cs.float().round(decimals))
        for rows in (600, 5000)
    )
    found = scores(test, tune(repeat(train), max_error=0.08))
    assert found["coverage"] > 0.3
    assert 1 - found["accuracy_accepted"] < 0.08 * 1.3


@pytest.mark.parametrize("noise", [0, 0.02])
def test_copies_that_coarse_features_make_count_as_evidence(noise):
    rng = np.random.default_rng(0)
    X = rng.integers(3, size=(4000, 3))
    y = (X.sum(axis=1) + (rng.random(4000) < noise)) % 2  # no neighbour is any guide
    model = tv.RCEClassifierCV(0.05, -1).fit(X[:2000], y[:2000])
    assert model.score(X[2000:], y[2000:]) > 0.97


def test_one_much_repeated_row_keeps_its_class_among_enemies():
    train = table(500)
    default = pl.DataFrame({"x0": [2.5], "x1": [0.0], "y": [0]})
    prototypes = tune(pl.concat([train, *[default] * 500]), max_error=0.15)
    assert scores(default, prototypes)["accuracy"] == 1
    assert scores(table(2000, seed=1), prototypes)["coverage"] > 0.3


@pytest.mark.parametrize(("rows", "axes"), [(500, 3), (120, 600)])
def test_where_labels_are_random_all_rows_are_rejected_with_a_warning(rows, axes):
    train = table(rows, axes).with_columns(y=pl.int_range(rows) % 2)
    with pytest.warns(UserWarning, match="tune_prototypes: every row will be rejected"):
        prototypes = tune(train, max_error=0.1)
    assert scores(train, prototypes)["coverage"] == 0
    if axes < 10:
        stored = pl.read_ndjson(prototypes.write_ndjson().encode())
        assert scores(train, stored)["coverage"] == 0


@pytest.mark.parametrize(("wild", "count"), [(9999, 1), (-999, 15), (1e20, 3)])
def test_a_few_wild_values_do_not_hide_a_feature(wild, count):
    rng = np.random.default_rng(0)
    y = rng.integers(0, 2, 2500)
    X = rng.normal(size=(2500, 3)) + np.outer(y, [4, 0, 0])  # at best, 97.7% right
    X[:count, 0] = wild
    model = tv.RCEClassifierCV().fit(X[:500], y[:500])
    assert model.score(X[500:], y[500:]) > 0.95


def test_a_threshold_accepts_the_most_rows_and_never_parts_equals():
    margins = np.array([0.9] * 10 + [0.5] * 4 + [0.1, 0])
    wrong = np.isin(np.arange(16), [13, 14])
    found = [
        tuning.min_margin(margins, wrong, np.ones(16), e) for e in (0.13, 0.19, 0.5)
    ]
    assert found == pytest.approx([np.inf, 0.3, 0])


def test_samples_of_a_large_set_depend_on_neither_order_nor_units(monkeypatch):
    monkeypatch.setattr(tuning, "MAX_SCALING_ROWS", 100)
    monkeypatch.setattr(tuning, "MAX_LEFT_OUT", 300)
    train, test = table(1000, axes=3), table(500, axes=3, seed=1)
    unit = pl.col("x1") * 1e5 + 3
    moved = tune(train.reverse().with_columns(unit), max_error=0.1)
    expected = test.pipe(tv.rce_classify, tune(train, max_error=0.1))
    result = test.with_columns(unit).pipe(tv.rce_classify, moved)
    assert_frame_equal(result.drop("x1"), expected.drop("x1"))


def test_the_estimator_is_the_verb():
    X, y = load_wine(return_X_y=True)
    rows = pl.DataFrame(X, [f"x{i}" for i in range(13)]).with_columns(y=y)
    model = tv.RCEClassifierCV(max_error=0.08, reject_label=-1).fit(X[::2], y[::2])
    assert model.prototypes_.equals(tune(rows[::2], max_error=0.08))
    classified = rows[1::2].pipe(tv.rce_classify, model.prototypes_)
    answers = pickle.loads(pickle.dumps(model)).predict(X[1::2])
    assert answers.tolist() == classified["rce_class"].fill_null(-1).to_list()
    assert (answers >= 0).tolist() == (
        classified["rce_margin"] > model.min_margin_
    ).to_list()


def test_a_rare_class_of_one_row_can_be_tuned():
    train = table(30).with_columns(y=pl.int_range(30) == 0)
    assert tune(train)["lambda"].is_finite().all()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda rows: tune(rows, max_error=5), "`max_error` is a share"),
        (lambda rows: tune(rows, max_error=0), "`max_error` must be above 0"),
        (lambda rows: tune(rows.filter(y=0)), '"y" has only one class'),
        (
            lambda rows: tv.RCEClassifierCV(0.1).fit(rows[:, :2], rows["y"]),
            "reject_label",
        ),
        (lambda rows: tv.prune_prototypes(tune(rows, max_error=0.3)), "max_error"),
        (
            lambda rows: tv.rce_classify(rows, tune(rows, max_error=0.3), rule="vote"),
            "max_error",
        ),
        (
            lambda rows: tv.rce_classify(
                rows, pl.concat([tune(rows), tune(rows[:50])])
            ),
            "rows 0 and 100 .* different settings",
        ),
    ],
)
def test_what_would_break_the_promise_is_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call(table(100))


def test_an_edited_threshold_counts():
    settings = pl.field("settings").struct.with_fields(min_margin=0.9)
    prototypes = tune(table(200)).with_columns(
        pl.col("prototype").struct.with_fields(settings)
    )
    rows = table(200, seed=1).pipe(tv.rce_classify, prototypes)
    assert rows["rce_class"].is_not_null().equals(rows["rce_margin"] >= 0.9)


def test_stored_tuned_prototypes_still_work():
    stored = pl.scan_parquet(Path(__file__).with_name("tuned_prototypes.parquet"))
    rows = pl.DataFrame({"x": [0.5, 2.4, 50], "z": [0, 0, 0]}).pipe(
        tv.rce_classify, stored
    )
    # Radii 2, 1.5, 1.5 and 2, in units of 2, at x = 0, 1, 4 and 5. min_margin is 0.5.
    assert rows["hits_ok"].to_list() == pytest.approx(
        [(7 / 8) ** 2 + (5 / 6) ** 2, 0.4**2 + (8 / 15) ** 2, 0]
    )
    assert rows["rce_status"].to_list() == ["identified", "ambiguous", "unknown"]
