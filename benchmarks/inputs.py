"""Writes the inputs of `speed.py`: python benchmarks/inputs.py NAME ROWS SEED

The seed settles their shape as well as their values, so a new one gives inputs nobody tuned to.
Episodes are ten steps of a drifting point. Rewards favour actions that agree with its place.
"""

import sys
import warnings
from pathlib import Path

import h5py
import numpy as np
import polars as pl
from worlds import Array

LENGTH, SIDE, PLACES = 10, 32, 6


def arrays(action: str, observation: str, rows: int, seed: int) -> dict[str, Array]:
    rng = np.random.default_rng(seed)
    width, options, parts = rng.integers(8, 25), rng.integers(3, 9), rng.integers(2, 6)
    moves = rng.standard_normal((rows // LENGTH, LENGTH, width), np.float32)
    numbers = moves.cumsum(1).reshape(rows, width) / 3
    choice, amounts = rng.integers(options, size=rows), rng.uniform(-1, 1, (rows, parts))
    gains = (choice == (numbers[:, 0] > 0)), amounts[:, 0] * np.tanh(numbers[:, 1])
    rewards = gains[0] * (action != "continuous") + gains[1] * (action != "discrete")
    columns = {
        "rewards": (rewards + rng.random(rows)).astype(np.float32),
        "terminals": np.arange(rows) % LENGTH == LENGTH - 1,
        "timeouts": np.zeros(rows, bool),
    }
    columns |= {
        "discrete": {"actions": choice},
        "continuous": {"actions": amounts.astype(np.float32)},
        "mixed": {"choice": choice, "amount": amounts[:, 0]},
    }[action]
    if observation == "categories":
        places = np.digitize(numbers, np.linspace(-1, 1, PLACES - 1))
        return columns | {f"obs_{i}": np.char.add("p", places[:, i].astype(str)) for i in range(3)}
    if observation == "images":
        images = rng.integers(64, size=(rows, SIDE, SIDE, 3), dtype=np.uint8)
        images[numbers[:, 0] > 0, : SIDE // 2] += 128
        return columns | {"obs_0": numbers[:, 1], "obs_1": images}
    return columns | {f"obs_{i}": column for i, column in enumerate(numbers.T)}


def d4rl(columns: dict[str, Array]) -> dict[str, Array]:
    seen = [columns.pop(name) for name in list(columns) if name.startswith("obs_")]
    return columns | {"observations": np.stack(seen, 1)}


def write_minari(name: str, columns: dict[str, Array]) -> None:
    import minari
    from gymnasium.spaces import Box, Discrete
    from minari.data_collector import EpisodeBuffer

    # Minari's cost is by the episode, and its datasets have long ones.
    parts = {key: np.split(array, len(array) // 1000) for key, array in columns.items()}
    episodes = [
        EpisodeBuffer(
            observations=np.concatenate([seen, seen[-1:]]),
            actions=actions,
            rewards=rewards,
            terminations=np.arange(1000) == 999,
            truncations=np.zeros(1000, bool),
        )
        for seen, actions, rewards in zip(
            parts["observations"], parts["actions"], parts["rewards"], strict=True
        )
    ]
    seen = Box(-np.inf, np.inf, columns["observations"].shape[1:])
    with warnings.catch_warnings(action="ignore"):
        minari.create_dataset_from_buffers(
            name, episodes, observation_space=seen, action_space=Discrete(9)
        )


def write(path: Path, rows: int, seed: int) -> None:
    """The name is like discrete-numbers-2000.csv. Without a suffix it is a Minari id."""
    columns = arrays(*path.stem.split("-")[:2], rows, seed)
    if path.suffix == ".npz":
        np.savez(path, **columns)
    elif path.suffix == ".hdf5":
        with h5py.File(path, "w") as file:
            file.update(d4rl(columns))
    elif not path.suffix:
        write_minari(path.name, d4rl(columns))
    else:
        writer = {".jsonl": "ndjson", ".xlsx": "excel"}.get(path.suffix, path.suffix[1:])
        getattr(pl.DataFrame(columns), f"write_{writer}")(path)


if __name__ == "__main__":
    write(Path(sys.argv[1]), *map(int, sys.argv[2:]))
