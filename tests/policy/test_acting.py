import pickle
from dataclasses import replace

import equinox as eqx
import jax
import numpy as np
import polars as pl
import pytest

import aftercast as ac
from aftercast.logs import Roles
from aftercast.models.inference import in_batches, modes
from aftercast.policy import pasts
from aftercast.policy.acting import Stream
from aftercast.policy.exploring import Chance
from aftercast.policy.storage import policy_files
from aftercast.training.sampling import timeline

PAST = {"steps": 3, "recurrent": True}


@pytest.fixture(scope="module")
def remembering(untrained):
    return untrained(["lab", "site"], "rate", encoding=PAST)


@pytest.fixture(scope="module")
def masked(untrained):
    return untrained(["y", "site"], "drug", allowed="offered")


def streamed(policy, rows, size, goal=None, chance=(False, 0, None)):
    stream = Stream(policy, goal, Chance(*chance), ())
    return pl.concat(map(stream.decide, rows.iter_slices(size)))


def test_a_past_is_the_same_however_the_rows_arrive(remembering, visits):
    logs = ac.read_logs(visits, **remembering.roles.to_dict())
    # Training's own windows and scaling, with nothing of the policy's between.
    table = timeline(logs, remembering.scaling, 3)
    scaled = in_batches(modes, remembering.networks, table, np.arange(120))
    expected = remembering.scaling.logged_actions(scaled)[:, 0]
    same = pytest.approx(expected, abs=1e-3)

    assert remembering.choose(logs)[:, 0] == same
    shuffle = np.random.default_rng(0).permutation(120)
    assert remembering.act(visits[shuffle])[np.argsort(shuffle)] == same
    by_time = np.argsort(visits["t"], kind="stable")
    assert streamed(remembering, visits[by_time], 7)["rate"].to_numpy()[np.argsort(by_time)] == same
    episode = remembering.start()
    steps = [episode.act(visits[i].drop("id", "t"))[0] for i in range(5)]
    assert [*steps, episode.decide(visits[5])["rate"][0]] == pytest.approx(expected[:6], abs=1e-3)
    assert abs(remembering.start().act(visits[5])[0] - expected[5]) > 0.1
    assert remembering.act(visits[:0]).shape == (0,)


def test_episodes_without_ids_are_cut_at_their_flags(remembering, visits):
    flagged = replace(remembering, roles=Roles(terminal="done"))
    rows = visits.with_columns(done=pl.col("t") == 5).drop("id", "t")
    expected = pytest.approx(remembering.act(visits), abs=1e-3)
    assert streamed(flagged, rows, 7)["rate"].to_numpy() == expected


def test_an_unknown_past_is_refused(remembering, visits, monkeypatch):
    for rows in visits.drop("id"), visits[0].drop("id"), visits.drop("t"):
        with pytest.raises(ac.InputError, match=r"policy\.start\(\).*'id'"):
            remembering.act(rows)
    with pytest.raises(ac.InputError, match="one row at a time"):
        remembering.start().act(visits[:2])
    with pytest.raises(ac.InputError, match=r"row 6 .*Sort the rows"):
        streamed(remembering, visits[[0, 1, 4, 5, 2, 3]], 4)
    monkeypatch.setattr(pasts, "MOST_HELD_ROWS", 4)
    assert streamed(remembering, visits, 7)["rate"].to_numpy() == pytest.approx(
        remembering.act(visits), abs=1e-3
    )
    with pytest.raises(ac.InputError, match="Sort the rows"):
        streamed(remembering, visits.sort("t", "id"), 7)


def test_goals_are_one_for_all_or_one_a_row(untrained, masked, visits):
    policy = untrained(["x", "y", "lab", "pair"], "rate", encoding={"goal": ("pair[1]", "x")})
    rows, goals = visits[:5], visits[5:10]
    stated = np.column_stack([goals["pair"].to_numpy()[:, 1], goals["x"]])
    inputs, aims = (policy.scaling.inputs(policy.schema.encode(each)) for each in (rows, goals))
    direct = jax.jit(lambda: policy.networks.policy(inputs._replace(goal=aims)).mode())()
    expected = pytest.approx(policy.scaling.logged_actions(np.asarray(direct))[:, 0], abs=1e-3)
    for goal in goals, stated, {"X": stated[:, 1], "pair[1]": stated[:, 0]}:
        assert policy.act(rows, goal=goal) == expected
    assert streamed(policy, rows, 2, goals)["rate"].to_numpy() == expected
    one = policy.act(rows, goal=stated[0])
    assert one != expected
    assert one == pytest.approx(policy.act(rows, goal=stated[[0] * 5]))
    assert policy.start(goal=stated[0]).act(rows) == pytest.approx(one)
    for goal, message in [
        (None, "needs a goal"),
        (stated[:2], "2 goals for 5 rows"),
        (visits[:6], "6 goals for 5 rows"),
        (goals.drop("x"), "goal: there is no column 'x'"),
    ]:
        for call in policy.act, policy.decide:
            with pytest.raises(ac.InputError, match=message):
                call(rows, goal=goal)
    with pytest.raises(ac.InputError, match="not fitted to reach goals"):
        masked.act(rows, goal=stated)


@pytest.mark.parametrize("sample", [False, True])
def test_a_propensity_is_how_often_its_action_is_taken(masked, sample):
    row = pl.DataFrame({"y": [0.0], "site": ["3"], "offered": [["none", "shot"]]})
    rows = row[[0] * 20_000]
    decisions = masked.decide(rows, sample=sample, explore=0.2, seed=0)
    own = masked.probabilities(row)[0] if sample else masked.act(row) == masked.actions
    expected = dict(zip(masked.actions, 0.8 * own + [0.1, 0, 0.1], strict=True))
    groups = decisions.group_by("drug", "propensity").len().rows()
    assert sorted(drug for drug, _, _ in groups) == ["none", "shot"]
    for drug, propensity, count in groups:
        assert propensity == pytest.approx(expected[drug], abs=1e-5)
        assert count / 20_000 == pytest.approx(propensity, abs=0.01)
    assert masked.act(rows, sample=sample, explore=0.2, seed=0).tolist() == [*decisions["drug"]]
    assert streamed(masked, rows, 7000, chance=(sample, 0.2, 0))["drug"].equals(decisions["drug"])


def test_one_seed_draws_anew_at_each_step_of_an_episode(masked):
    row, episode = {"y": [0.0], "site": ["3"], "offered": [["none", "shot"]]}, masked.start()
    assert {episode.act(row, explore=1, seed=1)[0] for _ in range(20)} == {"none", "shot"}


def test_amounts_explore_within_bounds_and_claim_no_propensity(untrained, visits):
    policy, rows = untrained(["y"], ["drug", "dose"], allowed="offered"), visits[[*range(120)] * 20]
    decisions = policy.decide(rows, explore=0.25, seed=0, keep="offered")
    assert decisions.columns == ["offered", "drug", "dose", "explored", "supported"]
    assert all(drug in offered for offered, drug, *_ in decisions.rows())
    changed = decisions["dose"] != policy.decide(rows)["dose"]
    assert changed.to_list() == decisions["explored"].to_list()
    assert changed.mean() == pytest.approx(0.25, abs=0.03)
    quantiles = np.quantile(decisions["dose"].filter(changed), [0, 0.5, 1])
    assert quantiles == pytest.approx([0.1, 0.4, 0.7], abs=0.03)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"explore": 5}, "from 0 to 1"),
        ({"keep": "ID no"}, "no column 'ID no'"),
        ({"keep": ["id", "drug"]}, "'drug' cannot be kept"),
    ],
)
def test_bad_options_are_refused(masked, visits, options, message):
    with pytest.raises(ac.InputError, match=message):
        masked.decide(visits, **options)


def test_batch_sizes_share_a_few_compilations(masked, visits):
    rows = visits[[*range(120)] * 20]
    for count in *range(1, 40), 500, 2400:
        masked.act(rows[:count])
    assert max(each._cache_size() for each in masked._program._compiled.values()) <= 3
    assert pickle.loads(pickle.dumps(masked)).act(visits).tolist() == masked.act(visits).tolist()


def test_a_users_encoder_is_passed_again_and_never_imported(untrained, masked, visits, tmp_path):
    class Own(eqx.Module):
        weight: jax.Array

        def __call__(self, inputs):
            return inputs.numbers @ self.weight

    def mine(example, key, width=4):
        return Own(np.ones((1, width), np.float32))

    def saved(policy):
        for name, content in policy_files(policy).items():
            (tmp_path / name).write_bytes(content)
        return policy

    policy = saved(untrained(["y"], "rate", encoding={"custom": mine}))
    assert ac.load_policy(tmp_path, encoder=mine).act(visits) == pytest.approx(policy.act(visits))
    with pytest.raises(ac.InputError, match=r"your own encoder, 'mine'.*encoder="):
        ac.load_policy(tmp_path)
    with pytest.raises(ac.InputError, match="not those that were saved"):
        ac.load_policy(tmp_path, encoder=lambda example, key: mine(example, key, 5))
    saved(masked)
    with pytest.raises(ac.InputError, match="built-in encoder"):
        ac.load_policy(tmp_path, encoder=mine)
