import pytest

from tests.support.sample_history import make_sample_decisions, populate_store


@pytest.fixture(scope="session")
def sample_store_env(tmp_path_factory):
    """The environment of a read-only store with the sample decisions."""
    return populate_store(f"sqlite:///{tmp_path_factory.mktemp('store')}/store.db", make_sample_decisions())
