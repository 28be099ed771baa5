import pytest

from tidyverbs.regression.engine import blocks


@pytest.fixture(params=["one block", "many blocks"])
def any_blocks(request, monkeypatch):
    """Run once as it is, and once with blocks so small that factors must merge."""
    if request.param == "many blocks":
        monkeypatch.setattr(blocks, "_BLOCK_VALUES", 400)
        monkeypatch.setattr(blocks, "_SLAB_VALUES", 1)
