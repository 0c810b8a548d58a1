import equinox as eqx
import jax
import numpy as np
import polars as pl
import pytest

import aftercast as ac
from aftercast.models.architecture import Architecture, Encoding
from aftercast.models.networks import build
from aftercast.policy.acting import deploy
from aftercast.training.trainer import Trained
from aftercast.training.units import measure


@pytest.fixture(scope="session")
def visits():
    """Twenty episodes of six steps, with a column of every kind."""
    rng, rows = np.random.default_rng(0), 120
    drug = rng.choice(["none", "pill", "shot"], rows)
    return pl.DataFrame(
        {
            "id": np.arange(rows) // 6,
            "t": np.arange(rows) % 6,
            "x": rng.normal(1e4, 10, rows),
            "y": rng.normal(0, 1e-3, rows),
            "lab": np.where(rng.random(rows) < 0.3, np.nan, rng.normal(size=rows)),
            "pair": rng.normal(size=(rows, 2)),
            "site": rng.choice(["North Side", "Évry", "3"], rows),
            "scan": rng.integers(256, size=(rows, 12, 12, 1), dtype=np.uint8),
            "drug": drug,
            "offered": [sorted({taken, "none"}) for taken in drug.tolist()],
            "ward": rng.choice([0, 2, 3], rows),
            "dose": rng.uniform(0.1, 0.7, rows),
            "rate": rng.uniform(-50, 50, rows),
            "reward": rng.normal(size=rows),
        }
    )


@pytest.fixture(scope="session")
def untrained(visits):
    """Makes policies of random weights, which depend on every input and take no training."""

    def make(observe, action, *, allowed=(), roles=None, encoding=None, **shapes):
        roles = roles or {"episode": "id", "time": "t", "ends": "terminal"}
        logs = ac.read_logs(visits, observe=observe, action=action, allowed=allowed, **roles)
        encoding, scaling = Encoding(**encoding or {}), measure(logs, 0.9)
        architecture = Architecture((8, 8), (8,), encoding=encoding, **shapes)
        rng = np.random.default_rng(0)

        def shaken(path, array):
            fixed = path[-1].name in ("low", "high") if hasattr(path[-1], "name") else False
            scale = 0 if fixed or not array.ndim else len(array) ** -0.5
            return np.asarray(array) + rng.normal(0, scale, array.shape).astype(np.float32)

        networks = jax.tree.map_with_path(shaken, build(architecture, logs.schema, scaling, 0))
        if networks.table is not None:
            keys = networks.table.key_of(scaling.inputs(logs.observations))[
                : len(networks.table.keys)
            ]
            networks = eqx.tree_at(lambda n: n.table.keys, networks, keys)
        trained = Trained(architecture, scaling, networks, {}, 0)
        return deploy(trained, logs, 0.9, np.zeros(0, np.uint64))

    return make
