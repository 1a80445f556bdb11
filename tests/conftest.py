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


def pytest_terminal_summary(terminalreporter):
    """What tests have recorded, such as the registers of each GPU kernel."""
    for name, value in sorted(x for report in terminalreporter.getreports("passed") for x in report.user_properties):
        terminalreporter.line(f"{name}: {value}")
