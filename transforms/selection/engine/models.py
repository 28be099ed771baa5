"""The models that have kernels: a class for each, with its settings and its costs."""

import math
import numbers
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
from sklearn.cross_decomposition import PLSRegression
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

from tidyverbs.core.kernels.arrays import Floats
from tidyverbs.selection.engine.fold_data import make_workspace
from tidyverbs.selection.kernels.cholesky import SMALLEST_EIGENVALUE, SMALLEST_SEARCHED
from tidyverbs.selection.kernels.downdating import FoldData, Workspace
from tidyverbs.selection.kernels.lanes import WIDTH
from tidyverbs.selection.kernels.lda import Lda
from tidyverbs.selection.kernels.least_squares import LeastSquares
from tidyverbs.selection.kernels.ledoit_wolf import LedoitWolfLda
from tidyverbs.selection.kernels.losses import KernelSettings
from tidyverbs.selection.kernels.pls import Pls, Pls2

MAX_CHOLESKY = 512
"""Past this many features, scikit-learn factorises a Gram matrix as quickly."""


@dataclass(frozen=True)
class KernelModel:
    """An estimator that has a kernel. By default, that factorises a Gram matrix."""

    estimator: Any
    scaled: bool
    """A `StandardScaler` comes first."""
    components: tuple[int, ...]

    max_features: ClassVar[float] = MAX_CHOLESKY
    pools_classes: ClassVar[bool] = False
    """It centres each class on its own mean, and has no target columns."""

    @property
    def is_covered(self) -> bool:
        """Say whether the kernel obeys all the estimator's parameters."""
        raise NotImplementedError

    @property
    def needs_rank(self) -> bool:
        """Say whether it has no penalty, and so needs more rows than features."""
        return False

    @property
    def downdates_rows(self) -> bool:
        """Say whether one fit to all rows gives every leave-one-out error."""
        return self.needs_rank

    def settings(self, data: FoldData, counts: Floats) -> KernelSettings | None:
        """Give the kernel's settings, if it covers these folds.

        `counts` has the training rows by block, class and lane.
        """
        raise NotImplementedError

    def operations(self, data: FoldData, size: Any, gram: Any, scoring: Any) -> Any:
        """Estimate the work of one block, given that of its Gram matrix and scoring."""
        outputs, blocks = max(data.classes, data.targets), len(data.starts) - 2
        fit = gram + size**3 / 3 + size * size * outputs
        return (fit / blocks + size * size / 2 if data.single else fit) + scoring

    def with_count(self, settings: Any, count: int) -> Any:
        """Fix the number of components in some settings, if they have one."""
        return settings

    def max_gram(self, rows: int) -> int:
        """Give the most features for which the kernel forms a Gram matrix."""
        return MAX_CHOLESKY

    def workspace(self, data: FoldData, room: int) -> Workspace:
        """Make scratch space for up to `room` features."""
        return make_workspace(data, room, room, data.classes + data.targets + 2)


class PlsModel(KernelModel):
    """Partial least squares, for one target, several, or classes (PLS-DA)."""

    max_features = math.inf

    @property
    def is_covered(self) -> bool:
        model = self.estimator
        iterates = is_count(model.max_iter) and _within(model.tol, 0, 1)
        return bool(self.components) and iterates and model.scale in (True, False)

    def settings(self, data: FoldData, counts: Floats) -> Pls | None:
        model = self.estimator
        if self.components[0] >= counts.min():
            return None
        shared = (
            np.array(self.components),
            bool(model.scale or self.scaled),
            self.max_gram(data.n_rows),
        )
        if data.targets == 1:
            return Pls(*shared)
        return Pls2(*shared, bool(model.scale), float(model.tol), int(model.max_iter))

    def operations(self, data: FoldData, size: Any, gram: Any, scoring: Any) -> Any:
        count, narrow = self.components[-1], size <= self.max_gram(data.n_rows)
        multiply = np.where(narrow, size * (size + 1), 2 * data.n_rows * size)
        step = multiply + size * (7 + count + data.targets**2)
        return narrow * gram + count * step + len(self.components) * scoring

    def with_count(self, settings: Any, count: int) -> Any:
        return replace(settings, counts=np.array([count]))

    def max_gram(self, rows: int) -> int:
        # The more components there are, the more often a Gram matrix is used.
        often = min(rows * self.components[-1] // 8, 96)
        return min(max(rows // 2, often, 32), 2048)

    def workspace(self, data: FoldData, room: int) -> Workspace:
        square = min(room, self.max_gram(data.n_rows))
        vectors = data.targets + 1 + 2 * min(self.components[-1], room)
        return make_workspace(data, room, square, vectors, len(self.components))


class LeastSquaresModel(KernelModel):
    """Ordinary least squares."""

    @property
    def is_covered(self) -> bool:
        model = self.estimator
        plain = model.fit_intercept is True and model.positive is False
        return plain and _within(model.tol, 0, 1)

    @property
    def needs_rank(self) -> bool:
        return True

    def settings(self, data: FoldData, counts: Floats) -> LeastSquares:
        tol = float(self.estimator.tol)
        return LeastSquares(False, _floor(data), self.scaled, 0.0, tol)


class RidgeModel(KernelModel):
    """Ridge regression, by one of the solvers that are exact."""

    @property
    def is_covered(self) -> bool:
        model = self.estimator
        plain = model.fit_intercept is True and model.positive is False
        exact = model.solver in ("auto", "cholesky", "svd")
        return plain and exact and _within(model.alpha, 0, 1e100)

    @property
    def downdates_rows(self) -> bool:
        return not self.scaled  # each fold would have its own scales

    def settings(self, data: FoldData, counts: Floats) -> LeastSquares:
        alpha = float(self.estimator.alpha)
        return LeastSquares(True, _floor(data), self.scaled, alpha, 0.0)


class LdaModel(KernelModel):
    """Linear discriminant analysis, with no shrinkage or a fixed one."""

    pools_classes = True

    @property
    def is_covered(self) -> bool:
        model = self.estimator
        if model.n_components is not None or model.covariance_estimator is not None:
            return False
        if model.solver == "svd":
            return model.shrinkage is None and model.tol == 1e-4
        return model.solver in ("lsqr", "eigen") and self._covers_shrinkage()

    @property
    def needs_rank(self) -> bool:
        return not self.estimator.shrinkage

    def settings(self, data: FoldData, counts: Floats) -> KernelSettings | None:
        if (priors := self._priors(data, counts)) is None:
            return None
        truncates = self.estimator.solver == "svd"
        floor = SMALLEST_EIGENVALUE if truncates else _floor(data)
        shrinkage = float(self.estimator.shrinkage or 0)
        shared = shrinkage > 0, floor, self.scaled, self._tol, *priors
        return Lda(*shared, shrinkage, truncates)

    @property
    def _tol(self) -> float:
        """The root of the share of the largest eigenvalue that "lsqr" takes for 0."""
        return 2e-8 * (self.estimator.solver == "lsqr" and not self.scaled)

    def _covers_shrinkage(self) -> bool:
        # These solvers weigh each class's covariance by its prior, and ours is pooled.
        model = self.estimator
        return model.priors is None and _within(model.shrinkage or 0, 0, 1)

    def _priors(
        self, data: FoldData, counts: Floats
    ) -> tuple[Floats, Floats, float] | None:
        """Give each fold's priors, their logarithms, and the lead that is a tie."""
        rows, classes = counts.sum(axis=1, keepdims=True), (counts > 0).sum(axis=1)
        if classes.min() < 2 or (rows[:, 0] <= classes).any():
            return None
        priors = counts / rows
        if self.estimator.priors is not None:
            given = np.asarray(self.estimator.priors)
            if given.shape != counts.shape[1:2] or given.dtype.kind not in "fiu":
                return None
            if not (given > 0).all() or counts.min() == 0:
                return None
            priors[:] = given[:, None] / float(given.sum())
        logs = np.log(priors, out=np.full(priors.shape, -1e100), where=priors > 0)
        # Only rounding decides a tie. That is worth a refit, unless it takes hours.
        affordable = WIDTH * data.n_rows * len(rows) < 1e7
        return priors, logs, 1e-9 if affordable else -1.0


class LedoitWolfModel(LdaModel):
    """Linear discriminant analysis with `shrinkage="auto"`."""

    def settings(self, data: FoldData, counts: Floats) -> LedoitWolfLda | None:
        if (priors := self._priors(data, counts)) is None:
            return None
        members = data.rows[data.features :].reshape(data.classes, -1)
        classes, order = np.nonzero(members)
        edges = np.searchsorted(classes, np.arange(data.classes + 1))
        rows = order, edges
        return LedoitWolfLda(True, _floor(data), self.scaled, self._tol, *priors, *rows)

    def operations(self, data: FoldData, size: Any, gram: Any, scoring: Any) -> Any:
        scatter = (data.n_rows / 2 + 3 * data.classes) * size * (size + 8)
        return super().operations(data, size, scatter, scoring)

    def workspace(self, data: FoldData, room: int) -> Workspace:
        return make_workspace(data, room, room, data.classes + 6, rows=data.n_rows)

    def _covers_shrinkage(self) -> bool:
        return True


_MODELS: dict[type, type[KernelModel]] = {
    PLSRegression: PlsModel,
    LinearRegression: LeastSquaresModel,
    Ridge: RidgeModel,
    LinearDiscriminantAnalysis: LdaModel,
}


def kernel_model(estimator: Any, components: tuple[int, ...]) -> KernelModel | None:
    """Recognise an estimator that has a kernel. A subclass may predict otherwise."""
    steps = [step for _, step in estimator.steps] if type(estimator) is Pipeline else []
    *scalers, last = steps or [estimator]
    if type(last) not in _MODELS or any(type(s) is not StandardScaler for s in scalers):
        return None
    kind = _MODELS[type(last)]
    if kind is LdaModel and last.shrinkage == "auto":
        kind = LedoitWolfModel
    model = kind(last, any(scaler.with_std for scaler in scalers), components)
    return model if model.is_covered else None


def is_count(value: object) -> bool:
    """Say whether a parameter is a whole number above 0."""
    return isinstance(value, numbers.Integral) and int(value) >= 1


def _within(value: Any, low: float, high: float) -> bool:
    return isinstance(value, numbers.Real) and low <= float(value) <= high


def _floor(data: FoldData) -> float:
    return SMALLEST_EIGENVALUE if data.strict else SMALLEST_SEARCHED
