import numpy as np
import polars as pl

import tidyverbs as tv
from tests.contract.case import Case

NOT_VERBS = ["network_weights"]


def examples():
    return pl.DataFrame(
        {
            "a": [1, 9, 4, 7, 2, 8, 5, 3],
            "b": [30, 10, 70, 20, 60, 90, 40, 50],
            "kind": ["x", "y", "x", "y", "y", "x", "y", "x"],
        }
    )


def unnamed():
    return tv.network_weights((2, 3, 2), np.linspace(-0.1, 0.1, 17))


def trained():
    return examples().pipe(tv.fit_logistic, ["a", "b"], label="kind", epochs=4)


def losses():
    runs = {"run": ["p", "p", "q", "q"], "epoch": [1, 2, 1, 2], "loss": [9, 5, 8, 7]}
    return pl.DataFrame(runs)


ROWWISE = {"streams": True, "numbers": ("a", "b"), "depends_on": ("units",)}
TRAINS = {"does": "summarises", "collects": True, "numbers": ("a", "b")}
PLOTS = {"does": "plots", "collects": True}
HIDDEN = {"follows_float32": True}
SMALL = {"label": "kind", "epochs": 5, "batch_size": 4, "hidden": 3}

CASES = [
    Case("feed_forward", examples, (unnamed, ["a", "b"]), **ROWWISE, **HIDDEN),
    Case("feed_forward", examples, (trained,), **ROWWISE, variant="by-name"),
    Case(
        "train_network",
        examples,
        (["a", "b"],),
        SMALL,
        **TRAINS,
        **HIDDEN,
        depends_on=("order",),
    ),
    Case("fit_logistic", examples, (["a", "b"],), {"label": "kind"}, **TRAINS),
    Case("loss_by_epoch", trained, does="summarises"),
    Case("plot_loss", trained, **PLOTS),
    Case("plot_loss", losses, (), {"by": "run"}, **PLOTS, variant="runs"),
]
