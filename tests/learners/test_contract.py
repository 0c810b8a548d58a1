"""What every learner owes its users. A learner joins by being listed in LEARNERS."""

import numpy as np
import polars as pl
import pytest
from samples import bandit, doses, one_step

import aftercast as ac

VARIANTS = [
    ac.CRR(filter="binary", critics=2, actor_every=2),
    ac.CRR(filter="binary_max", atoms=21, components=1, n_step=2),
]
EVERY_LEARNER = [ac.BC(), ac.CRR(), *VARIANTS]


def fitted(learner, frame, **options):
    return ac.fit(one_step(frame), learner, evaluate=False, **options).policy


@pytest.mark.parametrize("make", [bandit, doses])
@pytest.mark.parametrize("learner", EVERY_LEARNER, ids=["bc", "crr", "binary", "binary_max"])
def test_contract(learner, make, tmp_path):
    frame, rows = make(), make(200, seed=5)
    policy = fitted(learner, frame, out=tmp_path / "run")
    actions = policy.act(rows)
    assert actions.shape == (200,)

    imitates = isinstance(learner, ac.BC)
    if make is doses:
        assert np.abs(np.median(actions) - (50 if imitates else 70)) < 10
        draws = policy.act(rows, sample=True, seed=0)
        assert 0 <= draws.min() < draws.max() <= 100
    else:
        chances = policy.probabilities(rows)
        assert np.array_equal(np.array(policy.actions)[chances.argmax(1)], actions)
        best = chances[np.arange(200), (rows["x"] > 0).cast(int).to_numpy()].mean()
        assert abs(best - 0.5) < 0.05 if imitates else best > 0.8
    if not imitates:
        values = policy.q_values(frame, frame["action"])
        assert np.abs(values - frame["reward"].to_numpy()).mean() < 0.35

    assert np.array_equal(ac.load_policy(tmp_path / "run").act(rows), actions)
    assert np.array_equal(policy.act(rows.to_pandas()[["reward", "site", "x"]]), actions)
    assert np.array_equal(policy.start().act(rows[:1]), policy.act(rows[:1]))

    def sampled(policy):
        return policy.act(rows, sample=True, seed=1)

    assert np.array_equal(sampled(fitted(learner, frame)), sampled(policy))
    assert not np.array_equal(sampled(fitted(learner, frame, seed=1, steps=20)), sampled(policy))

    # In other units the policy is the same, and its values scale with the rewards.
    units = [pl.col("x") * 1e4 + 5e4, pl.col("reward") * 1000]
    short, rescaled = (fitted(learner, f, steps=30) for f in (frame, frame.with_columns(units)))
    moved = rows.with_columns(units)
    if make is doses:
        assert np.abs(rescaled.act(moved) - short.act(rows)).mean() < 0.5
    else:
        assert np.abs(rescaled.probabilities(moved) - short.probabilities(rows)).mean() < 0.01
    if not imitates:
        values = rescaled.q_values(moved, actions) / 1000
        assert np.abs(values - short.q_values(rows, actions)).mean() < 0.02


@pytest.mark.parametrize(
    "settings",
    [
        {"filter": "max"},
        {"temperature": 0},
        {"temperature": float("nan")},
        {"filter": "binary", "temperature": 1},
        {"hidden": 64},
        {"hidden": (64, 0)},
        {"n_step": 1.5},
        {"critics": 0},
        {"batch_size": "256"},
    ],
)
def test_bad_settings_are_named(settings):
    with pytest.raises(ac.InputError, match=list(settings)[-1]):
        ac.CRR(**settings)
