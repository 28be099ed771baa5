import pytest

from tidyverbs.core import ordering
from tidyverbs.timeseries.engine import chunks


@pytest.fixture(params=["whole", "in chunks"], scope="class")
def _any_block(request):
    """Run a test twice: the second time, small frames are cut up as large ones are."""
    with pytest.MonkeyPatch.context() as patch:
        if request.param == "in chunks":
            patch.setattr(chunks, "BLOCK", 3)
            patch.setattr(ordering, "BLOCK", 3)
        yield
