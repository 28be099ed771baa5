from tidyverbs.core.kernels.union_find import find as root_of  # noqa  SHIM
