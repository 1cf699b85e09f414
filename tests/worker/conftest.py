import pytest

from tests.support.cards import card
from tests.support.estate import Estate


@pytest.fixture
def estate(tmp_path, postgres_database, bootstrap_servers, prefix):
    """Real Kafka and PostgreSQL, with nothing deployed."""
    return Estate(tmp_path, postgres_database, bootstrap_servers, prefix)


@pytest.fixture
def lender(estate):
    """The same, with the small card live as `loan`."""
    estate.release("loan", card())
    return estate
