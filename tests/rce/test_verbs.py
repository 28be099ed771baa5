"""Small cases that can be checked by eye."""

from datetime import date
from decimal import Decimal
from pathlib import Path

import numpy as np
import polars as pl
import polars.selectors as cs
import pytest
from polars.exceptions import ColumnNotFoundError
from sklearn.preprocessing import StandardScaler

import tidyverbs as tv

STATES = ["ok", "ok", "bad", "bad"]


def learn(x=(0, 1, 4, 5), y=STATES, **options):
    train = pl.DataFrame({"x": x, "y": y})
    return train.pipe(tv.with_lambda_radii, "x", label="y", **options)


def classify(x, prototypes, **options):
    frame = pl.DataFrame({"x": pl.Series(x, dtype=pl.Float64)})
    return frame.pipe(tv.rce_classify, prototypes, **options).drop("x").rows()


def test_a_tie_and_a_far_row_are_two_kinds_of_reject():
    prototypes = learn(lambda_max=10)
    assert prototypes["lambda"].to_list() == [4, 3, 3, 4]
    assert classify([0.5, 2.5, 50], prototypes) == [
        (0, 2, "ok", "identified"),
        (2, 2, None, "ambiguous"),
        (0, 0, None, "unknown"),
    ]


def test_a_row_on_a_boundary_is_outside():
    assert classify([4, 9], learn(lambda_max=10)) == [
        (2, 0, "bad", "identified"),
        (0, 0, None, "unknown"),
    ]


def test_the_two_rules_differ_where_both_classes_are_hit():
    prototypes = learn([0, 1, 4], ["ok", "ok", "bad"])
    assert prototypes["lambda"].to_list() == [4, 3, 3]
    assert classify([2.5], prototypes) == [(1, 2, "ok", "identified")]
    assert classify([2.5], prototypes, rule="exclusive") == [(1, 2, None, "ambiguous")]


@pytest.mark.parametrize("epsilon", [0, 1e-15, 0.5])
def test_equal_rows_of_two_classes_cover_nothing(epsilon):
    prototypes = learn([0, 0, 5], ["a", "b", "a"], lambda_max=10, epsilon=epsilon)
    assert prototypes["lambda"].to_list() == [0, 0, 5 - epsilon]
    assert classify([0, 4], prototypes) == [
        (0, 0, None, "unknown"),
        (1, 0, "a", "identified"),
    ]


def test_three_classes_under_a_cap():
    prototypes = learn([0, 3, 10], ["a", "b", "c"], lambda_max=5)
    assert prototypes["lambda"].to_list() == [3, 3, 5]
    assert [row[3:] for row in classify([1.5, 5.5, 7, 15], prototypes)] == [
        (None, "ambiguous"),
        (None, "ambiguous"),
        ("c", "identified"),
        (None, "unknown"),
    ]


def test_the_cap_applies_after_epsilon():
    assert learn(lambda_max=2.75, epsilon=0.5)["lambda"].to_list() == [
        2.75,
        2.5,
        2.5,
        2.75,
    ]


@pytest.mark.parametrize("hole", [None, np.nan, np.inf, -np.inf])
def test_a_missing_feature_spoils_only_its_row(hole):
    assert classify([hole, 0.5], learn()) == [
        (None, None, None, "missing"),
        (0, 2, "ok", "identified"),
    ]


@pytest.mark.parametrize(
    ("x", "y", "message"),
    [
        ([0, 1, 4, 5], ["ok", None, "bad", "bad"], '"y" is missing in row 1'),
        ([0, 1, 4, 5], ["ok"] * 4, '"y" has only one class.*lambda_max'),
        ([0, None, 4, 5], STATES, '"x" is null in row 1'),
        ([0, 1, np.inf, 5.0], STATES, '"x" is inf in row 2'),
        ([0, 1, 1e308, 5.0], STATES, 'within.*"x"'),
        (np.arange(10_001), np.arange(10_001), 'at most 10,000 classes, but "y"'),
    ],
)
def test_bad_training_rows_are_refused_by_name(x, y, message):
    with pytest.raises(ValueError, match=f"with_lambda_radii: .*{message}"):
        learn(pl.Series(x, dtype=pl.Float64), y)


def test_a_radius_reaches_the_kth_enemy_or_the_cap():
    assert learn(enemies=2)["lambda"].to_list() == [5, 4, 4, 5]
    assert learn(enemies=999, lambda_max=9)["lambda"].to_list() == [9] * 4
    with pytest.raises(ValueError, match=r"`enemies` is 3, .*'bad' in only 2 of"):
        learn(enemies=3)


def test_an_automatic_cap_follows_the_distances_between_distinct_neighbours():
    x, y = [0, 0, 0, 2, 4, 6, 100, 102], ["a"] * 6 + ["b"] * 2
    assert learn(x, y, lambda_max="auto")["lambda"].to_list() == [2] * 8
    with pytest.raises(ValueError, match="two different rows"):
        learn([1] * 4, lambda_max="auto")


def test_soft_hits_fade_to_the_edge_of_a_footprint():
    rows = classify([0.5, 2.5, 9, None], learn(), rule="soft")
    ok, tie = (7 / 8) ** 2 + (5 / 6) ** 2, (3 / 8) ** 2 + (1 / 2) ** 2
    assert rows[0] == pytest.approx((0, ok, "ok", "identified", ok / (ok + 0.2)))
    assert rows[1] == pytest.approx((tie, tie, None, "ambiguous", 0))
    assert rows[2:] == [(0, 0, None, "unknown", 0), (None, None, None, "missing", None)]


def test_a_soft_tie_is_one_whatever_the_order_of_its_sums():
    x = np.random.default_rng(0).uniform(1, 2, 50)
    prototypes = learn([*x, *-x], ["a"] * 50 + ["b"] * 50, enemies=9)
    assert classify([0], prototypes, rule="soft")[0][3:] == ("ambiguous", 0)


def test_scaled_prototypes_take_new_rows_in_their_own_units():
    rows = pl.DataFrame(
        np.random.default_rng(0).normal(size=(99, 2)) * [1, 1e6], ["a", "b"]
    )
    rows = rows.with_columns(c=7, y=pl.col("a") > 0)
    scaler = StandardScaler().fit(rows[:60].drop("y"))
    standard = pl.DataFrame(
        scaler.transform(rows.drop("y")), ["a", "b", "c"]
    ).with_columns(rows["y"])
    ours = rows[:60].pipe(tv.with_lambda_radii, cs.numeric(), label="y", scale=True)
    theirs = standard[:60].pipe(tv.with_lambda_radii, cs.numeric(), label="y")
    np.testing.assert_allclose(ours["lambda"], theirs["lambda"])
    result = rows[60:].pipe(tv.rce_classify, ours.select("lambda", "prototype"))
    assert result[:, 3:].equals(standard[60:].pipe(tv.rce_classify, theirs)[:, 3:])
    assert tv.prune_prototypes(ours)["y"].equals(tv.prune_prototypes(theirs)["y"])


def test_a_huge_value_is_unknown_under_any_scale():
    prototypes = learn([0.0, 0.001, 0.004, 0.005], scale=True)
    assert [row[3] for row in classify([1e308, np.inf], prototypes)] == [
        "unknown",
        "missing",
    ]


def test_one_class_with_a_cap_finds_novelties():
    prototypes = learn(y=["ok"] * 4, lambda_max=1)
    assert [row[1] for row in classify([0.5, 2.5], prototypes)] == ["ok", None]


def test_features_are_matched_by_name(make_frame):
    train = make_frame(x=[0, 1, 4, 5], zero=[0] * 4, y=STATES)
    prototypes = train.pipe(tv.with_lambda_radii, ["x", "zero"], label="y")
    result = make_frame(zero=[0] * 3, x=[0.5, 2.5, 50]).pipe(
        tv.rce_classify, prototypes
    )
    assert result.lazy().collect()["hits_ok"].to_list() == [2, 2, 0]


def test_a_selector_never_takes_the_label_as_a_feature():
    train = pl.DataFrame({"x": [0, 3], "y": [0, 4]})
    assert train.pipe(tv.with_lambda_radii, cs.numeric(), label="y")["lambda"][0] == 3
    with pytest.raises(ValueError, match="cannot be both"):
        train.pipe(tv.with_lambda_radii, ["x", "y"], label="y")


@pytest.mark.parametrize(
    "labels",
    [
        pl.Series(["z", "a"], dtype=pl.Enum(["z", "unused", "a"])),
        pl.Series(["z", "a"], dtype=pl.Categorical),
        pl.Series(["^a.*$", "*"]),
        pl.Series([255, 0], dtype=pl.UInt8),
        pl.Series([True, False]),
        pl.Series([0.5, -1.5]),
        pl.Series([Decimal("1.5"), Decimal("0.2")]),
        pl.Series([date(2024, 5, 1), date(2020, 1, 1)]),
    ],
    ids=lambda labels: str(labels.dtype),
)
def test_the_class_keeps_the_labels_type(labels, make_frame):
    frame = make_frame(x=[-1, 5, 50], truth=labels.gather([0, 1, 1]))
    result = frame.pipe(tv.rce_classify, learn([0, 4], labels)).lazy().collect()
    assert result["rce_class"].dtype == labels.dtype
    assert result["rce_class"].to_list() == [*labels, None]
    assert result.get_column(f"hits_{labels[0]}").to_list() == [1, 0, 0]
    assert result.pipe(tv.rce_scores, truth="truth")["accuracy_accepted"][0] == 1
    drawn = result.with_columns(z=0).pipe(tv.plot_regions, ["x", "z"])
    assert len(drawn.data) == 2


def test_prototypes_from_the_first_release_still_work():
    stored = pl.scan_parquet(Path(__file__).with_name("prototypes.parquet"))
    assert classify([0.5, 2.5, 4], stored) == classify([0.5, 2.5, 4], learn())
    assert stored.pipe(tv.prune_prototypes).collect()["x"].to_list() == [0, 5]


def test_prototypes_can_be_filtered_and_their_radii_edited():
    edited = learn().filter(y="ok").with_columns(pl.col("lambda") * 10)
    assert classify([35], edited.select("prototype", "lambda")) == [
        (1, "ok", "identified")
    ]


def with_field(name):
    return pl.col("prototype").struct.with_fields(name)


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (pl.col("y").replace("bad", "ill"), "row 2 .*\"y\" is 'ill' .* but 'bad'"),
        (pl.col("y") == "ok", "row 0 .*\"y\" is True .* but 'ok'"),
        (pl.col("x") * 10, 'row 1 .*"x" is 10 .* but 1.0'),
        (pl.col("x").shift(), 'row 0 .*"x" is None .* but 0.0'),
        (with_field(pl.field("x") + 1), 'row 0 .*"x" is 0 .* but 1.0'),
    ],
)
@pytest.mark.parametrize(
    "use",
    [
        lambda p: classify([1], p),
        lambda p: classify([1], p.lazy()),
        lambda p: p.lazy().pipe(tv.prune_prototypes).collect(),
        tv.prune_prototypes,
        tv.plot_footprints,
    ],
)
def test_an_edit_to_a_column_or_its_field_alone_is_refused(edit, message, use):
    with pytest.raises(ValueError, match=message):
        use(learn().with_columns(edit))


def test_an_edit_counts_once_it_is_made_as_the_error_says():
    edited = learn().with_columns(pl.col("y").replace("ok", "fine"), pl.col("x") + 100)
    edited = edited.with_columns(with_field("y")).with_columns(with_field("x"))
    assert classify([100.5], edited) == [(0, 2, "fine", "identified")]


def test_another_type_for_the_same_values_is_no_edit():
    recast = learn().cast({"x": pl.Float32, "y": pl.Categorical})
    assert classify([0.5], recast) == classify([0.5], learn())


def test_a_renamed_feature_is_never_read_from_its_old_name(make_frame):
    renamed = learn().rename({"x": "size"})
    with pytest.raises(ValueError, match='"x" was renamed "size"'):
        make_frame(x=[5], size=[0]).pipe(tv.rce_classify, renamed)
    whole = renamed.with_columns(
        pl.col("prototype").struct.rename_fields(["size", "y"])
    )
    result = make_frame(x=[5], size=[0]).pipe(tv.rce_classify, whole)
    assert result.lazy().collect()["rce_class"].item() == "ok"


@pytest.mark.parametrize(
    ("spoil", "error", "message"),
    [
        (lambda p: p.drop("lambda"), ColumnNotFoundError, "with_lambda_radii"),
        (lambda p: p.clear(), ValueError, "no rows"),
        (lambda p: p.with_columns(prototype="x"), TypeError, "must be a struct"),
        (lambda p: p.with_columns(-pl.col("lambda")), ValueError, "-4.0 in row 0"),
        (lambda p: p.with_columns(pl.col("lambda").shift()), ValueError, "row 0"),
        (lambda p: p.with_columns(pl.col("prototype").shift()), ValueError, "row 0"),
    ],
)
def test_spoilt_prototypes_are_refused(spoil, error, message):
    with pytest.raises(error, match=f"rce_classify: .*{message}"):
        classify([1], spoil(learn()))


def test_too_many_counts_are_refused_before_memory_is_taken():
    prototypes = learn(np.arange(10_000), np.arange(10_000))
    with pytest.raises(ValueError, match="fewer rows at a time"):
        classify(np.zeros(200_001), prototypes)


def test_pruning_keeps_a_class_that_covers_nothing():
    pruned = learn([0, 0, 5, 6], ["a", "b", "a", "a"]).pipe(tv.prune_prototypes)
    assert pruned.select("x", "y").rows() == [(0, "b"), (6, "a")]


def test_scores_tell_coverage_from_accuracy(make_frame):
    frame = make_frame(
        truth=["a", "a", "b", "b", None], rce_class=["a", None, "b", "a", "a"]
    )
    scores = frame.pipe(tv.rce_scores, truth="truth").lazy().collect()
    assert scores.row(0) == (4, 3 / 4, 2 / 3, 1 / 2)


def test_no_accuracy_is_claimed_where_nothing_was_accepted():
    frame = pl.DataFrame({"x": [50], "y": ["ok"]}).pipe(tv.rce_classify, learn())
    assert frame.pipe(tv.rce_scores, truth="y").row(0) == (1, 0, None, 0)


def test_text_is_never_scored_against_numbers():
    with pytest.raises(TypeError, match=r'rce_scores: `truth` "y" is String.*Cast'):
        pl.LazyFrame({"y": ["1"], "rce_class": [1]}).pipe(tv.rce_scores, truth="y")


def test_a_grid_spans_the_finite_values_or_the_bounds():
    frame = pl.DataFrame({"a": [1, None, np.inf, 3.0], "b": [0.0] * 4}, strict=False)
    grid = frame.pipe(tv.feature_grid, ["a", "b"], points=3, bounds={"b": (0, 10)})
    assert grid.rows() == [(a, b) for b in (0, 5, 10) for a in (1, 2, 3)]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"points": 10**6}, "fewer `points`"),
        ({"bounds": (2, 1)}, "low, high"),
        ({"bounds": (0, np.inf)}, "cannot be inf"),
        ({"bounds": {"c": (0, 1)}}, '"c", not among'),
    ],
)
def test_a_senseless_grid_is_refused_at_the_call(options, message):
    with pytest.raises(ValueError, match=f"feature_grid: .*{message}"):
        pl.LazyFrame({"a": [1], "b": [2]}).pipe(tv.feature_grid, ["a", "b"], **options)


@pytest.mark.parametrize("names", [("*", "^a.*$", "^$"), ("hits_per_game", "{x}", "*")])
def test_odd_names_pass_through_the_whole_chain(names, make_frame):
    *features, label = names
    train = make_frame(
        **dict(zip(names, [[0, 1, 4, 5], [0, 1, 0, 1], STATES], strict=True))
    )
    prototypes = train.pipe(tv.with_lambda_radii, features, label=label)
    classified = train.pipe(tv.rce_classify, prototypes.pipe(tv.prune_prototypes))
    assert (
        classified.pipe(tv.rce_scores, truth=label).lazy().collect()["accuracy"][0] == 1
    )
    assert len(classified.pipe(tv.plot_regions, features).data) == 2


def test_a_class_in_single_precision_matches_its_truth_in_double():
    answers = pl.Series([0.1, 0.1], dtype=pl.Float32)
    frame = pl.DataFrame({"y": [0.1, 0.2], "rce_class": answers})
    assert frame.pipe(tv.rce_scores, truth="y")["accuracy"].item() == 0.5
