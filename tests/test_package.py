import re
import subprocess
import sys
from pathlib import Path

import pytest

from jaxrl_tabular import examples

ROOT = Path(__file__).parents[1]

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


@pytest.mark.parametrize("page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda path: path.name)
def test_the_manuals_code_runs_and_its_links_lead_somewhere(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = page.read_text()
    exec("\n".join(re.findall(r"```python\n(.*?)```", text, re.DOTALL)), {"__name__": "manual"})
    for link in re.findall(r"\]\(([^)#:]+)[#)]", text):
        assert (page.parent / link).exists()


def test_the_table_of_methods_names_real_tests_and_every_figure():
    page = (ROOT / "docs/methods.md").read_text()
    tests = "".join(path.read_text() for path in ROOT.glob("tests/**/test_*.py"))
    rows = [line for line in page.split("## The gallery")[0].splitlines() if line.endswith("` |")]
    assert len(rows) > 25
    for row in rows:
        for name in re.findall("`(.*?)`", row.split("|")[-2]):
            assert name in tests
    assert set(re.findall(r"`(\w+)`", page.split("| topic |")[1])) == set(examples.gallery())
