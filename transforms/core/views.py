from tidyverbs.core.kernels.pointers import ColumnPointers as Views, floats_at, prefetch  # noqa  SHIM
