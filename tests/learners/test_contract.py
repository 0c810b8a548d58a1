"""What every learner owes its users. A learner joins by being listed in LEARNERS."""

import numpy as np
import polars as pl
import pytest
from samples import bandit, doses, one_step

import aftercast as ac
from aftercast.learners.settings import LEARNERS

# These need other logs than the contract's, and have tests of their own.
SPECIAL = {"auto", "tabular", "clearning", "rce"}
DEFAULTS = {name: kind() for name, kind in LEARNERS.items() if name not in SPECIAL}
VARIANTS = {
    "binary": ac.CRR(filter="binary", critics=2, actor_every=2),
    "binary_max": ac.CRR(filter="binary_max", atoms=21, components=1, n_step=2),
    "committee": ac.CRR(members=2),
    "exp weights": ac.OneStep(improve="exp"),
    "best of 16": ac.OneStep(improve="best"),
    "equation 2": ac.CQL(form="expected"),
    "classifier": ac.ClassifierAC(caution=0.1),  # the paper's own tilt is too slight for these
}


def fitted(learner, frame, **options):
    return ac.fit(one_step(frame), learner, evaluate=False, **options).policy


@pytest.mark.parametrize("make", [bandit, doses])
@pytest.mark.parametrize("name", DEFAULTS | VARIANTS)
def test_contract(name, make, tmp_path):
    learner = (DEFAULTS | VARIANTS)[name]
    if isinstance(learner, ac.ReBRAC) and make is bandit:
        with pytest.raises(ac.InputError, match="continuous actions"):
            fitted(learner, make())
        return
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
        errors = policy.q_values(frame, frame["action"]) - frame["reward"].to_numpy()
        # CQL's critic is meant to be wrong about actions: it is flatter than the truth.
        assert (
            abs(errors.mean()) < 0.05 if isinstance(learner, ac.CQL) else abs(errors).mean() < 0.35
        )

    assert np.array_equal(ac.load_policy(tmp_path / "run").act(rows), actions)
    assert np.array_equal(policy.act(rows.to_pandas()[["reward", "site", "x"]]), actions)
    assert np.array_equal(policy.start().act(rows[:1]), policy.act(rows[:1]))

    def sampled(policy):
        return (
            policy.probabilities(rows) if make is bandit else policy.act(rows, sample=True, seed=1)
        )

    assert np.array_equal(sampled(fitted(learner, frame)), sampled(policy))
    brief = (sampled(fitted(learner, frame, seed=seed, steps=20)) for seed in (0, 1))
    assert not np.array_equal(*brief)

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
    ("kind", "settings"),
    [
        (ac.CRR, {"filter": "max"}),
        (ac.CRR, {"temperature": 0}),
        (ac.CRR, {"temperature": float("nan")}),
        (ac.CRR, {"filter": "binary", "temperature": 1}),
        (ac.CRR, {"temperature": 1, "caution": 2}),
        (ac.CRR, {"hidden": 64}),
        (ac.CRR, {"hidden": (64, 0)}),
        (ac.CRR, {"n_step": 1.5}),
        (ac.CRR, {"critics": 0}),
        (ac.CRR, {"members": 0}),
        (ac.CRR, {"members": 17}),
        (ac.CRR, {"critics": None}),
        (ac.CRR, {"batch_size": "256"}),
        (ac.BC, {"history": 4, "frames": 2}),
        (ac.BC, {"convolutions": [(32, 4)]}),
        (ac.OneStep, {"improve": "best", "temperature": 1}),
        (ac.CQL, {"penalty": -1}),
        (ac.CQL, {"warm_start": 0}),
        (ac.IQL, {"expectile": 1}),
        (ac.ReBRAC, {"components": 2}),
        (ac.ClassifierAC, {"regularize": "both"}),
        (ac.ClassifierAC, {"regularize": "none", "coefficients": (1, 1, 0)}),
        (ac.CLearning, {"goal": []}),
        (ac.RCE, {"examples": None}),
        (ac.Auto, {"candidates": [ac.CRR]}),
        (ac.Auto, {"candidates": [ac.Auto()]}),
        (ac.Auto, {"max_change": 20}),
    ],
)
def test_bad_settings_are_named(kind, settings):
    with pytest.raises(ac.InputError, match=list(settings)[-1]):
        kind(**settings)
