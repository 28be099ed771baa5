"""The annealing chain, and the models that it can cross-validate by itself."""
