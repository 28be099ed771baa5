"""Cross-validation by a model's kernel, set up for one task and its folds."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tidyverbs.core.kernels.arrays import Ints
from tidyverbs.core.threads import in_blocks
from tidyverbs.selection.engine.fold_data import (
    lay_out,
    middle,
    place_rows,
    training_counts,
)
from tidyverbs.selection.engine.folds import Folds
from tidyverbs.selection.engine.models import KernelModel, kernel_model
from tidyverbs.selection.engine.task import Task
from tidyverbs.selection.kernels.downdating import FoldData, Subset, Workspace
from tidyverbs.selection.kernels.lanes import WIDTH
from tidyverbs.selection.kernels.losses import LOSSES, KernelSettings

MAX_CLASSES = 64
MAX_COPIED = 1 << 27
"""Values that overlapping or uneven folds may take, if that is over 4x the data."""

SLICE = 5e7
"""Operations on lanes that take some 50 ms."""


@dataclass(frozen=True)
class KernelScorer:
    """A kernel's model and data."""

    model: KernelModel
    settings: KernelSettings
    data: FoldData
    places: Ints
    """Where each held-out row's prediction lands."""
    offset: float
    """What was subtracted from the target."""

    def operations(self, size: Any) -> Any:
        """Estimate the work, in operations on lanes, of scoring so many features."""
        data, pairs = self.data, size * (size + 1) / 2
        blocks, depth = len(data.starts) - 2, int(data.starts[-1])
        stored = len(data.held_products) > 0
        gram = pairs * (2 + data.classes + (1 if stored else depth / blocks))
        once, fit = self.model.operations(data, size, gram)
        narrow = size <= self.model.max_gram(int(data.squares[-data.classes :].sum()))
        once += narrow * pairs * (1 if len(data.products) else data.rows.shape[1])
        by_rows = depth * size * data.classes
        predictions = blocks * pairs if stored and data.classes == 1 else by_rows
        return once + blocks * (fit + 30 * size + 50) + predictions

    def room(self, high: int) -> int:
        """Count the sizes from 0 to `high` that can be scored in one slice."""
        costs = self.operations(np.arange(min(high, self.model.max_features) + 1.0))
        return int(np.searchsorted(np.maximum.accumulate(costs), SLICE))

    def work(self, room: int) -> Workspace:
        """Make scratch space for up to `room` features."""
        return self.model.workspace(self.data, room)

    def score(
        self, subset: Subset, work: Workspace | None
    ) -> tuple[float, NDArray[Any]]:
        """Give the summed loss, or NaN if in doubt, and the predictions if wanted."""
        data, size, blocks = self.data, len(subset), len(self.data.starts) - 2
        if size > self.model.max_features:
            return np.nan, np.empty(0)
        loss = LOSSES[type(self.settings)]
        if work is not None and size + 2 <= len(work.columns):
            summed = loss(self.settings, data, work, subset, (0, blocks), np.inf)
            predicted = work.predicted
        else:
            predicted = np.empty((len(data.present), WIDTH))

            def part(first: int, last: int) -> float:
                own = self.work(size)._replace(predicted=predicted)
                return loss(self.settings, data, own, subset, (first, last), np.inf)

            block = max(1, int(blocks * SLICE / self.operations(float(size))))
            summed = sum(in_blocks(part, blocks, block))
        wanted = self.places[: len(self.places) * data.predicts]
        return summed, predicted.reshape(-1)[wanted] + self.offset


def kernel_scorer(task: Task, folds: Folds, *, once: bool) -> KernelScorer | None:
    """Set up the model's kernel, if it has one that covers its settings and folds.

    A task that is scored just `once` gets no table that it would not use in full.
    """
    model, (rows, features) = kernel_model(task.evaluation.model), task.x.shape
    if model is None or folds.trains is not None:
        return None
    classes = np.zeros(rows, np.int32) if task.classes is None else task.classes
    starts, places = place_rows(folds)
    copied = WIDTH * int(starts[-1]) * features
    if classes.max() >= MAX_CLASSES or copied > max(MAX_COPIED, 4 * task.x.size):
        return None
    counts = training_counts(classes, folds, starts, places)
    target, offset = classes.astype(np.float64), 0.0
    if task.classes is None:
        offset = float(middle(task.y[:, None])[0])
        target = task.y - offset
    settings = model.settings(counts)
    if settings is None or target.std() <= 1e-9:  # to scikit-learn, that is constant
        return None
    with np.errstate(over="ignore", invalid="ignore"):
        data = lay_out(
            task.x,
            target,
            classes,
            folds,
            starts,
            places,
            tables=not once or features <= model.max_gram(rows),
            fewest=int(counts.min()),
            predicts=task.evaluation.scoring is not None,
        )
    # Outside this range, the products of PLS's products overflow or vanish.
    if (
        not (data.squares < 1e60).all()
        or (data.squares[data.squares > 0] < 1e-60).any()
    ):
        return None
    return KernelScorer(model, settings, data, places, offset)
