from tidyverbs.core.kernels.permute import gather, scatter  # noqa  SHIM
