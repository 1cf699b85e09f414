import shutil

import pytest


@pytest.fixture(scope="module", autouse=True)
def _java():
    if not shutil.which("java"):
        pytest.skip("Java is not installed (on Debian: apt-get install default-jdk-headless)")
