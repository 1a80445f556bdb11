import inspect
import re
import subprocess
import sys
from pathlib import Path

import pytest
import typer
from matplotlib import pyplot

import jaxrl_tabular as jt
from jaxrl_tabular import examples
from jaxrl_tabular.cli import app

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]

QUIET_IMPORT = """
import os, sys, jax
before = dict(os.environ), dict(jax.config.values)
import jaxrl_tabular as jt
jt.QLearning(), jt.envs.cliff_walking()
assert (dict(os.environ), dict(jax.config.values)) == before
assert not {"xarray", "matplotlib", "gymnasium", "pandas"} & set(sys.modules)
jax.config.update("jax_num_cpu_devices", 2)  # Raises once a backend has started.
"""


def test_importing_changes_nothing_and_starts_nothing():
    assert subprocess.run([sys.executable, "-c", QUIET_IMPORT]).returncode == 0


@pytest.mark.xdist_group("manual")  # The pages share compiled code.
@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.name)
def test_the_manuals_code_runs_and_its_links_lead_somewhere(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = page.read_text()
    exec("\n".join(re.findall(r"```python\n(.*?)```", text, re.DOTALL)), {"__name__": "manual"})
    pyplot.close("all")
    for link in re.findall(r"\]\(([^)#:]+)[#)]", text):
        assert (page.parent / link).exists()


def test_the_table_of_methods_names_real_tests():
    page = (ROOT / "docs/methods.md").read_text()
    tests = "".join(path.read_text() for path in ROOT.glob("tests/**/test_*.py"))
    rows = [line for line in page.splitlines() if line.endswith("` |")]
    assert len(rows) > 25
    for row in rows:
        for name in re.findall("`(.*?)`", row.split("|")[-2]):
            assert name in tests


def test_the_gallery_page_describes_every_figure():
    rows = re.findall(r"^\| \[`(\w+)`\]\S+ \| (.*) \|$", (ROOT / "docs/gallery.md").read_text(), re.MULTILINE)
    assert dict(rows) == {name: module.__doc__.splitlines()[0] for name, module in examples.gallery().items()}


def test_the_manual_has_every_page_public_name_and_command():
    readme, reference = (ROOT / "README.md").read_text(), (ROOT / "docs/api.md").read_text()
    assert {page.name for page in PAGES[1:]} - set(re.findall(r"\(docs/(\S+)\)", readme)) == {"index.md"}
    modules = [jt, *filter(inspect.ismodule, (getattr(jt, name) for name in jt.__all__))]
    assert set(re.findall(r"automodule:: (\S+)", reference)) == {module.__name__ for module in modules}
    words = set(re.findall(r"\w+", "".join(page.read_text() for page in PAGES)))
    assert {name for module in modules for name in module.__all__} - words == {"__version__"}
    commands = re.findall(r"\| `jaxrl-tabular (\w+)", (ROOT / "docs/command-line.md").read_text())
    assert set(commands) == set(typer.main.get_command(app).commands)
