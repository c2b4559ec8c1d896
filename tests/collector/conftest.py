import pytest

from support.stepped_site import SteppedSite


@pytest.fixture
def fleet(tmp_path, database_url):
    stepped = SteppedSite(tmp_path, database_url)
    yield stepped
    stepped.close()
