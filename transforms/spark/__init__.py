"""The verbs on Apache Spark: `frame.transform(tvs.verb, ...)`.

They are adapters, which hand Arrow batches to the code that the Polars verbs run.
"""

import lazy_loader

from tidyverbs.spark.engine.requirements import require_pyspark

require_pyspark()
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
