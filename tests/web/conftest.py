import pytest

from tests.support.cards import card
from tests.support.estate import Estate
from tests.support.servers import api


@pytest.fixture(scope="module")
def lender(postgres, tmp_path_factory):
    """With a running `serve`. The console's tests have a lender of their own."""
    database = postgres.create_database()
    estate = Estate(tmp_path_factory.mktemp("api"), database)
    estate.release("loan", card())
    with api(estate) as estate.server:
        yield estate
    postgres.drop_database(database)
