"""A streaming query over folders. As a program, it stalls midway, to be killed."""

import os
import sys
import time
from pathlib import Path

import tidyverbs.spark as tvs
from tests.spark.tables import CONFIG, panel

OPTIONS = {"columns": "y", "window": 5, "by": "key", "order_by": "time"}
OPTIONS["min_samples"] = 2


def arrive(folder, number, rows):
    """Put a file in the query's inbox."""
    (folder / "in").mkdir(exist_ok=True)
    rows.write_parquet(file := folder / "in" / f"{number}.parquet")
    os.utime(file, (10**9 + number,) * 2)  # files are taken in the order of their times


def inbox(spark, folder):
    schema = spark.createDataFrame(panel(1).to_arrow()).schema
    reader = spark.readStream.schema(schema).option("maxFilesPerTrigger", 1)
    return reader.parquet(str(folder / "in"))


def drain(stream, folder, trigger="availableNow"):
    """Run a query from its checkpoint until no file is left."""
    writer = stream.writeStream.option("checkpointLocation", str(folder / "checkpoint"))
    writer.trigger(**{trigger: True}).start(str(folder / "out")).awaitTermination()


def main(folder, last_id):
    def stall(batches):
        for batch in batches:
            yield batch
            if last_id in batch["id"].to_pylist():
                (folder / "stalled").touch()
                time.sleep(600)

    spark = tvs.local_session("local[1]", config=CONFIG)
    means = inbox(spark, folder).transform(tvs.moving_average, **OPTIONS)
    drain(means.mapInArrow(stall, means.schema), folder)


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]))
