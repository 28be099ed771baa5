import pickle

import numpy as np
import polars as pl
import polars.selectors as cs
import pytest
import sklearn
from polars.testing import assert_frame_equal
from sklearn.cross_decomposition import PLSRegression
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis as LDA
from sklearn.linear_model import Lasso, LinearRegression
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, cross_validate
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import Pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

import tidyverbs as tv
from tests.selection.tables import ABCD, small

X, Y, GROUPS = small().drop("y"), small()["y"], np.arange(8) // 2


def selector(**options):
    return tv.AnnealingSelector(LinearRegression(), **options)


def pipeline(**options):
    return Pipeline([("select", selector(**options)), ("fit", LinearRegression())])


@parametrize_with_checks(
    [
        selector(members=3),
        tv.AnnealingSelector(LDA(), steps=5, cv=2),
        tv.AnnealingSelector(Lasso(), steps=2, chains=1, cv=2),
        tv.AnnealingRegressor(members=3),
        tv.AnnealingRegressor(KNeighborsRegressor(2), members=1, steps=1, cv=2),
        tv.AnnealingClassifier(members=3),
        tv.AnnealingClassifier(PLSRegression(), components="auto", members=2),
        tv.AnnealingClassifier(GaussianNB(), members=1, steps=1, cv=2),
    ]
)
def test_scikit_learns_checks_pass(estimator, check):
    check(estimator)


@pytest.mark.parametrize("kind", ["clone", "lazy", "to_pandas", "to_arrow"])
def test_every_kind_of_frame_keeps_its_names(kind):
    frame = getattr(X, kind)()
    fitted = pickle.loads(pickle.dumps(selector().fit(frame, Y)))
    assert fitted.get_feature_names_out().tolist() == ["c", "d"]
    assert np.array_equal(fitted.transform(frame), X.select("c", "d"))


def test_polars_output_keeps_the_columns_as_they_were():
    chosen = selector().set_output(transform="polars").fit_transform(X, Y)
    assert_frame_equal(chosen, X.select("c", "d"))


def test_it_is_the_verbs_search_and_claims_no_score():
    options = {"cv": 3, "penalty": 0.1, "keep": "a", "seed": 2}
    fitted = selector(**options).fit(X, Y, GROUPS)
    search = (
        small()
        .with_columns(g=GROUPS)
        .pipe(
            tv.anneal_features,
            ABCD,
            target="y",
            model=LinearRegression(),
            groups="g",
            **options,
        )
    )
    assert_frame_equal(fitted.search_, search)
    assert (fitted.search_error_, fitted.finished_) == (0, True)
    assert not hasattr(fitted, "score")


@pytest.mark.parametrize("keep", [0, [0], np.array([0]), "x0", cs.first()])
def test_an_arrays_features_go_by_position(keep):
    fitted = selector(keep=keep, max_features=3).fit(X.to_numpy(), Y)
    assert fitted.get_support(indices=True).tolist() == [0, 2, 3]


def test_a_mask_is_not_mistaken_for_positions():
    with pytest.raises(TypeError, match="AnnealingSelector: `keep`"):
        selector(keep=[True, False, False, False]).fit(X, Y)


def test_a_grid_search_gives_the_same_in_other_processes():
    one, two = (
        GridSearchCV(
            pipeline(),
            {"select__max_features": [1, 2]},
            scoring="neg_mean_squared_error",
            cv=KFold(4),
            n_jobs=jobs,
        ).fit(X, Y)
        for jobs in (1, 2)
    )
    assert two.best_params_ == {"select__max_features": 2}
    assert np.array_equal(*(g.cv_results_["mean_test_score"] for g in (one, two)))


def test_groups_reach_the_selector_in_a_pipeline():
    def errors(fitted):
        return fitted["select"].search_error_

    grouped = selector(max_features=1).fit(X, Y, GROUPS).search_error_
    assert errors(pipeline(max_features=1).fit(X, Y)) != grouped
    assert errors(pipeline(max_features=1).fit(X, Y, select__groups=GROUPS)) == grouped
    with sklearn.config_context(enable_metadata_routing=True):
        assert errors(pipeline(max_features=1).fit(X, Y, groups=GROUPS)) == grouped


def test_groups_that_do_not_reach_the_selector_fail_loudly():
    with pytest.raises(ValueError, match="groups"):
        pipeline().fit(X, Y, groups=GROUPS)
    with pytest.raises(ValueError, match="AnnealingSelector: `cv` cannot split"):
        cross_validate(
            pipeline(cv=GroupKFold(2)), X, Y, groups=GROUPS, cv=GroupKFold(2)
        )
    with pytest.raises(ValueError, match="ignores `groups`"):
        pipeline(cv=KFold(2)).fit(X, Y, select__groups=GROUPS)


@pytest.mark.parametrize("kind", ["clone", "to_pandas", "to_arrow"])
def test_missing_values_and_text_name_their_column(kind):
    holed = X.with_columns(X["b"].scatter(2, None))
    with pytest.raises(ValueError, match=r'AnnealingSelector: "b" is missing.* row 2'):
        selector().fit(getattr(holed, kind)(), Y)
    with pytest.raises(TypeError, match=r'AnnealingSelector: .*numeric, but "b"'):
        selector().fit(getattr(X.cast({"b": pl.String}), kind)(), Y)


@pytest.mark.parametrize("dtype", [str, object])
def test_text_in_an_array_or_a_regressors_target_is_not_read_as_numbers(dtype):
    with pytest.raises(TypeError, match='`y` must be numeric, but holds the text "1"'):
        selector().fit(X, Y.to_numpy().astype(str).astype(dtype))
    with pytest.raises(TypeError, match='`X` must be numeric, but holds the text "1"'):
        selector().fit(X.to_numpy().astype(str).astype(dtype), Y)


def test_groups_of_several_columns_are_refused_by_name():
    with pytest.raises(ValueError, match="`groups` must be one column, not 2"):
        selector().fit(X, Y, groups=X.select("a", "b"))


def test_a_missing_label_is_an_error():
    with pytest.raises(ValueError, match=r'"y" is missing.* row 1'):
        tv.AnnealingSelector(LDA()).fit(X, pl.Series(["u", None, *"uvuvuv"]))


def test_after_ctrl_c_the_best_so_far_is_selected_and_marked_unfinished():
    errors = {}

    def objective(features, target):
        if len(errors) == 4:
            raise KeyboardInterrupt
        errors[tuple(features.columns)] = features.to_numpy().std()
        return errors[tuple(features.columns)]

    stopped = tv.AnnealingSelector(objective, chains=1)
    with pytest.raises(tv.SearchInterrupted):
        stopped.fit(X, Y)
    assert tuple(stopped.get_feature_names_out()) == min(errors, key=errors.get)
    assert not stopped.finished_
