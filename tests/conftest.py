import matplotlib
import pytest
from hypothesis import settings

from jaxrl_tabular.testing import compiled

matplotlib.use("agg")
settings.register_profile("seeded", derandomize=True, max_examples=25, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture
def compilations():
    return compiled.compilations
