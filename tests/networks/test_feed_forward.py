from datetime import date
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
import polars.selectors as cs
import pytest
from numpy.testing import assert_allclose
from polars.exceptions import ColumnNotFoundError
from polars.testing import assert_frame_equal
from scipy.special import expit, softmax

import tidyverbs as tv
from tidyverbs.networks.engine.network import weight_count

VALUES = np.arange(1, 27) / 100
ROW = pl.DataFrame({"a": [1], "b": [2], "c": [3]})
SHARES = cs.starts_with("probability_")


def named(**options):
    return tv.network_weights((3, 4, 2), VALUES, features=["a", "b", "c"], **options)


def test_the_3_4_2_network_gives_what_r_gives(make_frame):
    weights = tv.network_weights((3, 4, 2), VALUES)
    result = make_frame(a=[1], b=[2], c=[3]).pipe(tv.feed_forward, weights, cs.all())
    assert result.lazy().collect().row(0)[3:] == pytest.approx(
        (0.49204769588700631, 0.50795230411299375, 1), rel=1e-14
    )


def test_many_blocks_of_rows_agree_with_numpy_and_with_each_row_alone():
    rng = np.random.default_rng(0)
    x, first, second = (rng.normal(size=n) for n in [(20_003, 9), (10, 71), (72, 5)])
    weights = tv.network_weights((9, 71, 5), np.r_[first.ravel(), second.ravel()])

    result = pl.DataFrame(x).pipe(tv.feed_forward, weights, cs.all())

    scores = np.tanh(x @ first[:-1] + first[-1]) @ second[:-1] + second[-1]
    assert_allclose(result.select(SHARES), softmax(scores, axis=1), rtol=1e-11)
    assert result["predicted_class"].to_list() == scores.argmax(axis=1).tolist()
    alone = pl.DataFrame(x[77:78]).pipe(tv.feed_forward, weights, cs.all())
    assert alone.row(0) == result.row(77)


@pytest.mark.parametrize("dtype", [pl.Float64, pl.Float32], ids=str)
@pytest.mark.parametrize("features", [1, 4, 7, 10])
def test_a_single_unit_agrees_with_scipy_and_with_each_row_alone(features, dtype):
    rng = np.random.default_rng(0)
    x, values = rng.normal(size=(50_003, features)), rng.normal(size=features + 1)
    x[[5, 6, 7], [0, -1, -1]] = np.inf, -np.inf, np.nan
    frame = pl.from_numpy(x, orient="row").cast(dtype)[1:]
    weights = tv.network_weights((features, 1), values)

    shares = frame.pipe(tv.feed_forward, weights, cs.all())["probability_1"]

    expected = expit(frame.to_numpy().astype(float) @ values[:-1] + values[-1])
    expected[4:7] = np.nan
    assert_allclose(shares, expected, rtol=1e-13)
    alone = frame[77].pipe(tv.feed_forward, weights, cs.all())
    assert alone["probability_1"].item() == shares[77]


def in_both_types(layers, offset=0.0, size=0.1):
    """Give the probabilities of the same rows as Float32, and as Float64."""
    rng = np.random.default_rng(0)
    frame = pl.DataFrame(rng.normal(offset, size=(1_003, layers[0])).astype(np.float32))
    frame[0, 0] = None
    values = rng.normal(size=weight_count(layers)) * size
    first = values[: (layers[0] + 1) * layers[1]].reshape(-1, layers[1])
    first[-1] -= offset * first[:-1].sum(axis=0)
    weights = tv.network_weights(layers, values)
    return [
        tv.feed_forward(rows, weights, cs.all()).select(SHARES)
        for rows in (frame, frame.cast(pl.Float64))
    ]


@pytest.mark.parametrize("layers", [(70, 25, 1), (5, 130, 8, 3)], ids=str)
def test_hidden_layers_follow_float32_features_to_six_decimals(layers):
    single, double = in_both_types(layers)
    assert_frame_equal(single, double, rel_tol=0, abs_tol=5e-7)
    assert not single.equals(double)
    assert_allclose(single.drop_nulls().sum_horizontal(), 1, rtol=1e-15)


@pytest.mark.parametrize(
    "options",
    [
        {"layers": (70, 3)},
        {"layers": (5, 9, 1), "offset": 2020.0},
        {"layers": (5, 9, 1), "size": 1e40},
    ],
    ids=["no hidden layer", "years", "huge weights"],
)
def test_float32_features_get_float64_arithmetic_where_it_matters(options):
    assert_frame_equal(*in_both_types(**options), check_exact=True)


@pytest.mark.parametrize(("outputs", "values"), [(1, [1, 0]), (2, [0, 1, 0, 0])])
def test_the_softmax_cannot_overflow_and_a_tie_goes_to_the_first(outputs, values):
    frame = pl.DataFrame({"x": [1e300, -1e300, 0]})
    result = frame.pipe(tv.feed_forward, tv.network_weights((1, outputs), values), "x")
    assert result.drop("x").rows() == [(0, 1, 1), (1, 0, 0), (0.5, 0.5, 0)]


def test_a_missing_or_infinite_feature_spoils_only_its_row(make_frame):
    frame = make_frame(a=[None, np.nan, np.inf, 1.0], b=[2] * 4, c=[3] * 4)
    result = frame.pipe(tv.feed_forward, named()).lazy().collect().drop("a", "b", "c")
    assert result.rows()[:3] == [(None, None, None)] * 3
    assert result.row(3) == ROW.pipe(tv.feed_forward, named()).row(0)[3:]


@pytest.mark.parametrize("features", [None, ["c", "a", "b"], cs.numeric()])
def test_known_features_are_matched_by_name(features):
    frame = ROW.select("c", "b", "a", label=1)
    result = frame.pipe(tv.feed_forward, named(), features)
    assert result["probability_0"].item() == pytest.approx(0.4920476958870063)


@pytest.mark.parametrize(
    ("weights", "features", "message"),
    [
        (named(), ["a", "b"], 'differs .* in "c"'),
        (named(), ["a", "b", "c", "d"], 'differs .* in "d"'),
        (tv.network_weights((3, 4, 2), VALUES), None, "`features` is needed"),
        (tv.network_weights((3, 4, 2), VALUES), cs.all(), "must be 3 columns"),
    ],
)
def test_other_features_are_refused(weights, features, message):
    with pytest.raises(ValueError, match=message):
        ROW.with_columns(d=4).lazy().pipe(tv.feed_forward, weights, features)


def test_an_absent_feature_is_named():
    with pytest.raises(ColumnNotFoundError, match='`weights` names "c"'):
        ROW.drop("c").pipe(tv.feed_forward, named())


@pytest.mark.parametrize(
    "classes",
    [
        pl.Series(["*", "^a.*$"]),
        pl.Series(["low", "high"], dtype=pl.Enum(["low", "unused", "high"])),
        pl.Series(["p", "q"], dtype=pl.Categorical),
        pl.Series([False, True]),
        pl.Series([3, 200], dtype=pl.UInt8),
        pl.Series([0.5, 1.5]),
        pl.Series([date(2024, 1, 1), date(2025, 1, 1)]),
    ],
    ids=lambda classes: str(classes.dtype.base_type()),
)
def test_classes_keep_their_type_through_training_and_parquet(classes, tmp_path):
    train = pl.DataFrame({"x": [0, 1], "y": classes})
    weights = train.pipe(tv.fit_logistic, "x", label="y", epochs=3)
    weights.write_parquet(tmp_path / "weights.parquet")
    stored = pl.scan_parquet(tmp_path / "weights.parquet")

    result = pl.LazyFrame({"x": [0, 1, None]}).pipe(tv.feed_forward, stored).collect()

    assert result["predicted_class"].dtype == classes.dtype
    assert result["predicted_class"].to_list() == [*classes, None]


def test_a_column_is_named_after_its_class_as_python_writes_it():
    result = ROW.pipe(tv.feed_forward, named(classes=[[1], [1, 2]]))
    assert result.select(SHARES).columns == ["probability_[1]", "probability_[1, 2]"]


@pytest.mark.parametrize("name", ["xor_weights.parquet", "xor_weights_2.csv"])
def test_weights_stored_in_each_format_still_work(name):
    path = Path(__file__).with_name(name)
    weights = (pl.read_csv if path.suffix == ".csv" else pl.read_parquet)(path)
    frame = pl.DataFrame({"b": [0, 1, 0, 1], "a": [0, 0, 1, 1]})
    predicted = frame.pipe(tv.feed_forward, weights)["predicted_class"]
    assert predicted.to_list() == ["same", "differ", "differ", "same"]
    losses = weights.pipe(tv.loss_by_epoch)
    assert losses["epoch"].to_list() == list(range(1, 31))
    assert losses["loss"][-1] < 0.1 < losses["loss"][0]


def test_weights_of_the_first_release_open_from_json():
    weights = pl.read_parquet(Path(__file__).with_name("xor_weights.parquet"))
    back = pl.read_json(weights.write_json().encode())
    assert back.schema["history"] != weights.schema["history"]
    frame = pl.DataFrame({"b": [0, 1], "a": [0, 0]})
    assert tv.feed_forward(frame, back).equals(tv.feed_forward(frame, weights))
    assert tv.loss_by_epoch(back).equals(tv.loss_by_epoch(weights))


@pytest.mark.parametrize("hidden", [(), 60])
@pytest.mark.parametrize(
    "classes",
    [
        [0, 1],
        [False, True],
        [0.5, 1.0, 2.0],
        ["01", "02", "2"],
        ["1", "a"],
        ["TRUE", "false"],
        ["", 'a,"b"\n'],
    ],
    ids=str,
)
def test_weights_survive_csv_with_their_classes_and_losses(classes, hidden):
    frame = pl.DataFrame({"x": range(len(classes)), "y": classes})
    weights = frame.pipe(tv.train_network, "x", label="y", hidden=hidden, epochs=3)

    stored = pl.read_csv(weights.write_csv().encode())

    for verb in (partial(tv.feed_forward, frame), tv.loss_by_epoch):
        assert_frame_equal(verb(stored), verb(weights), check_exact=True)


@pytest.mark.parametrize("layers", [(99, 1), (100, 1), (3, 40, 2)], ids=str)
def test_features_named_by_numbers_survive_csv(layers):
    names = [f"{900 + 2 * i}.0" for i in range(layers[0])]
    values = np.random.default_rng(0).normal(size=weight_count(layers))
    weights = tv.network_weights(layers, values, features=names)
    frame = pl.DataFrame(np.eye(len(names)), names)
    assert_frame_equal(
        frame.pipe(tv.feed_forward, pl.read_csv(weights.write_csv().encode())),
        frame.pipe(tv.feed_forward, tv.network_weights(layers, values), names),
    )


def test_classes_that_are_edited_stay_edited():
    cast = named().with_columns(pl.col("class").cast(pl.String))
    assert ROW.pipe(tv.feed_forward, cast)["predicted_class"].item() == "1"
    stored = pl.read_csv(named().with_columns(pl.col("class") + 5).write_csv().encode())
    assert ROW.pipe(tv.feed_forward, stored)["predicted_class"].item() == 6


def test_weights_that_are_changed_in_place_are_read_again():
    weights = named()
    assert ROW.pipe(tv.feed_forward, weights)["predicted_class"].item() == 1
    weights[24, "estimate"] = 9.0
    assert ROW.pipe(tv.feed_forward, weights)["predicted_class"].item() == 0
    weights.replace_column(4, weights["class"].cast(pl.UInt8))
    assert ROW.pipe(tv.feed_forward, weights)["predicted_class"].dtype == pl.UInt8
    weights.columns = [name.upper() for name in weights.columns]
    with pytest.raises(ColumnNotFoundError):
        ROW.pipe(tv.feed_forward, weights)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_weights_do_not_change_with_an_array_that_others_were_made_from(dtype):
    values, rows = (3 * VALUES).astype(dtype), named()
    before = rows.with_columns(estimate=values.copy())
    ROW.pipe(tv.feed_forward, rows.with_columns(estimate=values))
    planned = ROW.lazy().pipe(tv.feed_forward, before)
    values *= -1
    after = rows.with_columns(estimate=values)
    assert_frame_equal(planned.collect(), ROW.pipe(tv.feed_forward, before.lazy()))
    assert_frame_equal(
        ROW.pipe(tv.feed_forward, after), ROW.pipe(tv.feed_forward, after.lazy())
    )


def test_float32_rows_that_would_overflow_are_scored_in_float64():
    weights = tv.network_weights((2, 1, 1), [2, -3, 0, 1, 0], features=["a", "b"])
    top = float(np.finfo(np.float32).max)
    rows = pl.DataFrame(
        {"a": [1, top, None, -top], "b": [1, top, top, -top]}, strict=False
    )
    result = pl.concat([rows.cast(pl.Float32)] * 100_000).pipe(tv.feed_forward, weights)
    expected = expit([np.tanh(-1), -1, np.nan, 1])
    assert_allclose(result["probability_1"], np.tile(expected, 100_000), rtol=1e-6)
    assert result["predicted_class"].to_list() == [0, 0, None, 1] * 100_000


def test_a_prefix_tells_two_models_apart():
    twice = ROW.pipe(tv.feed_forward, named()).pipe(
        tv.feed_forward, named(), prefix="b_"
    )
    assert twice.columns[-3:] == [
        "b_probability_0",
        "b_probability_1",
        "b_predicted_class",
    ]


def test_weights_work_in_any_order_and_after_csv():
    text = named(classes=["no", "yes"]).drop("history").reverse().write_csv()
    assert_frame_equal(
        ROW.pipe(tv.feed_forward, pl.read_csv(text.encode())),
        ROW.pipe(tv.feed_forward, named(classes=["no", "yes"])),
    )


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda w: w.clear(), "missing or repeated"),
        (lambda w: w.head(25), "missing or repeated"),
        (lambda w: w.tail(25), "missing or repeated"),
        (lambda w: w.filter(layer=2), "missing or repeated"),
        (lambda w: pl.concat([w, w]), "missing or repeated"),
        (lambda w: w.with_columns(unit=10**9), "missing or repeated"),
        (lambda w: w.with_columns(layer=None), "missing or repeated"),
        (lambda w: w.filter(layer=1), '"class" of its own'),
        (lambda w: w.with_columns(term=pl.lit("a")), '"term" of its own'),
        (lambda w: w.with_columns(w["term"].scatter(3, "b")), '"term" of its own'),
        (lambda w: w.with_columns(w["term"].scatter(5, None)), '"term" of its own'),
        (lambda w: w.with_columns(w["unit"].scatter(5, 0)), "missing or repeated"),
        (lambda w: w.with_columns(w["input"].scatter(5, 0)), "missing or repeated"),
        (lambda w: w.with_columns(w["input"].scatter(5, None)), "missing or repeated"),
        (lambda w: w.with_columns(w["input"].fill_null(3)), "missing or repeated"),
        (lambda w: w.with_columns(w["layer"].scatter(5, 2)), "missing or repeated"),
        (lambda w: w.with_columns(layer=10**9), "missing or repeated"),
        (lambda w: w.with_columns(layer=-1), "missing or repeated"),
        (lambda w: w.with_columns(estimate=np.nan), "must be finite"),
    ],
)
def test_damaged_weights_are_refused(damage, message):
    with pytest.raises(ValueError, match=f"feed_forward: `weights` .*{message}"):
        ROW.pipe(tv.feed_forward, damage(named()))


@pytest.mark.parametrize(
    ("layers", "values", "options", "message"),
    [
        ((3, 4, 2), VALUES[:-1], {}, "26 weights and biases .* not 25"),
        ((3,), [], {}, "inputs and the outputs"),
        ((3, 0, 2), [], {}, "`layers` must be at least 1"),
        ((10**6, 10**6, 2), [], {}, "at most 10,000,000 weights"),
        ((1, 1), [1, np.inf], {}, "value 1 is inf"),
        ((1, 1), ["1", "2"], {}, "sequence of numbers"),
        ((1, 1), [[1], [2, 3]], {}, "sequence of numbers"),
        ((1, 1), [1, 2], {"classes": ["a", "a"]}, "2 different values"),
        ((1, 1), [1, 2], {"classes": ["a", 1]}, "one type"),
        ((1, 1), [1, 2], {"features": [1]}, "must be text"),
    ],
)
def test_senseless_weights_cannot_be_made(layers, values, options, message):
    with pytest.raises((TypeError, ValueError), match=f"network_weights: .*{message}"):
        tv.network_weights(layers, values, **options)
