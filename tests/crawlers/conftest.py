import pytest

from gunset.crawlers.gather import gather
from gunset.crawlers.settings import SOURCE_KINDS
from tests.crawlers.sites import serve


@pytest.fixture
def site():
    with serve() as site:
        yield site


@pytest.fixture
def other_site():
    """A second private host."""
    with serve("127.0.0.2") as site:
        yield site


@pytest.fixture
def run(tmp_path):
    """Gather a source, written as in datasets.yaml, with delays off."""

    def run(out="out", contact=None, recrawl=False, **source):
        settings = SOURCE_KINDS[next(iter(source))](**{"delay_seconds": 0} | source)
        return gather(settings, tmp_path / out, base=tmp_path, contact=contact, recrawl=recrawl).dataset

    return run
