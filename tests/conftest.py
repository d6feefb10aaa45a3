import os

import pytest
from catalogue import make_data

os.environ.setdefault("MPLBACKEND", "Agg")


@pytest.fixture
def data():
    return make_data()
