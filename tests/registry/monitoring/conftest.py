import pytest

from tests.support.estate import Estate


@pytest.fixture
def estate(tmp_path, database):
    return Estate(tmp_path, database)
