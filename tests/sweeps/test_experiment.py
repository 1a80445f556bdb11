import pytest
import xarray as xr

import jaxrl_tabular as jt
from jaxrl_tabular import cli

FILE = """
seeds = 4
episodes = 3
record = ["v"]
store = "kept"

[env]
type = "random_walk"
gamma = 0.9

[agents.TD0]
init = 0.5

[agents."Monte Carlo, fading"]
type = "MonteCarloPrediction"
alpha = { type = "Polynomial", by = "visit", power = 0.7 }

[grid]
env.gamma = [0.9, 1]
"""


def read(tmp_path, text):
    (tmp_path / "study.toml").write_text(text, "utf-8")
    return jt.read_experiment(tmp_path / "study.toml")


def test_the_command_runs_the_file_as_python_would(tmp_path, monkeypatch):
    (tmp_path / "papers").mkdir()
    (tmp_path / "papers/study.toml").write_bytes(FILE.replace("\n", "\r\n").encode("utf-8-sig"))
    monkeypatch.chdir(tmp_path)
    cli.app(["sweep", "papers/study.toml", "--seeds", "5"], standalone_mode=False)
    fading = jt.MonteCarloPrediction(alpha=jt.schedules.Polynomial(by="visit", power=0.7))
    agents, grid = {"TD0": jt.TD0(init=0.5), "Monte Carlo, fading": fading}, {"env.gamma": [0.9, 1]}
    expected = jt.sweep(jt.envs.random_walk(gamma=0.9), agents, grid=grid, seeds=5, episodes=3, record=["v"])
    assert xr.load_dataset("study.nc").equals(expected)
    assert list(tmp_path.glob("papers/kept/runs-*"))

    (tmp_path / "papers/study.toml").write_text("per_seed = false" + FILE)
    cli.app(["sweep", "papers/study.toml", "--store", "here", "--force"], standalone_mode=False)
    assert (xr.load_dataset("study.nc")["seeds"] == 4).all()
    assert list(tmp_path.glob("here/summaries-*"))
    with pytest.raises(ValueError, match="Change them there"):
        cli.app(["sweep", "papers/study.toml", "--alpha", "0.5"], standalone_mode=False)


def test_short_forms_and_labelled_values(tmp_path):
    text = 'seeds = [3, 1]\nsteps = 1e3\nenv = "cliff_walking"\nagents = ["Monte-Carlo-control"]\n'
    call = read(tmp_path, text + '[grid.alpha]\nmean = "none"\nfading = {type = "Linear", over = 9}\nlow = 0.1')
    assert type(call["agents"]["Monte-Carlo-control"]) is jt.MonteCarloControl
    assert [call["grid"]["alpha"][x] for x in ("mean", "low")] == [None, 0.1]
    assert call["grid"]["alpha"]["fading"].over == 9


def test_zipped_keys_lists_of_configurations_and_several_envs(tmp_path):
    (tmp_path / "room.txt").write_text("S.G")
    text = 'seeds = 1\nsteps = 5\nagent = "Sarsa"\n[envs.cliff_walking]\n[envs.room]\ntype = "room.txt"\n'
    call = read(tmp_path, text + '[grid]\n"alpha, epsilon" = [[0.1, 0.2], [0.3, 0.4]]')
    assert call["grid"] == {("alpha", "epsilon"): [[0.1, 0.2], [0.3, 0.4]]}
    assert {label: env.num_states for label, env in call["env"].items()} == {"cliff_walking": 48, "room": 3}
    configurations = "[[grid]]\nalpha = 0.1\nagent.init = 1\n[[grid]]\nalpha = 0.2\nagent.init = 2"
    expected = [{"alpha": 0.1, "agent.init": 1}, {"alpha": 0.2, "agent.init": 2}]
    assert read(tmp_path, text + configurations)["grid"] == expected
    with pytest.raises(ValueError, match=r"grid\.alpha: .*got 2"):
        read(tmp_path, text + configurations.replace("0.2", "2"))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("seeds =", "sedes =", "sedes: .*Did you mean 'seeds'"),
        ("seeds = 4", "", "seeds: It is missing"),
        ("seeds = 4", 'seeds = "4"', "seeds: "),
        ("episodes = 3", "episodes = 0", "episodes: "),
        ("episodes = 3", "", "episodes: Give exactly one"),
        ("episodes = 3", 'episodes = 3\ndtype = "single precision"', "dtype: "),
        ('["v"]', '["q"]', "record: TD0 has no table 'q'"),
        ('"kept"', "3", "store: "),
        ('"random_walk"', '"random_wlak"', r"env\.type: .*Did you mean 'random_walk'"),
        ("gamma = 0.9\n", "gamma = 9\n", r"env\.gamma: "),
        ("gamma = 0.9\n", "gama = 0.9\n", r"env\.gama: .*Did you mean 'gamma'"),
        ("init = 0.5", "alpah = 0.5", r"agents\.TD0\.alpah: .*Did you mean 'alpha'"),
        ("init = 0.5", "init = [1, 2]", r"agents\.TD0\.init: "),
        ("init = 0.5", "seeds = 5", r"agents\.TD0\.seeds: This belongs at the top"),
        ("agents.TD0", "agents.TD9", r"agents\.TD9\.type: .*Did you mean 'TD0'"),
        ("power = 0.7", "power = -1", r'agents\."Monte Carlo, fading"\.alpha\.power: '),
        ("[0.9, 1]", "[0.9, 2]", r'grid\."env\.gamma": '),
        ("[0.9, 1]", "0.9", r'grid\."env\.gamma": .*list of values'),
        ("[0.9, 1]", "[0.9, 1", "Unclosed array"),
        ("[env]", "[agent]", "env: Give either"),
    ],
)
def test_a_mistake_is_named_by_its_key(old, new, message, tmp_path):
    with pytest.raises(ValueError, match=rf"study\.toml: {message}"):
        read(tmp_path, FILE.replace(old, new))
