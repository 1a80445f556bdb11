"""What a user waits for before the first result, and how cost grows with the job. Each is a fresh process."""

from statistics import median

import jaxrl_tabular as jt
from benchmarks import processes

IMPORT = """
import time, jax
began = time.perf_counter()
import jaxrl_tabular
print(time.perf_counter() - began)
"""
FIRST_RESULT = """
import time, jaxrl_tabular as jt
began = time.perf_counter()
jt.sweep(jt.envs.{name}(), jt.QLearning(), seeds=30, steps=1000)
print(time.perf_counter() - began)
"""
FURTHER_AGENTS = """
import time, jaxrl_tabular as jt

def seconds(agent):
    began = time.perf_counter()
    jt.sweep(env, agent, seeds=64, episodes=10)
    return time.perf_counter() - began

env = jt.envs.cliff_walking(time_limit=200)
seconds(jt.QLearning())
for agent in (jt.Sarsa(), jt.DoubleQLearning(), jt.MonteCarloControl(), jt.NStepSarsa(), jt.SarsaLambda(), jt.DynaQ()):
    print(type(agent).__name__, seconds(agent) - seconds(agent))
"""
COMMAND = (
    "from jaxrl_tabular.cli import app; app('sweep cliff_walking --seeds 1000 --episodes 500 --alpha 0.5'.split())"
)
GROWING = """
import time, jaxrl_tabular as jt
env, agent = jt.envs.garnet({states}, 4, 3, seed=0), jt.QLearning()
for _ in range(2):
    began = time.perf_counter()
    jt.sweep(env, agent, seeds={seeds}, steps={steps})
print(time.perf_counter() - began)
"""


def _own_seconds(program):
    return float(processes.measure(program)[2].split()[0])


def compiling(report):
    print("\n### Compiling a further agent, after Q-learning in the same process\n")
    lines = processes.measure(FURTHER_AGENTS)[2].splitlines()[:-1]
    seconds = {name: float(x) for name, x in map(str.split, lines)}
    print("; ".join(f"{name} {x:.2f}" for name, x in seconds.items()))
    report.target("Seconds to compile a further agent, median", median(seconds.values()), under=0.3)


def part(report):
    print("\n### Starting")
    report.target("Seconds to import, beyond JAX", median(_own_seconds(IMPORT) for _ in range(5)), under=0.3)
    seconds = {name: _own_seconds(FIRST_RESULT.format(name=name)) for name in jt.envs.CATALOGUE if name != "gridworld"}
    print(f"\nSeconds to a first result: median {median(seconds.values()):.2f}")
    report.target(f"The slowest, {max(seconds, key=seconds.get)}", max(seconds.values()), under=2)
    print("\nThe README's command: {:.1f} s and {:.2f} GB".format(*processes.measure(COMMAND)))

    print("\n### Growth\n\n| ten times the | times the seconds | times the memory |\n| --- | ---: | ---: |")
    base, growth = {"seeds": 200, "steps": 100_000, "states": 10_000}, []
    _, memory, printed = processes.measure(GROWING.format(**base))
    for name in base:
        _, more_memory, more = processes.measure(GROWING.format(**base | {name: 10 * base[name]}))
        growth += [float(more.split()[0]) / float(printed.split()[0]), more_memory / memory]
        print("| {} | {:.1f} | {:.1f} |".format(name, *growth[-2:]))
    report.target("Largest growth", max(growth), under=12)
