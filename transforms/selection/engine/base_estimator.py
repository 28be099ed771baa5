"""The parameters and tags that the three estimators share."""

from typing import Any, ClassVar

from sklearn.base import (
    BaseEstimator,
    MetaEstimatorMixin,
)

from tidyverbs.selection.engine.folds import Cv
from tidyverbs.selection.engine.metrics import Scoring
from tidyverbs.selection.engine.refitting import may_take_nan
from tidyverbs.selection.engine.spec import Moves
from tidyverbs.selection.engine.task import Components


class AnnealingEstimator(MetaEstimatorMixin, BaseEstimator):  # type: ignore[misc]
    """An estimator whose parameters are those of a search."""

    # With metadata routing on, groups arrive without `set_fit_request`.
    __metadata_request__fit: ClassVar = {"groups": True}

    def __init__(
        self,
        estimator: Any = None,
        *,
        members: int | None = None,
        components: Components = None,
        cv: Cv = 5,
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
        self.estimator = estimator
        self.members = members
        self.components = components
        self.cv = cv
        self.scoring = scoring
        self.penalty = penalty
        self.min_features = min_features
        self.max_features = max_features
        self.keep = keep
        self.start = start
        self.bands = bands
        self.moves = moves
        self.temp = temp
        self.tmax = tmax
        self.steps = steps
        self.chains = chains
        self.time_limit = time_limit
        self.seed = seed

    def _forget(self) -> None:
        """Drop what an earlier fit learnt, which this one might not replace."""
        for name in [name for name in vars(self) if name.endswith("_")]:
            delattr(self, name)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.input_tags.allow_nan = may_take_nan(self.estimator)
        return tags
