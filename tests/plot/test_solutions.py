import numpy as np

import jaxrl_tabular as jt
from jaxrl_tabular.envs.layout import Layout

NOT_MATHS = r"$\oops$"


def corridor(states, actions, **options):
    """Every action leads from state 0 to 1, and then to the end."""
    return jt.MDP([[[(1.0, min(s + 1, 2), 1.0, s > 0)]] * actions for s in range(states)], **options)


def test_states_and_actions_go_by_their_names():
    mdp = corridor(3, 2, state_names=["a", NOT_MATHS, "c"], action_names=[NOT_MATHS, "go"])
    ax = jt.plot.policy(mdp, [1, 0, 1])
    ax.figure.draw_without_rendering()
    assert ax.lines[0].get_xydata().tolist() == [[0, 1], [1, 0], [2, 1]]
    assert tuple(tick.get_text() for tick in ax.get_yticklabels()) == mdp.action_names
    assert tuple(tick.get_text() for tick in jt.plot.values(mdp, np.ones(3)).get_xticklabels()) == mdp.state_names


def test_a_map_with_walls_and_marks():
    mdp = corridor(6, 4, layout=Layout.map(["S $", "##x"]))
    ax = jt.plot.values(mdp, np.arange(6.0))
    assert [text.get_text() for text in ax.texts if text.get_text()] == ["0.0", "1.0", "2.0", "S", "$", "x"]
    assert ax.images[-1].get_array().mask.tolist() == [[True] * 3, [False, False, True]]
    (arrows,) = jt.plot.policy(mdp, [1, 2, 0, 0, 0, 0]).collections[:1]
    assert np.c_[arrows.X, arrows.Y, arrows.U, arrows.V].tolist() == [[0, 0, 1, 0], [1, 0, 0, 1]]


def test_actions_that_are_not_arrows_get_shades():
    ax = jt.plot.policy(corridor(4, 2, layout=Layout.map(["S ", " #"], ("stay", NOT_MATHS))), [1, 0, 0, 1])
    ax.figure.draw_without_rendering()
    assert ax.images[0].get_array().tolist() == [[1, 0], [0, 1]]
    assert [tick.get_text() for tick in ax.figure.axes[1].get_yticklabels()] == ["stay", NOT_MATHS]
