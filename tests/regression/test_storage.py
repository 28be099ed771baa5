"""Kernels read columns by address, so every way of storing one must read the same."""

import polars as pl
import pytest

import tidyverbs as tv
from tests.regression import obvious
from tests.regression.obvious import assert_close, random_frame
from tidyverbs.regression.engine import blocks

STORAGE = {
    "slice": lambda f: pl.concat([f[:13], f, f[:5]], rechunk=True)[13:-5],
    "chunks": lambda f: pl.concat([f[:1], f[:0], f[1:333], f[333:]], rechunk=False),
    "uneven chunks": lambda f: pl.DataFrame(
        pl.concat([column[: 70 * i], column[70 * i :]]) for i, column in enumerate(f)
    ),
    "literal": lambda f: f.with_columns(b=1.5),
    "narrow": lambda f: f.with_columns(pl.col("a").cast(pl.Int16, strict=False)),
}


@pytest.mark.parametrize("store", STORAGE.values(), ids=STORAGE)
@pytest.mark.parametrize("holes", [0, 0.05])
@pytest.mark.parametrize("by", [None, "g"])
def test_blocks_that_cut_across_chunks_read_the_right_rows(
    monkeypatch, store, holes, by
):
    for size, values in {"_BLOCK": 200, "_SLAB": 1_000}.items():
        monkeypatch.setattr(blocks, f"{size}_VALUES", values)
    frame = store(random_frame(700, holes=holes, g=2))
    result = frame.pipe(tv.residualize, "y", on=["a", "b"], by=by)
    for part in result.partition_by(by) if by else [result]:
        assert_close(part["y_resid"], obvious.fit(part, "y", ["a", "b"])[0])
