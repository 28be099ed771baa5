"""Annealing as a scikit-learn feature selector."""

from typing import Any, Self

import polars as pl
from sklearn import get_config
from sklearn.feature_selection import SelectorMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from tidyverbs.core.checks import Checks
from tidyverbs.core.estimators import in_memory
from tidyverbs.core.kernels.arrays import Flags
from tidyverbs.core.progress import Progress
from tidyverbs.selection.engine.base_estimator import AnnealingEstimator
from tidyverbs.selection.engine.estimator_input import (
    checked_fit,
)
from tidyverbs.selection.engine.folds import Cv
from tidyverbs.selection.engine.members import Members
from tidyverbs.selection.engine.metrics import Scoring
from tidyverbs.selection.engine.search import SearchInterrupted, search
from tidyverbs.selection.engine.spec import Moves, SearchSpec, checked_members
from tidyverbs.selection.engine.task import Components, Task
from tidyverbs.selection.engine.vote import (
    VOTED_CHANNELS,
    ballots,
    count_votes,
    hold_searches,
)
from tidyverbs.selection.subsets import best_subsets


class AnnealingSelector(SelectorMixin, AnnealingEstimator):  # type: ignore[misc]
    """Select features by simulated annealing on a cross-validated error.

    Parameters
    ----------
    estimator
        The `model` of `anneal_features`.
    strategy
        `"best"` keeps the best subset of one search. `"vote"` keeps what enough short,
        independent searches chose, which does better on new rows. `"auto"` votes unless
        `penalty` is above 0, or `min_features`, `max_features`, `start`, `steps` or
        `chains` is set.
    members
        The number of searches that vote, as in `anneal_ensemble`.
    keep, start, bands
        As in `anneal_features`, but features may also be given by position.
    components, cv, scoring, penalty, min_features, max_features, moves, temp, tmax, steps, chains, time_limit, seed
        As in `anneal_features`.

    Attributes
    ----------
    support_
        A mask of the chosen features.
    strategy_
        `"best"` or `"vote"`.
    search_
        The frame that `anneal_features` gives. After a vote, it has a row for each
        search: its best subset.
    search_error_
        The chosen subset's cross-validated error. It flatters, because the subset was
        chosen on these rows: cross-validate the whole pipeline for the error on new ones.
    frequency_
        After a vote, the share of the searches that chose each feature.
    n_components_
        With `components`, the chosen subset's best count.
    kernel_share_
        The share of the tried subsets that a compiled kernel scored.
    finished_
        False if Ctrl-C stopped `fit`. The choice is then made from the work so far.
    n_features_in_, feature_names_in_
        As throughout scikit-learn.

    Examples
    --------
    >>> from sklearn.linear_model import LinearRegression
    >>> X = pl.DataFrame(np.random.default_rng(0).normal(size=(30, 4)), list("abcd"))
    >>> selector = tv.AnnealingSelector(LinearRegression()).fit(X, X["b"] - X["d"])
    >>> selector.get_feature_names_out().tolist()
    ['b', 'd']
    """  # noqa: E501

    def __init__(
        self,
        estimator: Any,
        *,
        strategy: str = "auto",
        members: int | None = None,
        components: Components = None,
        cv: Cv = 10,
        scoring: Scoring | None = None,
        penalty: float = 0.0,
        min_features: int | None = None,
        max_features: int | None = None,
        keep: Any = (),
        start: Any = None,
        bands: Any = None,
        moves: Moves = None,
        temp: float | None = None,
        tmax: int | None = None,
        steps: int | None = None,
        chains: int | None = None,
        time_limit: float | None = None,
        seed: int = 0,
    ) -> None:
        shared = {k: v for k, v in locals().items() if k not in _NOT_SHARED}
        super().__init__(**shared)
        self.strategy = strategy

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Search. Rows that share a value of `groups` are never split between folds."""
        self._forget()
        check = Checks(type(self).__name__)
        strategy = check.choice("strategy", self.strategy, ["auto", "best", "vote"])
        task, settings = checked_fit(
            self, self.estimator, self.components, (X, y, groups)
        )
        if strategy == "auto":
            effort = settings.steps is not None or settings.chains is not None
            strategy = (
                "best" if settings.penalty or settings.sized or effort else "vote"
            )
        if strategy == "best" and self.members is not None:
            raise check.error('`members` is for a vote. Pass `strategy="vote"`.')
        self.strategy_ = strategy
        if strategy == "vote":
            count = checked_members(check, self.members)
            self._vote(Members(task, settings, count, VOTED_CHANNELS))
        else:
            self._search(task, settings)
        return self

    def transform(self, X: Any) -> Any:
        """Keep the chosen features."""
        X = in_memory(X)
        wanted = getattr(self, "_sklearn_output_config", {}).get("transform")
        wanted = wanted or get_config()["transform_output"]
        if isinstance(X, pl.DataFrame) and wanted == "polars":  # keep their types
            validate_data(self, X, reset=False, skip_check_array=True)
            return X[:, self.get_support(indices=True)]
        return super().transform(X)

    def _search(self, task: Task, settings: SearchSpec) -> None:
        def choose(found: pl.DataFrame, *, finished: bool) -> None:
            best = best_subsets(found).row(0, named=True)
            self._learn(
                found, task.mask(best["features"]), best["search_error"], finished
            )
            if "components" in best:
                self.n_components_ = best["components"]

        try:
            with Progress(type(self).__name__, 1) as progress:
                found = search(task, settings, progress)
        except SearchInterrupted as interrupt:
            if not interrupt.search.is_empty():
                choose(interrupt.search, finished=False)
            raise
        choose(found, finished=True)

    def _vote(self, members: Members) -> None:
        evaluation = members.task.evaluation
        try:
            with Progress(type(self).__name__, members.count) as progress:
                hold_searches(members, progress)
            vote = count_votes(members)
        except KeyboardInterrupt:
            found = ballots(members)
            if not found.is_empty():
                vote = count_votes(members, scored=False)
                self._learn(found, vote.support, vote.score.error, False)
                self.frequency_ = vote.frequency
            raise SearchInterrupted(found) from None
        self._learn(ballots(members), vote.support, vote.score.error, True)
        self.frequency_ = vote.frequency
        if evaluation.tunes:
            self.n_components_ = evaluation.components[vote.score.candidate]

    def _learn(
        self, found: pl.DataFrame, support: Flags, error: float, finished: bool
    ) -> None:
        self.search_, self.search_error_, self.finished_ = found, error, finished
        shares = found.unique("chain", maintain_order=True)["kernel_share"]
        self.support_, self.kernel_share_ = support, shares.mean()

    def _get_support_mask(self) -> Flags:
        check_is_fitted(self)
        return self.support_

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "support_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


_NOT_SHARED = ("self", "strategy", "__class__")
