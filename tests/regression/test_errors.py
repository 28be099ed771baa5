"""Robust, clustered and Newey-West errors, and the tests that follow them."""

import io
import warnings
from datetime import date, timedelta

import numpy as np
import polars as pl
import polars.selectors as cs
import pytest
import statsmodels.formula.api as smf
from polars.testing import assert_frame_equal
from scipy import stats

import tidyverbs as tv
from tests.regression import obvious
from tests.regression.obvious import assert_close, random_frame
from tidyverbs.regression.engine import design, levels, scores

PANEL, ON = obvious.panel(), ["a", "b"]
ERRORS = {
    "iid": {},
    "hc1": {"vcov": "hc1"},
    "firm": {"cluster": ["firm"]},
    "state": {"cluster": ["state"]},
    "two-way": {"cluster": ["state", "year"]},
    "Driscoll-Kraay": {"hac_lags": 3, "order_by": "year"},
}
EACH = pytest.mark.parametrize("errors", ERRORS.values(), ids=ERRORS)
BOTH = pytest.mark.parametrize("verb", [tv.regression_terms, tv.regression_summary])
ignore_two_way = pytest.mark.filterwarnings("ignore:.*two-way")


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(scores, "_BLOCK_VALUES", 50)
    monkeypatch.setattr(levels, "_BLOCK_VALUES", 1)


@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize(
    ("ours", "kind", "theirs"),
    [
        ({}, "nonrobust", None),
        ({"vcov": "hc1"}, "HC1", None),
        ({"cluster": "firm"}, "cluster", {"groups": PANEL["firm"].to_numpy()}),
        (
            {"hac_lags": 4, "order_by": "t"},
            "HAC",
            {"maxlags": 4, "use_correction": True},
        ),
    ],
)
def test_errors_and_the_joint_test_are_those_of_statsmodels(
    ours, kind, theirs, weights
):
    frame = PANEL.with_row_index("t")
    model = smf.wls(
        "y ~ a + b + C(kind)",
        frame.to_pandas(),
        weights=frame["w"].to_numpy() if weights else 1,
    )
    fit = model.fit(cov_type=kind, cov_kwds=theirs, use_t=True)
    order, options = [0, 3, 4, 1, 2], {"on": ON, "factors": "kind", "weights": weights}
    shuffled = frame.sample(fraction=1, shuffle=True, seed=0)
    terms = shuffled.pipe(tv.regression_terms, "y", confidence=0.9, **options, **ours)
    summary = shuffled.pipe(tv.regression_summary, "y", **options, **ours)
    assert_close(terms["std_error"], fit.bse.iloc[order])
    assert_close(summary["statistic"], [fit.fvalue])
    if kind != "HAC":  # whose degrees of freedom are fixest's
        assert_close(terms["p_value"], fit.pvalues.iloc[order])
        assert_close(terms["conf_low"], fit.conf_int(0.1)[0].iloc[order])
        assert_close(terms["conf_high"], fit.conf_int(0.1)[1].iloc[order])
        assert_close(summary["p_value"], [fit.f_pvalue])


@pytest.mark.parametrize(
    "case", obvious.reference("pyfixest.json"), ids=lambda c: str(c["options"])
)
def test_errors_and_the_within_r_squared_are_those_of_pyfixest(case):
    frame = obvious.reference("panel.csv")
    options = {"on": ON, "absorb": True, **case["options"]}
    terms = frame.pipe(tv.regression_terms, "y", **options).filter(
        pl.col("term").is_in(ON)
    )
    assert_close(terms["std_error"], case["std_error"], 1e-8)
    assert_close(terms["p_value"], case["p_value"], 1e-7)
    within = frame.pipe(tv.regression_summary, "y", **options)["r_squared_within"]
    assert_close(within, [case["r_squared_within"]], 1e-8)


@ignore_two_way
@EACH
@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize(
    ("factors", "absorbed", "more"),
    [
        ([], [], {"intercept": False}),
        (["kind", "year"], [], {"intercept": False}),
        (["firm", "year"], [], {"weights": "w"}),
        (["state", "firm", "kind"], [], {"weights": "w"}),
        (["firm", "year"], ["firm"], {}),
        (["firm", "state", "kind"], ["firm"], {"weights": "w"}),
        (["year", "firm", "kind"], ["year", "firm"], {"weights": "w"}),
        (["firm", "state", "year"], ["firm", "state", "year"], {}),
    ],
    ids=str,
)
def test_listed_and_absorbed_factors_follow_the_dense_formulas(
    factors, absorbed, more, errors
):
    names, estimates, covariance, df = obvious.sandwich(
        PANEL, ON, factors, **more, **errors
    )
    options = {"on": ON, "factors": factors, "absorb": absorbed, **more, **errors}
    terms = PANEL.pipe(tv.regression_terms, "y", **options).drop_nulls("estimate")
    hidden = ("(Intercept)", *absorbed) if absorbed else ()
    assert sorted(terms["term"]) == sorted(n for n in names if not n.startswith(hidden))
    places = [names.index(term) for term in terms["term"]]
    assert_close(terms["estimate"], estimates[places])
    variances = covariance.diagonal()[places]
    assert_close(
        terms["std_error"].filter(variances > 0) ** 2, variances[variances > 0], 1e-8
    )

    nested = [
        f for f in factors if obvious.is_nested(PANEL, f, errors.get("cluster", ()))
    ]
    nested += ["state"] * ("firm" in nested)  # which the firms determine
    tested = [i for i in places if not names[i].startswith(("(Intercept)", *nested))]
    block, summary = (
        covariance[np.ix_(tested, tested)],
        PANEL.pipe(tv.regression_summary, "y", **options),
    )
    if np.linalg.eigvalsh(block)[0] > 1e-9:
        f = estimates[tested] @ np.linalg.solve(block, estimates[tested]) / len(tested)
        assert_close(summary["statistic"], [f], 1e-7)
        assert_close(summary["p_value"], [stats.f.sf(f, len(tested), df)], 1e-6)
    elif len(errors.get("cluster", ())) < 2:
        assert summary["statistic"].item() is None


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize("weights", [None, "w"])
def test_hc3_divides_by_the_leverage_in_each_group(weights):
    options = {"weights": weights, "vcov": "hc3"}
    terms = PANEL.pipe(tv.regression_terms, "y", on=ON, by="kind", **options)
    for (kind,), group in terms.partition_by("kind", as_dict=True).items():
        covariance = obvious.sandwich(PANEL.filter(kind=kind), ON, **options)[2]
        assert_close(group["std_error"], covariance.diagonal() ** 0.5)


def test_hc3_has_no_error_for_a_term_that_one_row_decides():
    frame = PANEL.with_columns(crash=pl.int_range(pl.len()) == 0)
    terms = frame.pipe(tv.regression_terms, "y", on=["a", "crash"], vcov="hc3")
    rest = frame[1:].pipe(tv.regression_terms, "y", on="a", vcov="hc3")
    assert_close(terms["std_error"], [*rest["std_error"] * (400 / 399) ** 0.5, None])


@ignore_two_way
@BOTH
@EACH
@pytest.mark.parametrize("absorb", [False, "firm"])
def test_each_group_gets_the_table_it_would_get_alone(
    monkeypatch, verb, errors, absorb
):
    frame = obvious.panel(900, seed=1).with_columns(
        g=pl.col("x").abs().cast(pl.Int64).clip(0, 2), w=pl.col("w").floor()
    )
    # Firms are nested in states in one group only, and one group has a single row.
    frame = frame.with_columns(state=pl.col("state") + pl.col("g") * pl.col("kind"))
    frame[5, "g"], frame[6, "state"], frame[7, "year"], frame[8, "a"] = (
        9,
        None,
        None,
        None,
    )
    options = {"on": ON, "factors": ["firm", "kind"], "absorb": absorb, "weights": "w"}
    alone = pl.concat(
        group.pipe(verb, "y", **options, **errors).select(
            pl.lit(g, pl.Int64).alias("g"), "*"
        )
        for (g,), group in frame.partition_by("g", as_dict=True).items()
    )
    for values in 2**24, 3_000:
        monkeypatch.setattr(design, "_BATCH_VALUES", values)
        found = frame.lazy().pipe(verb, "y", by="g", **options, **errors).collect()
        assert_frame_equal(found, alone, rel_tol=1e-7)


@BOTH
@pytest.mark.parametrize("errors", [ERRORS["state"], ERRORS["Driscoll-Kraay"]], ids=str)
@pytest.mark.parametrize("factors", [[], ["firm"]], ids=str)
def test_a_missing_cluster_or_time_or_a_weight_of_zero_leaves_a_row_out(
    verb, errors, factors
):
    gone = (pl.col("state") == 3) | (pl.col("year") == 5)
    options = {"on": ON, "factors": factors, "weights": "w", **errors}
    expected = PANEL.remove(gone).pipe(verb, "y", **options)
    for change in pl.when(~gone).then(pl.col("state", "year")), pl.col("w") * ~gone:
        assert_frame_equal(
            PANEL.with_columns(change).pipe(verb, "y", **options), expected
        )


@ignore_two_way
@EACH
def test_offsets_units_and_near_collinearity_cost_no_digits(errors):
    far = PANEL.with_columns(
        a=pl.col("a") + 1e9, b=(pl.col("a") + 1e-5 * pl.col("b")) * 1e-20
    )
    near = far.with_columns(a=pl.col("a") - 1e9).with_columns(
        b=pl.col("b") * 1e20 - pl.col("a")
    )
    options = {"on": ON, "factors": "kind", **errors}
    for verb, rows in (tv.regression_summary, 0), (tv.regression_terms, slice(2, None)):
        ours, right = (
            f.pipe(verb, "y", **options)["statistic"][rows] for f in (far, near)
        )
        assert np.array(ours) == pytest.approx(np.array(right), rel=1e-7)


def test_a_negative_two_way_variance_gives_way_to_the_larger_one_way():
    f, h = np.indices((4, 4)).reshape(2, -1)
    frame = pl.DataFrame({"f": f, "h": h, "x": (-1) ** (f + h)})
    frame = frame.with_columns(y=pl.col("x") + (f == 0) / 10 + (h == 0) / 5)
    with pytest.warns(UserWarning, match=r'variance of "\(Intercept\)" is negative'):
        terms = frame.pipe(tv.regression_terms, "y", cluster=["f", "h"])
    assert_frame_equal(terms, frame.pipe(tv.regression_terms, "y", cluster="h"))

    frame, options = frame.with_columns(one=1), {"on": "one", "intercept": False}
    with pytest.warns(UserWarning, match="not positive definite"):
        summary = frame.pipe(tv.regression_summary, "y", cluster=["f", "h"], **options)
    assert_close(summary["statistic"], terms["statistic"] ** 2)


def test_fama_macbeth_is_two_pipes():
    slopes = PANEL.lazy().pipe(tv.regression_terms, "y", on=ON, by="year")
    options = {"by": "term", "hac_lags": 0, "order_by": "year"}
    means = slopes.pipe(tv.regression_terms, "estimate", **options).collect()
    assert means.columns[:2] == ["by_term", "term"]
    for term, p_value in means["by_term", "p_value"].rows():
        series = slopes.filter(term=term).collect()["estimate"]
        assert p_value == pytest.approx(stats.ttest_1samp(series, 0).pvalue)


def test_times_may_be_dates_text_or_several_columns():
    days = [date(2024, 1, 25) + timedelta(year) for year in PANEL["year"]]
    frame, day = PANEL.with_columns(day=pl.Series(days)), pl.col("day")
    first, *others = (
        frame.pipe(tv.regression_terms, "y", on="year", hac_lags=20, order_by=times)
        for times in (
            "year",
            "day",
            day.cast(pl.String),
            [day.dt.month(), day.dt.day()],
        )
    )
    for other in others:
        assert_frame_equal(other, first)
    with pytest.raises(ValueError, match="01/25/2024"):
        frame.sort("day").pipe(
            tv.regression_terms, "y", hac_lags=1, order_by=day.dt.strftime("%m/%d/%Y")
        )


def test_a_selector_of_controls_skips_the_cluster_but_one_of_factors_does_not():
    frame = PANEL.select("y", "a", "year", pl.col("firm").cast(pl.String))
    options = {"cluster": ["firm", "year"], "absorb": cs.string()}
    selected = frame.pipe(
        tv.regression_terms, "y", on=cs.numeric(), factors=cs.string(), **options
    )
    assert_frame_equal(
        selected,
        frame.pipe(tv.regression_terms, "y", on="a", factors="firm", **options),
    )


def test_a_computed_factor_is_absorbed_by_its_expression_or_its_name():
    state = pl.col("firm") // 2
    expected = PANEL.pipe(
        tv.regression_terms,
        "y",
        factors=["state", "kind"],
        absorb="state",
        cluster="state",
    )
    for absorb in state, "firm":
        options = {"factors": [state, "kind"], "absorb": absorb, "cluster": state}
        assert_frame_equal(PANEL.pipe(tv.regression_terms, "y", **options), expected)


@BOTH
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"vcov": "HC2"}, "`vcov` must be one of"),
        (
            {"vcov": "hc3", "factors": "firm"},
            '`vcov` "hc3" cannot be used with `factors`',
        ),
        ({"vcov": "hc1", "cluster": "firm"}, "`vcov` and `cluster` each choose"),
        (
            {"cluster": "firm", "hac_lags": 0, "order_by": "year"},
            "`cluster` and `hac_lags`",
        ),
        ({"hac_lags": 0}, "`hac_lags` and `order_by` go together"),
        ({"order_by": "year"}, "`hac_lags` and `order_by` go together"),
        ({"hac_lags": -1, "order_by": "year"}, "`hac_lags` must be at least 0"),
        ({"cluster": ["firm", "year", "kind"]}, "`cluster` must be one or two"),
        ({"factors": "firm", "absorb": "year"}, '`absorb` names "year", which is not'),
        ({"confidence": 95}, "`confidence` must be between"),
    ],
)
def test_a_senseless_call_is_refused(verb, options, message):
    with pytest.raises(ValueError, match=message):
        PANEL.lazy().pipe(verb, "y", **options)


def test_one_cluster_is_an_error_unless_other_groups_have_more():
    with pytest.raises(ValueError, match='`cluster` names "kind", which has one value'):
        PANEL.filter(kind=0).pipe(tv.regression_terms, "y", cluster=["firm", "kind"])
    with pytest.raises(ValueError, match="one value in each group's rows"):
        PANEL.pipe(tv.regression_terms, "y", by="year", hac_lags=1, order_by="year")
    terms = PANEL.pipe(tv.regression_terms, "y", by=pl.col("kind") > 0, cluster="kind")
    assert terms.sort("kind")["std_error"].is_null().to_list() == [True, False]


@EACH
def test_a_perfect_fit_or_no_rows_give_no_test_and_no_warning(errors):
    frame = PANEL.with_columns(y=pl.col("a") / 3 + pl.col("kind"))
    options = {"on": ON, "factors": "kind", **errors}
    with warnings.catch_warnings(action="error"):
        terms = frame.pipe(tv.regression_terms, "y", **options)
        assert terms["std_error", "p_value"].unique().rows() == [(0, None)]
        for by in None, "kind":
            options |= {"by": by, "factors": "firm"}
            assert (
                frame[:0]
                .pipe(tv.regression_terms, "y", **options)
                .drop_nulls()
                .is_empty()
            )
            assert frame[:0].pipe(tv.regression_summary, "y", **options)["n"].sum() == 0


def test_a_table_survives_a_csv_file():
    terms = PANEL.pipe(
        tv.regression_terms, "y", on=["a", "state"], factors="firm", cluster="year"
    )
    assert_frame_equal(
        pl.read_csv(io.StringIO(terms.write_csv())), terms, check_exact=True
    )


def test_thousands_of_listed_levels_are_their_means():
    frame = random_frame(20_000, f=1_200)
    means = frame.group_by("f").agg(pl.mean("y"), pl.len()).sort("f")
    terms = frame.pipe(tv.regression_terms, "y", factors="f")
    assert_close(terms["estimate"][1:], means["y"][1:] - means["y"][0])
    sigma = frame.pipe(tv.regression_summary, "y", factors="f")["sigma"].item()
    errors = sigma * (1 / means["len"][1:] + 1 / means["len"][0]).sqrt()
    assert_close(terms["std_error"][1:], errors)


def test_a_light_level_is_not_taken_for_a_redundant_one():
    frame = PANEL.with_columns(w=pl.when(firm=8).then(1e-12).otherwise(1))
    options = {"factors": ["firm", "state"], "weights": "w"}
    terms = frame.pipe(tv.regression_terms, "y", **options).drop_nulls()
    means = frame.group_by("firm").agg(pl.mean("y")).sort("firm")["y"]
    assert_close(terms["estimate"][1:], means[1:] - means[0])


def test_an_infinity_is_located_when_groups_are_fitted_in_batches(monkeypatch):
    monkeypatch.setattr(design, "_BATCH_VALUES", 1)
    frame = PANEL.clone()
    frame[300, "a"] = np.inf
    with pytest.raises(ValueError, match="infinity in row 300"):
        frame.pipe(tv.regression_terms, "y", on="a", by="kind")
