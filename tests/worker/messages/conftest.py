import pytest

from tests.support.cards import card
from tests.support.estate import Estate
from tests.support.schema_registry import running_registry


@pytest.fixture
def registry():
    with running_registry() as server:
        yield server


@pytest.fixture
def lender(tmp_path, postgres_database, bootstrap_servers, prefix):
    """Real Kafka and PostgreSQL, with the small card live as `loan`."""
    estate = Estate(tmp_path, postgres_database, bootstrap_servers, prefix, partitions=1)
    estate.release("loan", card())
    return estate
