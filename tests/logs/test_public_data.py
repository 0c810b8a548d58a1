"""Real files, against figures that were worked out without this package."""

import numpy as np
import pytest

from aftercast.logs import read_logs

RLLIB = {"terminal": "dones", "time_limit": 200}


@pytest.mark.parametrize(
    ("name", "roles", "rows", "episodes", "mean_return"),
    [
        ("d3rlpy_h5/cartpole_v1.1.0.h5", {}, 99_866, 1582, 63.13),
        ("d3rlpy_h5/pendulum_random_v1.1.0.h5", {}, 99_500, 500, -1223.62),
        ("minari_door_human/D4RL/door/human-v2", {}, 6729, 25, 802.81),
        ("rllib/cartpole-v1_large", RLLIB, 4137, 21, 197),
        ("rllib/cartpole-v1_large.jsonl", RLLIB, 4137, 21, 197),
    ],
)
def test_known_totals(public_data, name, roles, rows, episodes, mean_return):
    summary = read_logs(public_data / name, **roles).summary()
    assert (summary["rows"], summary["episodes"]) == (rows, episodes)
    assert summary["mean_return"] == pytest.approx(mean_return, abs=0.005)


def test_hillstrom(public_data):
    roles = {"observe": "*", "action": "segment", "one_step": True, "propensity": "1/3"}
    path = public_data / "hillstrom" / "hillstrom.csv"
    logs = read_logs(path, reward="visit", ignore=["conversion", "spend"], **roles)
    rates = np.bincount(logs.actions, logs.rewards) / np.bincount(logs.actions)
    assert logs.schema.action.labels == ("Mens E-Mail", "No E-Mail", "Womens E-Mail")
    assert rates == pytest.approx([0.1828, 0.1062, 0.1514], abs=5e-5)
    assert logs.concerns() == []
    assert (
        "'conversion' all but determines" in read_logs(path, reward="spend", **roles).concerns()[0]
    )


def test_open_bandit(public_data):
    logs = read_logs(
        public_data / "open_bandit" / "bts_men.csv",
        observe="user*",
        action="item_id",
        reward="click",
        propensity="propensity_score",
        time="timestamp",
        one_step=True,
    )
    assert logs.calendar
    assert len(logs.schema.action.labels) == 34
    assert np.mean(logs.rewards / 34 / logs.propensity) == pytest.approx(0.00301, abs=5e-6)
