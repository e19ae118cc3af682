import pytest

from tests.support.service import Service

READ_TOKEN = "made-up-read-token"


@pytest.fixture(scope="session")
def api(tmp_path_factory):
    """One service for the tests that leave it as they found it. It makes its own main token."""
    folder = tmp_path_factory.mktemp("api")
    with Service(cwd=folder, NHSA_API_TOKEN="", NHSA_API_READ_TOKEN=READ_TOKEN) as service:
        yield service


@pytest.fixture
def read_only():
    return {"Authorization": f"Bearer {READ_TOKEN}"}
