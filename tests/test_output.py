"""What the commands write and print."""

import errno
import io
import os
import sys
import tempfile
from pathlib import Path

import pytest
import xarray as xr

import jaxrl_tabular as jt
from tests.test_cli import command  # noqa: F401

SWEEP = "sweep random_walk --agent td0 --episodes 3 --seeds 1"


@pytest.fixture
def run(command):  # noqa: F811
    return command


def after_the_sweep(monkeypatch, event):
    sweep = jt.sweep
    monkeypatch.setattr(jt, "sweep", lambda **call: (sweep(**call), event())[0])


def test_files_of_similar_names_are_left_alone(run):
    mine = [Path(f"run.{os.getpid()}.{suffix}") for suffix in ("nc", "png")]
    for path in mine:
        path.write_text("mine")
    assert run(f"{SWEEP} --out run")[0] == 0
    assert [path.read_text() for path in mine] == ["mine", "mine"]
    assert len(list(Path().iterdir())) == 4
    assert Path("run.nc").stat().st_mode == mine[0].stat().st_mode


def test_a_file_that_appears_during_the_sweep_and_the_results_are_both_kept(run, monkeypatch):
    after_the_sweep(monkeypatch, lambda: Path("run.nc").write_text("mine"))
    message = run(f"{SWEEP} --out run")[0]
    assert Path("run.nc").read_text() == "mine"
    assert xr.load_dataset(message.split()[-1].rstrip(".")).sizes["episode"] == 3


def test_results_outlive_their_folder(run, monkeypatch):
    after_the_sweep(monkeypatch, Path("study").rmdir)
    assert run(f"{SWEEP} --out study/run")[0] == 0
    assert xr.load_dataset("study/run.nc").sizes["episode"] == 3


def test_results_outlive_a_full_disk(run, monkeypatch, tmp_path):
    def save(runs, path, real=xr.Dataset.to_netcdf, **options):
        if path.parent.name == "full":
            raise OSError(errno.ENOSPC, "No space left on device")
        real(runs, path, **options)

    monkeypatch.setattr(xr.Dataset, "to_netcdf", save)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    message = run(f"{SWEEP} --out full/run")[0]
    assert "No space left" in message
    assert xr.load_dataset(message.split(" are in ")[1].rstrip(".")).sizes["episode"] == 3
    assert not list(Path("full").iterdir())


@pytest.mark.parametrize(("line", "symbol"), [("solve cliff_walking", "→"), ("list", "λ"), ("sweep --help", "…")])
def test_output_redirected_on_windows_is_utf_8(run, monkeypatch, line, symbol):
    file = io.TextIOWrapper(io.BytesIO(), "cp1252", write_through=True)
    monkeypatch.setattr(sys, "stdout", file)
    assert run(line)[0] == 0
    assert symbol in file.buffer.getvalue().decode("utf-8")


def test_a_piped_table_shows_labels_whole_and_as_typed(run, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    label = "[bold]plan:a:[/b] :smile: " + "long" * 20
    Path("walk.toml").write_text(f"seeds = 1\nepisodes = 3\nenv = 'random_walk'\n[agents.'{label}']\ntype = 'TD0'")
    code, printed = run("sweep walk.toml --out x[red]")
    assert code == 0
    assert label in printed
    assert "Wrote x[red].nc" in printed


def test_a_missing_argument_is_named(run):
    assert run("solve") == (2, "")
