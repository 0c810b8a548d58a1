"""Time the exact solvers: `python benchmarks/tabular.py [sparse] [sepsis] [figures]`.

`sepsis` reads icu_sepsis/dynamics.npz from the folder that AFTERCAST_DATA names.
"""

import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np
from scipy import sparse

from aftercast import tabular


@contextmanager
def timed(name: str) -> Iterator[None]:
    start = time.perf_counter()
    yield
    print(f"{name}: {time.perf_counter() - start:.2f} s", flush=True)


def large_sparse() -> None:
    rng = np.random.default_rng(0)
    states, actions, successors = 100_000, 4, 5
    rows = np.arange(states * actions).repeat(successors)
    shares = rng.dirichlet(np.ones(successors), states * actions).ravel()
    transitions = sparse.coo_array(
        (shares, (rows, rng.integers(states, size=len(rows)))), shape=(states * actions, states)
    )
    rewards, initial = rng.random((states, actions)), np.full(states, 1 / states)
    for name, mdp in {
        "random successors": tabular.MDP(transitions, rewards, initial, 0.99),
        "gridworld": tabular.gridworld(rng.random((250, 400)), discount=0.9999),
    }.items():
        policy = np.full(mdp.shape, 1 / mdp.shape[1])
        with timed(f"100,000 states, {name}"):
            q = tabular.q_values(mdp, policy)
        residual = np.abs(mdp.rewards + mdp.future(np.vecdot(policy, q)) - q).max()
        print(f"  Bellman residual {residual:.0e}")
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    print(f"peak memory: {peak * (1 if sys.platform == 'darwin' else 1024) / 1e9:.2f} GB")


def sepsis() -> None:
    if not (data := os.environ.get("AFTERCAST_DATA")):
        print("Skipping ICU-Sepsis: AFTERCAST_DATA is not set.", file=sys.stderr)
        return
    model = dict(np.load(Path(data) / "icu_sepsis" / "dynamics.npz"))
    mdp = tabular.MDP(model["tx_mat"], np.vecdot(model["tx_mat"], model["r_mat"]), model["d_0"], 1)
    problem = mdp, model["expert_policy"]
    for name, solve in {
        "bc": partial(tabular.bc, *problem),
        "q_learning": partial(tabular.q_learning, mdp),
        "one_step": partial(tabular.one_step, *problem, temperature=0.01),
        "cql": partial(tabular.cql, *problem, penalty=0.01, temperature=0.001),
        "crr": partial(tabular.crr, *problem, temperature=0.01),
        "classifier_actor_critic": partial(tabular.classifier_actor_critic, *problem, "critic"),
    }.items():
        with timed(f"ICU-Sepsis, {name}"):
            solution = solve()
        print(
            f"  survival {tabular.value(mdp, solution.policy):.4f}, converged: {solution.converged}"
        )


def figures() -> None:
    script = "import sys, pathlib; from aftercast.cli.reproduce import reproduce; "
    script += "reproduce('all', out=pathlib.Path(sys.argv[1]))"
    with tempfile.TemporaryDirectory() as out, timed("all six figures, in a new process"):
        subprocess.run([sys.executable, "-c", script, out], check=True)


if __name__ == "__main__":
    # The sparse case comes first, so that the peak of memory is its own.
    benchmarks = {"sparse": large_sparse, "sepsis": sepsis, "figures": figures}
    for chosen in sys.argv[1:] or benchmarks:
        benchmarks[chosen]()
