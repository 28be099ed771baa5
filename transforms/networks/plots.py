"""Draw the loss by epoch."""

import plotly.graph_objects as go
import polars as pl

from tidyverbs.core.checks import FrameChecks, Inputs
from tidyverbs.core.frames import AnyFrame, collected, read
from tidyverbs.core.plots import color, figure, plain
from tidyverbs.networks.engine.history import recorded_losses

MAX_RUNS = 1_000


def plot_loss(losses: AnyFrame, *, by: Inputs | None = None) -> go.Figure:
    """Draw the loss by epoch, and any validation loss as a dotted line.

    Parameters
    ----------
    losses
        Trained weights, or one or more results of `loss_by_epoch` in one frame.
    by
        The columns that tell several runs apart. Each run gets a line.

    Examples
    --------
    >>> wines = tv.load_wines()
    >>> losses = pl.concat(
    ...     wines.pipe(tv.train_network, cs.numeric(), label="vintage", optimizer=name)
    ...     .pipe(tv.loss_by_epoch)
    ...     for name in ["adagrad", "sgd"]
    ... )
    >>> [line.name for line in losses.pipe(tv.plot_loss, by="optimizer").data]
    ['adagrad', 'sgd']
    """
    check = FrameChecks("plot_loss", losses, "losses")
    if "history" in check.schema:
        losses = recorded_losses(check, collected(losses))
        check = FrameChecks(check.verb, losses, "losses")
    check.made_by("loss_by_epoch", ["epoch", "loss"])
    drawn = [name for name in ("loss", "validation_loss") if name in check.schema]
    check.numeric("losses", ["epoch", *drawn])
    keys = check.keys("by", by)

    data = read(losses, ["epoch", *drawn, *keys])
    run = {f"_{i}": data[key] for i, key in enumerate(keys)}
    values = {name: data[name].cast(pl.Float64) for name in ["epoch", *drawn]}
    table = pl.DataFrame(run | values)
    if table.select(*run, "epoch").is_duplicated().any():
        raise check.error("an epoch is repeated. Pass `by=` to tell the runs apart.")
    if run and (count := table.n_unique(list(run))) > MAX_RUNS:
        raise check.error(f"`by` may give at most {MAX_RUNS:,} runs, not {count:,}.")
    runs = table.partition_by(list(run), as_dict=True) if run else {("loss",): table}

    plot = figure(x="epoch", y="loss")
    for index, (key, rows) in enumerate(runs.items()):
        name, rows = plain(", ".join(map(str, key))), rows.sort("epoch")
        for column, suffix, dash in zip(
            drawn, ("", " (validation)"), ("solid", "dot"), strict=False
        ):
            if rows[column].is_not_null().any():
                plot.add_scatter(
                    x=rows["epoch"].to_numpy(),
                    y=rows[column].to_numpy(),
                    name=name + suffix,
                    mode="lines" if len(rows) > 1 else "markers",
                    line={"color": color(index), "dash": dash},
                )
    return plot
