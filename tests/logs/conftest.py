import os
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from aftercast.errors import InputError
from aftercast.logs import read_logs


@pytest.fixture
def table():
    """Two episodes of three steps under conventional names; only the first terminates."""
    return pl.DataFrame(
        {
            "episode": ["a", "a", "a", "b", "b", "b"],
            "step": [0, 1, 2, 0, 1, 2],
            "obs_0": [0.5, 1.25, -2.0, 1500.5, 4.0, 5.0],
            "obs_1": ["north", "south side", "north", "north", "south side", "north"],
            "action": ["wait", "order", "wait", "order", "wait", "wait"],
            "reward": [1.0, -2.5, 3.0, 0.0, 1234.5, 6.0],
            "terminal": [False, False, True, False, False, False],
        }
    )


@pytest.fixture
def saved(tmp_path):
    """Writes text or bytes to a file, and gives its path."""

    def save(content, name="logs.csv"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


@pytest.fixture
def refusal():
    """The message with which `read_logs` refuses its arguments."""

    def refuse(source, **roles):
        with pytest.raises(InputError) as caught:
            read_logs(source, **roles)
        return str(caught.value)

    return refuse


@pytest.fixture
def assert_same():
    def check(logs, expected):
        arrays = "actions rewards following terminal starts episode_keys group_keys time propensity"
        for name in arrays.split():
            np.testing.assert_array_equal(getattr(logs, name), getattr(expected, name), name)
        for ours, theirs in zip(logs.observations, expected.observations, strict=True):
            np.testing.assert_array_equal(ours, theirs)
        assert getattr(logs.schema.action, "labels", 0) == getattr(
            expected.schema.action, "labels", 0
        )
        assert logs.schema.observation.category_sizes == expected.schema.observation.category_sizes

    return check


@pytest.fixture
def public_data():
    if "AFTERCAST_DATA" not in os.environ:
        pytest.skip("set AFTERCAST_DATA to the folder of public datasets")
    return Path(os.environ["AFTERCAST_DATA"])
