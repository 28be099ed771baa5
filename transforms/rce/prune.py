"""Prune prototypes by greedy set cover."""

import numpy as np
import polars as pl

from tidyverbs.core.frames import Data, Frame, keep_rows
from tidyverbs.rce.engine import search
from tidyverbs.rce.engine.prototypes import (
    check_prototypes,
    columns_to_read,
    unpack,
)


def prune_prototypes(prototypes: Frame) -> Frame:
    """Keep a small subset of the prototypes that covers every row that was covered.

    A row is covered if it lies in a footprint of its own class. Footprints that cover
    the most rows not yet covered are taken first. Every class keeps a prototype. New
    rows may be classified differently, as there are fewer footprints to vote.

    Parameters
    ----------
    prototypes
        The result of `with_lambda_radii`, or of `tune_prototypes` with no `max_error`.

    Examples
    --------
    >>> train = pl.DataFrame({"x": [0, 1, 4, 5], "state": ["ok", "ok", "bad", "bad"]})
    >>> prototypes = train.pipe(tv.with_lambda_radii, "x", label="state")
    >>> prototypes.pipe(tv.prune_prototypes)["x"].to_list()
    [0, 5]
    """
    check = check_prototypes("prune_prototypes", prototypes)

    def compute(data: Data) -> pl.Series:
        if data["lambda"].is_empty():
            return pl.Series(dtype=pl.Boolean)
        found = unpack(check, data)
        if found.settings.min_margin is not None:
            raise check.error(
                "these prototypes were tuned to a `max_error`, which fewer of them "
                "would not keep. Tune them without it."
            )
        centres, codes = found.settings.scaled(found.centres), found.codes
        tree = search.index_spheres(centres, found.radii, codes)
        kept = np.zeros(len(codes), bool)
        kept[search.greedy_cover(tree, check.verb)] = True
        present, firsts = np.unique(codes, return_index=True)
        kept[firsts[~np.isin(present, codes[kept])]] = True
        return pl.Series(kept)

    return keep_rows(prototypes, columns_to_read(check), compute)
