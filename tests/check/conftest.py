import pytest

from cloudtracks.images import read_image
from tests import oregon


@pytest.fixture(scope="session")
def top(real_data):
    return read_image(real_data / oregon.PICTURE)
