import matplotlib
import pytest
from matplotlib import pyplot


@pytest.fixture(autouse=True)
def global_style_is_left_alone():
    style = dict(matplotlib.rcParams)
    yield
    pyplot.close("all")
    assert dict(matplotlib.rcParams) == style
