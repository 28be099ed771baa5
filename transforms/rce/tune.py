"""Tune RCE prototypes by leave-one-out."""

from tidyverbs.core.checks import Columns, FrameChecks
from tidyverbs.core.frames import Frame, collected, match_laziness
from tidyverbs.rce.engine.spec import PrototypeSpec
from tidyverbs.rce.engine.tuning import TuningSpec


def tune_prototypes(
    train: Frame,
    features: Columns,
    *,
    label: Columns,
    max_error: float | None = None,
    prefix: str = "",
) -> Frame:
    """Make each row a prototype, with the settings that classify left-out rows best.

    Adds `lambda` and `prototype`, as `with_lambda_radii` does. The features are
    standardised, and weighted by what they tell of the class if that helps; `enemies`
    is chosen from 1 to 128; and the rule is "soft". The prototypes carry all this, so
    `rce_classify` needs no option. A lazy frame is read at the call.

    Parameters
    ----------
    features
        Numbers in any units, none of them missing or infinite.
    label
        The class: text, numbers, dates or any other plain type, never missing.
    max_error
        The share of accepted rows that may be wrong, such as 0.05. As few rows are
        rejected as keep to it. If none can be accepted, a warning says so.
    prefix
        Goes before the new columns' names. Later verbs read the plain names.

    Examples
    --------
    >>> train = pl.DataFrame({"x": [0, 1, 4, 5], "state": ["ok", "ok", "bad", "bad"]})
    >>> prototypes = train.pipe(tv.tune_prototypes, "x", label="state")
    >>> rows = pl.DataFrame({"x": [0.5, 2.8, 50]}).pipe(tv.rce_classify, prototypes)
    >>> rows["rce_class"].to_list()
    ['ok', 'bad', None]
    """
    check = FrameChecks("tune_prototypes", train, "train")
    columns = PrototypeSpec(check, features, label, prefix, scaled=True)
    tuning = TuningSpec(check, max_error)
    prototypes = columns.add_to(
        train, lambda examples: tuning.tune(examples).footprints
    )
    return match_laziness(train, collected(prototypes))
