"""The steps between Spark frames and the Polars verbs, on the DataFrame API alone."""
