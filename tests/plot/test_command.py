from pathlib import Path

import pytest
from matplotlib import pyplot

from tests.results import noise
from tests.test_cli import command  # noqa: F401


@pytest.fixture
def plot(command):  # noqa: F811
    noise(env=["x", "y"], agent=["a,b", "c"], alpha=[0.1, 0.5], n=[1, 2]).to_netcdf("runs.nc", engine="h5netcdf")
    return lambda line: command(f"plot {line}")[0]


def test_curves_of_a_selection_with_a_panel_for_each_env(plot):
    assert plot("runs.nc --select agent=a,b --select n=2 --select alpha=.5,0.1 --band iqm") == 0
    assert Path("runs-curves.png").read_bytes().startswith(b"\x89PNG")
    assert [ax.get_title() for ax in pyplot.gcf().axes] == ["x", "y"]
    assert [line.get_label() for line in pyplot.gca().lines] == ["a,b, alpha = 0.5", "a,b, alpha = 0.1"]


@pytest.mark.parametrize("kind", ["sensitivity --x n", "heatmap --score final", "distribution"])
def test_the_other_kinds(plot, kind):
    assert plot(f"runs.nc --select env=x --select agent=c --kind {kind} --out a.svg") == 0
    assert "Sum of rewards" in Path("a.svg").read_text()


def test_mistakes_get_one_line_and_lose_nothing(plot):
    Path("mine.png").write_text("mine")
    assert "--force" in plot("runs.nc --out mine.png")
    assert "Did you mean 'heatmap'" in plot("runs.nc --kind heatmp")
    assert "--band does not apply" in plot("runs.nc --kind heatmap --band iqm")
    assert "Choose from: 0.1, 0.5" in plot("runs.nc --select alpha=0.3")
    assert "not a netCDF" in plot("mine.png")
    assert sorted(path.name for path in Path().iterdir()) == ["mine.png", "runs.nc"]
    assert Path("mine.png").read_text() == "mine"
