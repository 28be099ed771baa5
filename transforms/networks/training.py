"""Train a network, or a logistic regression, on a frame."""

from collections.abc import Sequence

from tidyverbs.core.checks import Columns, FrameChecks
from tidyverbs.core.frames import Frame, match_laziness, read
from tidyverbs.networks.engine.dataset import Dataset, to_chunk
from tidyverbs.networks.engine.fitting import trained_weights
from tidyverbs.networks.engine.history import recorded_losses
from tidyverbs.networks.engine.spec import TrainingSpec, training_spec


def train_network(
    frame: Frame,
    features: Columns,
    *,
    label: Columns,
    hidden: int | Sequence[int] = 100,
    optimizer: str = "auto",
    l2: float = 1e-4,
    learning_rate: float | None = None,
    batch_size: int | None = 64,
    epochs: int | None = 200,
    tolerance: float = 1e-4,
    patience: int = 10,
    validation: float = 0.0,
    scale: bool = True,
    seed: int = 0,
) -> Frame:
    """Train a classifier with tanh hidden layers by back-propagation.

    The result has a row for each weight, and is all that `feed_forward` needs.
    `loss_by_epoch` and `plot_loss` show how training went. Divergence is an error.
    If every feature is Float32, hidden layers work in Float32.

    Parameters
    ----------
    features
        Numeric columns, with no missing value.
    label
        The classes, of any type.
    hidden
        The number of units in the hidden layer, or in each of several.
    optimizer
        "adagrad" gives each weight a step of its own, which shrinks with the gradients
        it has seen. "sgd" gives all the same. "lbfgs" needs `batch_size=None`. "auto"
        is L-BFGS where one batch holds all the rows and the rate is not fixed, and
        otherwise AdaGrad.
    l2
        The loss is the mean cross-entropy plus `l2 / 2` times the sum of the squared
        weights. Biases are not penalised.
    learning_rate
        A fixed rate. By default the rate finds its own level: it grows after an epoch
        that lowers the loss and shrinks after any other.
    batch_size
        Rows in each step. None takes all of them.
    epochs
        The most passes over the rows. None goes on until the loss settles.
    tolerance, patience
        Stop once the loss has moved by less than `tolerance` for `patience` epochs.
    validation
        Hold out this share of the rows, stop once their loss has not fallen for
        `patience` epochs, and keep the weights at which it was lowest.
    scale
        Train, and penalise, on standardised features. The scaling is folded into the
        result, which always takes raw features.
    seed
        Decides the first weights, the held-out rows and the order of the rows.

    Examples
    --------
    >>> xor = pl.DataFrame({"a": [0, 0, 1, 1], "b": [0, 1, 0, 1], "y": [0, 1, 1, 0]})
    >>> weights = xor.pipe(tv.train_network, ["a", "b"], label="y", hidden=8)
    >>> xor.pipe(tv.feed_forward, weights)["predicted_class"].to_list()
    [0, 1, 1, 0]
    """
    check = FrameChecks("train_network", frame)
    steps = optimizer, l2, learning_rate, batch_size
    stopping = epochs, tolerance, patience, validation
    spec = training_spec(check, features, label, hidden, *steps, *stopping, scale, seed)
    return _trained(check.guarded(frame), spec)


def fit_logistic(
    frame: Frame,
    features: Columns,
    *,
    label: Columns,
    optimizer: str = "auto",
    l2: float = 0.0,
    learning_rate: float | None = None,
    batch_size: int | None = None,
    epochs: int | None = None,
    tolerance: float = 1e-7,
    patience: int = 3,
    validation: float = 0.0,
    scale: bool = True,
    seed: int = 0,
) -> Frame:
    """Fit a logistic regression: `train_network` with no hidden layer.

    The result is a table of coefficients, with an `estimate` for each `term` and
    `class` in the features' own units, and serves `feed_forward` as weights. With two
    classes, the estimates are log-odds of the second against the first, `baseline`.

    Where some rows can be predicted perfectly, the classes are separated and no finite
    estimates are best. Unless `l2`, `epochs` or `learning_rate` is set, a warning then
    names the terms, and the estimates are Firth's for two classes. More classes get
    `l2=1 / rows`, to two digits, on standardised features.

    Parameters
    ----------
    features
        Numeric columns, with no missing value.
    label
        The classes, of any type.
    optimizer
        "newton", "lbfgs", "adagrad" or "sgd". "auto" is Newton's method for up to 100
        coefficients, L-BFGS for more or with `validation`, and AdaGrad with small
        batches or a `learning_rate`. `loss_by_epoch` names the one that ran.
    l2
        The ridge penalty: `1 / (C * rows)` for scikit-learn's `C`.
    batch_size
        Rows in each step. By default all.
    epochs
        The most passes over the rows. None goes on to the optimum, with Newton's method
        taking over where another optimizer settles. With `learning_rate` or
        `validation`, it stops as `train_network` does.
    scale
        Penalise standardised coefficients, not raw ones. Either way, steps are taken
        along standardised, decorrelated features, so that units do not slow them.
        Only False with a fixed `learning_rate` steps along the raw features.
    learning_rate, tolerance, patience, validation, seed
        As in `train_network`. Newton's method needs no `patience`: it stops when a step
        is short and promises less than `tolerance`.

    Examples
    --------
    The odds of passing are 1 to 3 without study and 3 to 1 with it: log(9) = 2.2.

    >>> exams = pl.DataFrame(
    ...     {"study": [0, 0, 0, 0, 1, 1, 1, 1], "passed": [0, 0, 0, 1, 0, 1, 1, 1]}
    ... )
    >>> fit = exams.pipe(tv.fit_logistic, "study", label="passed")
    >>> fit.select("term", pl.col("estimate").round(1))
    shape: (2, 2)
    ┌─────────────┬──────────┐
    │ term        ┆ estimate │
    │ ---         ┆ ---      │
    │ str         ┆ f64      │
    ╞═════════════╪══════════╡
    │ study       ┆ 2.2      │
    │ (Intercept) ┆ -1.1     │
    └─────────────┴──────────┘
    """
    check = FrameChecks("fit_logistic", frame)
    steps = optimizer, l2, learning_rate, batch_size
    stopping = epochs, tolerance, patience, validation
    spec = training_spec(check, features, label, (), *steps, *stopping, scale, seed)
    return _trained(check.guarded(frame), spec)


def _trained(frame: Frame, spec: TrainingSpec) -> Frame:
    rows = to_chunk(spec, read(frame, [*spec.features, spec.label]))
    return match_laziness(frame, trained_weights(spec, Dataset(rows)))


def loss_by_epoch(weights: Frame) -> Frame:
    """Give each `epoch, loss, validation_loss, learning_rate, optimizer` of training.

    `loss` is the mean cross-entropy of the batches as the epoch met them, plus the L2
    penalty. `validation_loss` is that of the held-out rows after the epoch, without
    the penalty, or null if none were held out. Newton's method and L-BFGS have no
    `learning_rate`.

    Parameters
    ----------
    weights
        The result of `train_network` or `fit_logistic`.

    Examples
    --------
    >>> wines = tv.load_wines()
    >>> weights = wines.pipe(tv.fit_logistic, cs.numeric(), label="vintage", epochs=3)
    >>> losses = weights.pipe(tv.loss_by_epoch)
    >>> losses["optimizer"].to_list()
    ['newton', 'newton', 'newton']
    >>> losses["loss"].is_sorted(descending=True)
    True
    """
    return recorded_losses(FrameChecks("loss_by_epoch", weights, "weights"), weights)
