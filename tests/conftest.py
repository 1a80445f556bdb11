import gc

import matplotlib
import pytest
from hypothesis import settings

from jaxrl_tabular.testing import compiled

# Tracing makes many objects that live long, and looking through them again and again costs a tenth of the time.
gc.set_threshold(100_000)
matplotlib.use("agg")
settings.register_profile("seeded", derandomize=True, max_examples=25, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture
def compilations():
    return compiled.compilations
