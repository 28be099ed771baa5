"""The state that each stage of training takes over from the last."""

from dataclasses import dataclass, field
from typing import NamedTuple

from tidyverbs.networks.engine.network import Network
from tidyverbs.networks.engine.scaling import Scaling


class Epoch(NamedTuple):
    """One row of `loss_by_epoch`, without its number."""

    optimizer: str
    loss: float
    validation_loss: float | None = None
    learning_rate: float | None = None


@dataclass
class Fit:
    """A network for scaled features, and how it came about."""

    network: Network
    scaling: Scaling
    history: list[Epoch] = field(default_factory=list)
    has_converged: bool = False
    penalty: str | None = None
    """What was put on separated classes, unasked."""
