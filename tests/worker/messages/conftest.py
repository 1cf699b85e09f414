import os
from pathlib import Path

import pytest

from ops.local.apicurio import Apicurio
from tests.conftest import launch_once
from tests.support.cards import card
from tests.support.estate import Estate
from tests.support.schema_registry import RealRegistry, running_registry


@pytest.fixture
def registry():
    """Apicurio, which starts once for all of pytest's processes."""
    home = Path(os.environ["TEST_SERVICES"]).resolve() / "apicurio"
    return RealRegistry(launch_once(Apicurio, home))


@pytest.fixture
def stand_in():
    with running_registry() as server:
        yield server


@pytest.fixture
def lender(tmp_path, postgres_database, bootstrap_servers, prefix):
    """Real Kafka and PostgreSQL, with the small card live as `loan`."""
    estate = Estate(tmp_path, postgres_database, bootstrap_servers, prefix, partitions=1)
    estate.release("loan", card())
    return estate
