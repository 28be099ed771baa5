"""Cross-validation by a model's kernel, set up for one task and its folds."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tidyverbs.core.kernels.arrays import Floats, Ints
from tidyverbs.core.threads import in_blocks
from tidyverbs.selection.engine.fold_data import lay_out, place_rows, training_counts
from tidyverbs.selection.engine.folds import Folds
from tidyverbs.selection.engine.models import KernelModel
from tidyverbs.selection.engine.task import Task
from tidyverbs.selection.kernels.downdating import DOUBT, FoldData, Subset, Workspace
from tidyverbs.selection.kernels.lanes import WIDTH
from tidyverbs.selection.kernels.losses import KernelSettings, loss

MAX_OUTPUTS = 64
"""Classes or targets."""

MAX_COPIED = 1 << 27
"""Values that overlapping or uneven folds may take, if that is over 4x the data."""

SLICE = 5e7
"""Operations on lanes that take some 50 ms."""

METRIC_COST = 3e5
"""The operations that a call of a user's metric counts as."""


@dataclass(frozen=True)
class KernelScorer:
    """A kernel's model and data."""

    model: KernelModel
    settings: KernelSettings
    data: FoldData
    places: Ints
    """Where each held-out row's prediction lands."""

    def operations(self, size: Any) -> Any:
        """Estimate the work, in operations on lanes, of scoring so many features."""
        data, pairs = self.data, size * (size + 1) / 2
        blocks = len(data.starts) - 2
        depth, stored = data.starts[-1] / blocks, len(data.held_products) > 0
        gram = pairs * (2 + data.classes + (1 if stored else depth))
        by_rows = data.classifies or data.predicts or not stored
        scoring = (depth * size if by_rows else pairs) * max(data.classes, data.targets)
        block = self.model.operations(data, size, gram, scoring) + 30 * size + 50
        narrow = size <= self.model.max_gram(data.n_rows)
        gathering = narrow * pairs * (1 if len(data.products) else data.rows.shape[1])
        return gathering + blocks * block

    def costs(self, size: Any) -> Any:
        """Add to `operations` the calls of a user's metric, if there is one."""
        calls = self.data.predicts * max(len(self.model.components), 1)
        return self.operations(size) + METRIC_COST * calls

    def room(self, high: int) -> int:
        """Count the sizes from 0 to `high` that can be scored in one slice."""
        costs = self.operations(np.arange(min(high, self.model.max_features) + 1.0))
        return int(np.searchsorted(np.maximum.accumulate(costs), SLICE))

    def work(self, room: int) -> Workspace:
        """Make scratch space for up to `room` features."""
        return self.model.workspace(self.data, room)

    def score(self, subset: Subset, work: Workspace | None) -> tuple[float, Workspace]:
        """Give the kernel's answer, and a workspace with the losses and predictions."""
        size, blocks = len(subset), len(self.data.starts) - 2
        if size > self.model.max_features:
            return DOUBT, work or self.work(0)
        if work is not None and size <= len(work.units):
            return self._loss(self.settings, work, subset, (0, blocks)), work
        whole = self.work(0)  # for the predictions of all parts

        def part(first: int, last: int) -> tuple[float, Floats]:
            own = replace(self.work(size), predicted=whole.predicted)
            answer = self._loss(self.settings, own, subset, (first, last))
            return answer, own.losses

        block = max(1, int(blocks * SLICE / self.operations(float(size))))
        answers, losses = zip(*in_blocks(part, blocks, block), strict=True)
        return sum(answers), replace(whole, losses=np.sum(losses, axis=0))

    def predictions(self, work: Workspace) -> Floats:
        """Read a workspace's predictions or class scores: candidate, row, output."""
        flat = work.predicted.reshape(*work.predicted.shape[:2], -1)
        return flat[:, :, self.places].transpose(0, 2, 1) + self._offsets

    def coefficients(self, subset: Subset, count: int) -> tuple[Floats, Floats] | None:
        """Fit all rows, with `count` components if PLS. Give slopes and intercepts."""
        data, size, last = self.data, len(subset), len(self.data.starts) - 2
        if size > self.model.max_features:
            return None
        work, settings = self.work(size), self.model.with_count(self.settings, count)
        answer = self._loss(settings, work, subset, (last, last + 1))
        if not np.isfinite(answer) or (work.columns[:size] != subset).any():
            return None
        outputs = max(data.classes, data.targets)
        slopes, intercepts = work.slopes[:, :size, 0], work.intercepts[:outputs, 0]
        return slopes.copy(), intercepts + self._offsets - slopes @ data.shifts[subset]

    def _loss(
        self,
        settings: KernelSettings,
        work: Workspace,
        subset: Subset,
        blocks: tuple[int, int],
    ) -> float:
        work.columns[: len(subset)] = subset
        return loss(settings, self.data, work, len(subset), blocks, np.inf)

    @property
    def _offsets(self) -> Floats | float:
        data = self.data
        return 0.0 if data.classifies else data.shifts[data.features :]


def kernel_scorer(
    task: Task, folds: Folds, *, strict: bool, pairs: float
) -> KernelScorer | None:
    """Set up the model's kernel, if it has one that covers the task and its folds.

    `pairs` is about how many cross-products will be read, in all.
    """
    evaluation, (rows, features) = task.evaluation, task.x.shape
    model, classifies = evaluation.kernel, evaluation.classifies
    if model is None or folds.trains is not None:
        return None
    outputs = len(task.labels) if classifies else task.outputs.shape[1]
    if not classifies < outputs <= MAX_OUTPUTS:
        return None
    if evaluation.scoring is not None:
        # LDA's decisions for several classes are defined only up to a row's constant.
        relative = model.pools_classes and outputs > 2
        if not task.metric or (relative and task.metric.method == "decision_function"):
            return None
    if not classifies and task.outputs.std(axis=0).min() <= 1e-9:
        return None  # to scikit-learn, such a target is constant
    starts, places = place_rows(folds)
    if WIDTH * int(starts[-1]) * features > max(MAX_COPIED, 4 * task.x.size):
        return None

    pooled = task.classes if model.pools_classes else None
    classes = np.zeros(rows, np.int32) if pooled is None else pooled
    counts = training_counts(classes, folds, starts, places)
    with np.errstate(over="ignore", invalid="ignore"):
        data = lay_out(
            task.x,
            task.outputs if pooled is None else np.empty((rows, 0)),
            classes,
            folds,
            (starts, places),
            pairs=pairs,
            fewest=int(counts.min()),
            classifies=classifies,
            single=len(folds) == len(folds.tests) and model.downdates_rows,
            predicts=evaluation.scoring is not None,
            strict=strict,
        )
    # Outside this range, the products of PLS's products overflow or vanish.
    squares = data.squares[data.squares != 0]
    if not ((squares > 1e-60) & (squares < 1e60)).all():
        return None
    settings = model.settings(data, counts)
    return None if settings is None else KernelScorer(model, settings, data, places)
