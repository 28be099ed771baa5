"""The models that have kernels: a class for each, with its settings and its costs."""

import numbers
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from sklearn.cross_decomposition import PLSRegression
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LinearRegression

from tidyverbs.core.kernels.arrays import Floats, readonly
from tidyverbs.selection.engine.fold_data import make_workspace
from tidyverbs.selection.kernels.downdating import FoldData, Workspace
from tidyverbs.selection.kernels.lanes import WIDTH
from tidyverbs.selection.kernels.lda import Lda
from tidyverbs.selection.kernels.least_squares import LeastSquares
from tidyverbs.selection.kernels.losses import KernelSettings
from tidyverbs.selection.kernels.pls import Pls

MAX_CHOLESKY = 512
"""Past this many features, scikit-learn does least squares and LDA as quickly."""


@dataclass(frozen=True)
class KernelModel:
    """An estimator that has a kernel. By default, that factorises a Gram matrix."""

    estimator: Any
    max_features: ClassVar[float] = MAX_CHOLESKY
    needs_rank: ClassVar = True
    """It needs more training rows than features."""

    def settings(self, counts: Floats) -> KernelSettings | None:
        """Give the kernel's settings, if it covers the estimator's and these folds.

        `counts` has the training rows by block, class and lane.
        """
        raise NotImplementedError

    def operations(self, data: FoldData, size: Any, gram: Any) -> tuple[Any, Any]:
        """Estimate the work once for a subset, and for each block of folds."""
        pairs = size * (size + 1) / 2
        fit = gram + size**3 / 3 + 2 * pairs * data.classes
        return (fit, pairs + 4 * size * data.classes) if data.single else (0, fit)

    def max_gram(self, rows: int) -> int:
        """Give the most features for which the kernel forms a Gram matrix."""
        return MAX_CHOLESKY

    def workspace(self, data: FoldData, room: int) -> Workspace:
        """Make scratch space for up to `room` features."""
        return make_workspace(data, room, room, 3 * data.classes)


class PlsModel(KernelModel):
    """Partial least squares."""

    max_features, needs_rank = np.inf, False

    def settings(self, counts: Floats) -> Pls | None:
        count, scale = self.estimator.n_components, self.estimator.scale
        if _is_count(count) and count < counts.min() and scale in (True, False):
            return Pls(int(count), bool(scale), self.max_gram(int(counts.max())))
        return None

    def operations(self, data: FoldData, size: Any, gram: Any) -> tuple[Any, Any]:
        rows, count = WIDTH * data.rows.shape[1], self.estimator.n_components
        narrow = size <= self.max_gram(int(data.squares[-1]))
        multiply = np.where(narrow, size * (size + 1), 2 * rows * size)
        return 0, narrow * gram + count * (multiply + size * (8 + count))

    def max_gram(self, rows: int) -> int:
        return min(max(rows // 2, 32), 2048)

    def workspace(self, data: FoldData, room: int) -> Workspace:
        square = min(room, self.max_gram(int(data.squares[-1])))
        return make_workspace(data, room, square, 2 + 2 * self.estimator.n_components)


class LeastSquaresModel(KernelModel):
    """Ordinary least squares."""

    def settings(self, counts: Floats) -> LeastSquares | None:
        model = self.estimator
        plain = model.fit_intercept is True and model.positive is False
        if plain and isinstance(model.tol, numbers.Real) and 0 <= float(model.tol) < 1:
            return LeastSquares(float(model.tol))
        return None


class LdaModel(KernelModel):
    """Linear discriminant analysis."""

    def settings(self, counts: Floats) -> Lda | None:
        model = self.estimator
        if (model.solver, model.tol, model.n_components) != ("svd", 1e-4, None):
            return None
        if model.shrinkage is not None or model.covariance_estimator is not None:
            return None
        rows, classes = counts.sum(axis=1, keepdims=True), (counts > 0).sum(axis=1)
        if classes.min() < 2 or (rows[:, 0] <= classes).any():
            return None
        priors = counts / rows
        if model.priors is not None:
            given = np.asarray(model.priors)
            if given.shape != counts.shape[1:2] or given.dtype.kind not in "fiu":
                return None
            if not (given > 0).all() or counts.min() == 0:
                return None
            priors[:] = given[:, None] / float(given.sum())
        logs = np.log(priors, out=np.full(priors.shape, -1e200), where=priors > 0)
        # Only rounding decides a tie. That is worth a refit, unless it takes hours.
        affordable = WIDTH * rows.max() * len(rows) < 1e7
        return Lda(readonly(priors), readonly(logs), 1e-9 if affordable else -1.0)


_MODELS: dict[type, type[KernelModel]] = {
    PLSRegression: PlsModel,
    LinearRegression: LeastSquaresModel,
    LinearDiscriminantAnalysis: LdaModel,
}


def kernel_model(estimator: Any) -> KernelModel | None:
    """Recognise an estimator that has a kernel. A subclass may predict otherwise."""
    kind = _MODELS.get(type(estimator))
    return kind(estimator) if kind else None


def fewest_features(model: Any) -> int:
    """Give the size below which `model` is known not to fit."""
    if type(model) is PLSRegression and _is_count(model.n_components):
        return int(model.n_components)
    return 1


def _is_count(value: object) -> bool:
    return isinstance(value, numbers.Integral) and int(value) >= 1
