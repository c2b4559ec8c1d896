import pytest

from support.postgres import running_cluster
from support.stepped_site import SteppedSite
from topowatch_collector.store.database import default_url


@pytest.fixture(scope="session")
def postgres():
    with running_cluster() as cluster:
        yield cluster


@pytest.fixture(params=["sqlite", pytest.param("postgresql", marks=pytest.mark.slow)])
def database_url(request, tmp_path):
    """A fresh, empty database of each kind."""
    if request.param == "sqlite":
        return default_url(tmp_path)
    return request.getfixturevalue("postgres").new_database()


@pytest.fixture
def fleet(tmp_path, database_url):
    stepped = SteppedSite(tmp_path, database_url)
    yield stepped
    stepped.close()
