"""Fit a logistic regression to a Spark table, from sums over its partitions."""

from functools import partial

from pyspark.sql import DataFrame

from tidyverbs.core.checks import Columns
from tidyverbs.networks.engine.dataset import to_chunk
from tidyverbs.networks.engine.fitting import trained_weights
from tidyverbs.networks.engine.spec import training_spec
from tidyverbs.networks.engine.warm_start import surveyed
from tidyverbs.spark.engine.arguments import refuses_spark_columns
from tidyverbs.spark.engine.source import Source


@refuses_spark_columns
def fit_logistic(
    frame: DataFrame,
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
) -> DataFrame:
    """Do what `tidyverbs.fit_logistic` does, to a Spark table.

    The table is read once, at the call, and kept on the executors until the fit ends.
    Each epoch is one Spark job and one step on all the rows. A long table takes one or
    two, as Newton's method starts from the mean of its parts' own fits. `batch_size`
    and `validation`, which draw rows by their order, are refused; `seed` has no effect.

    The coefficients are a small Spark frame, which `feed_forward` takes as it is and
    `pl.DataFrame(fit.toArrow())` converts for the Polars verbs.

    Examples
    --------
    >>> exams = zip([0, 0, 0, 0, 1, 1, 1, 1], [0, 0, 0, 1, 0, 1, 1, 1])
    >>> exams = spark.createDataFrame(exams, "study int, passed int")
    >>> fit = exams.transform(tvs.fit_logistic, "study", label="passed")
    >>> round(fit.first().estimate, 1)
    2.2
    """
    source = Source("fit_logistic", frame)
    check = source.check
    steps = optimizer, l2, learning_rate, batch_size
    stopping = epochs, tolerance, patience, validation
    spec = training_spec(check, features, label, (), *steps, *stopping, scale, seed)
    if spec.batch_size:
        raise check.error("`batch_size` must be None on Spark, where a step is a job.")
    if spec.validation:
        raise check.error(
            "`validation` draws rows by their order, and Spark's have none. "
            "Hold some out with `randomSplit`, and score them with `feed_forward`."
        )
    inputs = [*spec.features, spec.label]
    with source.blocks(inputs, partial(to_chunk, spec)) as blocks:
        weights = trained_weights(spec, surveyed(spec, blocks.reduce))
    return source.like(weights)
