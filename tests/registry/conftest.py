import os

import pytest

from tests.support.cards import card
from tests.support.office import Office


@pytest.fixture(autouse=True)
def _no_outside_settings(monkeypatch):
    for name in [name for name in os.environ if name.startswith("SCORESTREAM_")]:
        monkeypatch.delenv(name)


def _opened(folder, database=None):
    office = Office(folder, database)
    office.release("loan", card())
    return office


@pytest.fixture
def embedded(tmp_path):
    """An office on SQLite, where the model `loan` is live."""
    return _opened(tmp_path)


@pytest.fixture
def served(tmp_path, postgres_database):
    """An office on PostgreSQL, where the model `loan` is live."""
    return _opened(tmp_path, postgres_database)


@pytest.fixture(params=["embedded", "served"])
def office(request):
    return request.getfixturevalue(request.param)
