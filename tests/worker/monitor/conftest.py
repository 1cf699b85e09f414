import pytest

from tests.support.estate import Estate


@pytest.fixture(params=["sqlite", "postgresql"])
def estate(request, tmp_path):
    on_postgresql = request.param == "postgresql"
    return Estate(tmp_path, request.getfixturevalue("postgres_database") if on_postgresql else None)
