"""Run analyses over windows: a chunk of each at a time, on all threads."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np
import polars as pl

from tidyverbs.core.frames import Data
from tidyverbs.core.kernels.arrays import Flags, Floats
from tidyverbs.core.ordering import Order
from tidyverbs.core.threads import in_parallel
from tidyverbs.timeseries.engine.chunks import (
    Chunk,
    Reader,
    Values,
    Writer,
    cut,
    finished,
)
from tidyverbs.timeseries.engine.slider import Slider
from tidyverbs.timeseries.engine.windows import RowWindow, TimeWindow


class Analysis(Protocol):
    """What is worked out from some columns in each window."""

    @property
    def inputs(self) -> list[str]:
        """The columns that it reads."""

    @property
    def width(self) -> int:
        """The number of its results."""

    @property
    def arrays(self) -> int:
        """About how many working arrays it keeps at a time."""

    def valid(self, columns: Sequence[Values]) -> Flags | None:
        """Flag the rows that count, unless all do."""

    def run(
        self, slider: Slider, columns: Sequence[Values], outs: Sequence[Floats]
    ) -> list[Flags]:
        """Write each result, and flag where each is null."""


def slide(
    analyses: Sequence[Analysis],
    windows: Sequence[RowWindow | TimeWindow],
    data: Data,
    order: Order,
    title: str,
) -> list[pl.Series]:
    """Make each analysis' results over each window. Windows vary fastest."""
    names = dict.fromkeys(name for analysis in analyses for name in analysis.inputs)
    readers = {name: Reader(data[name], order) for name in names}
    count = int(order.starts[-1])
    writers = [
        [[Writer(count) for _ in windows] for _ in range(analysis.width)]
        for analysis in analyses
    ]

    def work(task: tuple[Chunk, int]) -> None:
        chunk, number = task
        analysis = analyses[number]
        columns = [readers[name].read(chunk) for name in analysis.inputs]
        valid = analysis.valid(columns)
        for window, *outputs in zip(windows, *writers[number], strict=True):
            outs = [writer.buffer(chunk) for writer in outputs]
            with np.errstate(all="ignore"):
                flags = analysis.run(Slider(window, chunk, valid), columns, outs)
            distinct = {id(missing): missing for missing in flags}
            nulls = {key: chunk.nulls(missing) for key, missing in distinct.items()}
            for writer, out, missing in zip(outputs, outs, flags, strict=True):
                writer.write(chunk, out, nulls[id(missing)])

    chunks = cut(order, windows, analyses[0].arrays)
    tasks = [(chunk, number) for chunk in chunks for number in range(len(analyses))]
    in_parallel(work, tasks, title=title)
    return finished([writer for stats in writers for row in stats for writer in row])
