from .plots import plot_loss as plot_loss
from .prediction import feed_forward as feed_forward
from .training import fit_logistic as fit_logistic
from .training import loss_by_epoch as loss_by_epoch
from .training import train_network as train_network
from .weights import network_weights as network_weights
