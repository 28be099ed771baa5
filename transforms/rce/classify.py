"""Classify rows by the footprints that they lie in."""

from tidyverbs.core.checks import FrameChecks
from tidyverbs.core.frames import AnyFrame, Frame
from tidyverbs.rce.engine.index import PrototypeIndex


def rce_classify(
    frame: Frame, prototypes: AnyFrame, *, rule: str | None = None, prefix: str = ""
) -> Frame:
    """Count the footprints of each class that a row lies in, and name its class.

    Adds `hits_<class>` for each class, `rce_class` and `rce_status`. A hit is
    `distance < lambda`, strictly. `rce_class` has the label's type, and is null unless
    the status is "identified". The other statuses are "ambiguous" (a tie, or too
    small a margin for tuned prototypes), "unknown" (no hit) and "missing" (a feature is
    null or not finite, and the hits are null).

    A lazy frame streams. The prototypes are read at the call.

    Parameters
    ----------
    frame
        Has the prototypes' features, which are matched by name.
    prototypes
        The result of `with_lambda_radii` or `tune_prototypes`.
    rule
        "vote" takes the class with the most hits; "exclusive", the only class hit.
        "soft" weighs a hit by `(1 - distance / lambda) ** 2`, and adds `rce_margin`,
        a confidence from 0 to 1. By default, the prototypes' own rule, or "vote".
    prefix
        Goes before the new columns' names.

    Examples
    --------
    >>> train = pl.DataFrame({"x": [0, 1, 4, 5], "state": ["ok", "ok", "bad", "bad"]})
    >>> prototypes = train.pipe(tv.with_lambda_radii, "x", label="state")
    >>> pl.DataFrame({"x": [0.5, 2.5, 50]}).pipe(tv.rce_classify, prototypes)
    shape: (3, 5)
    ┌──────┬──────────┬─────────┬───────────┬────────────┐
    │ x    ┆ hits_bad ┆ hits_ok ┆ rce_class ┆ rce_status │
    │ ---  ┆ ---      ┆ ---     ┆ ---       ┆ ---        │
    │ f64  ┆ i32      ┆ i32     ┆ str       ┆ enum       │
    ╞══════╪══════════╪═════════╪═══════════╪════════════╡
    │ 0.5  ┆ 0        ┆ 2       ┆ ok        ┆ identified │
    │ 2.5  ┆ 2        ┆ 2       ┆ null      ┆ ambiguous  │
    │ 50.0 ┆ 0        ┆ 0       ┆ null      ┆ unknown    │
    └──────┴──────────┴─────────┴───────────┴────────────┘
    """
    FrameChecks("rce_classify", frame)  # before the work of building an index
    return PrototypeIndex(prototypes).classify(frame, rule=rule, prefix=prefix)
