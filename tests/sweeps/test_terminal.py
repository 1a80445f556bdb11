"""A real process on a real terminal."""

import os
import select
import signal
import subprocess
import sys

import pytest

pty = pytest.importorskip("pty")

ENDLESS = """
import signal
import jaxrl_tabular as jt
signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job starts with it ignored.
jt.sweep(jt.envs.cliff_walking(), jt.Sarsa(), seeds=4, steps=10**12, strategy={strategy!r})
"""


@pytest.mark.parametrize("strategy", ["scalar", "vmap"])
def test_a_long_sweep_shows_a_bar_and_stops_at_ctrl_c(strategy):
    ours, theirs = pty.openpty()
    process = subprocess.Popen(
        [sys.executable, "-c", ENDLESS.format(strategy=strategy)],
        stderr=theirs,
        env=os.environ | {"TERM": "xterm"},
    )
    try:
        shown = b""
        while shown.count(b"4 runs") < 12:
            assert select.select([ours], [], [], 60)[0], shown
            shown += os.read(ours, 4096)
        process.send_signal(signal.SIGINT)
        # Left alone, it would run for hours.
        assert process.wait(60) == -signal.SIGINT
    finally:
        process.kill()
        os.close(ours)
        os.close(theirs)
