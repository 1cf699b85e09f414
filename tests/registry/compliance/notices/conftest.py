import tomllib

import pytest

from scorestream.scoring import build
from scorestream.scoring.config import to_config
from tests.support.cards import pmml, toml

ADDRESSES = """applicant_id,application_id,name,address
,A1,Łucja Nguyễn-Ørsted,"1200 Oak Street, Apt 4B, Springfield, IL 62704"
,A2,Sam Reed,"9 Elm Road
Boston, MA 02134"
P-1,,Ana Ruiz,"3 Pine Lane, Austin, TX 78701"
P-2,,Luis Ruiz,"77 Lake Drive, Austin, TX 78702"
"""


@pytest.fixture(autouse=True)
def addresses(tmp_path):
    """`addresses.csv` in the office's folder: for A1 and A2, and for the people P-1 and P-2."""
    path = tmp_path / "addresses.csv"
    path.write_text(ADDRESSES)
    return path


@pytest.fixture
def card_without_notices():
    policy = toml().replace("[policy]", "[policy]\nnotices = false")
    return build(pmml(), to_config(tomllib.loads(policy)))
