import json
from contextlib import suppress
from pathlib import Path

import h5py
import numpy as np
import polars as pl
import pytest
from samples import bandit, play, random_mdp

import aftercast as ac
from aftercast import tabular
from aftercast.cli import main
from aftercast.evaluation import fingerprints
from aftercast.logs import write_table
from aftercast.stores import dealing
from aftercast.training.streaming import Rotation, Rotations
from aftercast.training.trainer import Trainer
from aftercast.training.updates import Schedule

RELEASED = Path(__file__).parent / "released"


@pytest.fixture(autouse=True)
def small(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    for name, rows in ("BATCH_ROWS", 170), ("PILE_ROWS", 150), ("BLOCK_ROWS", 50):
        monkeypatch.setattr(dealing, name, rows)


def visits(rows=600):
    """The last rows bring a new label, a new action, a gap and the largest dose."""
    rng, index = np.random.default_rng(0), np.arange(rows)
    drug = [*rng.choice(["pill", "rest"], rows - 1), "brew"]
    return pl.DataFrame(
        {
            "id": [f"p{i}" for i in index // 6],
            "ward": index // 30,
            "t": index,
            "x": [*rng.normal(size=rows - 1).round(4), None],
            "site": [*rng.choice(["north", "south"], rows - 1), "east"],
            "drug": drug,
            "open": [sorted({each, "rest"}) for each in drug],
            "dose": [*rng.random(rows - 1).round(4), 5.0],
            "reward": index / 8,
            "over": index % 12 == 11,
            "paused": index % 12 == 5,
        }
    )


def transitions(*parts):
    """Every row with its sequel, in the user's own terms. The reward tells rows apart."""
    frames = []
    for logs in parts:
        seen = logs.schema.observation.decode(logs.observations)
        if logs.observations.allowed is not None:
            labels = np.array(logs.schema.action.labels).ravel()
            allowed = [" ".join(sorted(labels[row])) for row in logs.observations.allowed]
            seen = seen.with_columns(allowed=pl.Series(allowed))
        following = pl.Series(logs.following).replace(-1, None)
        frames.append(
            pl.DataFrame([*seen[: len(logs)], *logs.schema.action.frame(logs.actions)])
            .with_columns(seen.select(pl.all().gather(following).name.prefix("next ")))
            .with_columns(reward=logs.rewards, terminal=logs.terminal)
            .with_columns(key=logs.episode_keys[logs.row_episodes()])
        )
    return pl.concat(frames).sort("reward")


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
@pytest.mark.parametrize(
    "roles",
    [
        {"episode": "id", "time": "t", "terminal": "over", "action": "drug", "allowed": "open"},
        {"episode": "id", "time": "t", "group": "ward", "ends": "timeout", "action": "dose"},
        {"terminal": "over", "timeout": "paused", "action": ["drug", "dose"], "lag": "reward"},
        {"one_step": True, "action": "drug", "action_cost": {"brew": 1 / 16}},
        {"one_step": True, "action": "drug", "group": "ward", "time": "t"},
        {"terminal": "over", "action": "drug", "group": "ward", "time": "t"},
    ],
    ids=["ids", "groups", "flags", "prices", "one step in groups", "flags in groups"],
)
def test_a_store_holds_what_reading_whole_would(roles, suffix):
    frame = visits().sample(fraction=1, shuffle=True, seed=0) if "time" in roles else visits()
    write_table(frame, path := f"logs.{suffix}")
    roles = roles | {"observe": ["x", "site"]}
    whole, store = ac.read_logs(path, **roles), ac.convert(path, "store", **roles)
    assert (len(store.shards), store.schema) == (4, whole.schema)
    assert transitions(*store.shards).equals(transitions(whole))
    assert (store.roles, len(store)) == (whole.roles, 600)
    for name in "episodes", "groups", "transitions", "timeouts", "mean_return", "action_high":
        assert store.summary().get(name) == pytest.approx(whole.summary().get(name))
    keys = [{*shard.group_keys.tolist()} for shard in store.shards]
    assert sum(map(len, keys)) == len(set.union(*keys))
    # Each shard draws on the whole file, so that training never dwells on one era.
    assert all(np.ptp(shard.rewards) > 30 for shard in store.shards)
    assert isinstance(store.sample.observations.numbers.base, np.memmap)


def test_one_long_run_is_cut_into_blocks_and_at_its_gaps():
    frame = visits().with_columns(t=pl.col("t") + 1000 * (pl.col("t") >= 125))
    roles = {"observe": ["x", "site"], "action": "dose", "time": "t"}
    store = ac.convert(frame, "store", **roles)
    ours, whole = transitions(*store.shards), transitions(ac.read_logs(frame, **roles))
    cut = np.flatnonzero(ours["next site"].is_null())
    assert cut.tolist() == sorted([124, *range(49, 600, 50)])
    inside = ours["next site"].is_not_null()
    assert ours.drop("key").filter(inside).equals(whole.drop("key").filter(inside))
    assert store.sample.one_run
    with pytest.raises(ac.InputError, match=r"row 2 .*Sort the rows"):
        ac.convert(frame.reverse(), "other", **roles)


def test_lagged_decisions_that_stand_alone_keep_their_own_keys():
    roles = {"observe": "x", "lag": "reward", "action": "drug", "one_step": True, "time": "t"}
    ours = transitions(*ac.convert(visits(), "store", **roles).shards)
    assert ours["key"].equals(transitions(ac.read_logs(visits(), **roles))["key"])
    assert ours["previous_reward"].null_count() == 12  # once a block


def test_a_rare_fraction_among_whole_actions_is_not_taken_for_a_label():
    for row in range(0, 600, 150):
        frame = visits().with_columns(action=pl.Series(["0", "2"] * 300).scatter(row, "0.5"))
        write_table(frame, "logs.csv")
        with suppress(ac.InputError):
            store = ac.convert("logs.csv", f"store-{row}", observe="x", one_step=True)
            assert store.schema.action.kind == "continuous"


def test_a_rare_reward_in_any_shard_is_within_a_classifiers_reach():
    frame = bandit(600).with_columns(reward=pl.Series([1.0] * 599 + [1000.0]))
    shards = ac.convert(frame, "store", observe="x", one_step=True).shards
    shards = sorted(shards, key=lambda shard: shard.rewards.max())
    course = Trainer(shards[0], 0.9, 0, shards=shards)._course(ac.ClassifierAC(), 1)
    scaling = course.units.scaling
    assert scaling.logged_values(scaling.value_bounds)[1] == pytest.approx(1000)


def test_a_shards_turn_is_as_long_as_its_rows():
    rotation, schedule = Rotation(0, lambda index: index, (1000, 3000)), Schedule(90, 0, 0)
    assert [*rotation.turns(0, schedule, 100, None)] == [(0, 20), (1, 80), (0, 90)]
    assert [*rotation.turns(20, schedule, 100, None)] == [(1, 80), (0, 90)]


def test_hdf5_and_images_are_converted_in_batches():
    rng = np.random.default_rng(0)
    arrays = {
        "observations": rng.integers(256, size=(500, 12, 12, 3), dtype=np.uint8),
        "actions": rng.integers(3, size=500),
        "rewards": np.arange(500.0),
        "terminals": np.arange(500) % 10 == 9,
    }
    with h5py.File("logs.hdf5", "w") as file:
        file.update(arrays)
    for shard in ac.convert("logs.hdf5", "store").shards:
        rows = shard.rewards.astype(int)
        assert np.array_equal(shard.observations.images[0], arrays["observations"][rows])
    with h5py.File("logs.hdf5", "r+") as file:
        file["rewards"][400] = np.nan
    with pytest.raises(ac.InputError, match=r"row 401 .*'rewards'"):
        ac.convert("logs.hdf5", "other")
    assert sorted(path.name for path in Path().iterdir()) == ["logs.hdf5", "store"]


def test_training_draws_on_every_shard_and_reaches_the_exact_answer(monkeypatch):
    monkeypatch.setattr(dealing, "BATCH_ROWS", 10_000)
    monkeypatch.setattr(dealing, "PILE_ROWS", 6000)
    mdp, _, behavior = random_mdp(0)
    roles = {"time": "step", "categorical": "state", "ends": "timeout"}
    store = ac.convert(play(0, 2000, 15), "store", **roles)
    loaded, load = set(), store._shard
    build = Rotations._replays_of
    monkeypatch.setattr(Rotations, "_replays_of", lambda self, i: loaded.add(i) or build(self, i))
    run = ac.fit(store, ac.CRR(temperature=0.5), discount=0.8, steps=3000)
    assert loaded == {0, 1, 2, 3}
    exact = tabular.crr(mdp, behavior, temperature=0.5).policy
    assert run.policy.probabilities({"state": range(4)}) == pytest.approx(exact, abs=0.04)
    assert run.evaluation.episodes == load(4).summary()["episodes"]
    assert run.evaluation.verdict == "better"


@pytest.mark.parametrize("most", [10**6, 200], ids=["all known", "a sample known"])
def test_the_commands_take_a_store_and_never_judge_on_its_training_rows(monkeypatch, capsys, most):
    monkeypatch.setattr(fingerprints, "MOST_SAMPLED_EPISODES", most)
    bandit(700).write_csv("logs.csv")

    def command(line, status=0):
        assert main(line.split()) == status
        said = capsys.readouterr()
        return said.err if status else said.out

    command("convert logs.csv --observe x site --one-step --out store")
    assert json.loads(command("inspect store --json"))["rows"] == 700
    command("fit store --learner crr --steps 200 --out run")
    assert "700" in Path("run/report.html").read_text()
    held = len(ac.Store("store").shards[-1])
    for source in "store", "logs.csv":
        assert json.loads(command(f"evaluate run {source} --json"))["episodes"] == held
    command("fit store --learner crr --steps 200 --no-evaluate --out all")
    assert "trained on all of these" in command("evaluate all store")
    assert "keeps the roles" in command("fit store --observe x --out other", 2)
    assert "last shard" in command("fit store --holdout 0.5 --out other", 2)
    assert "is a store" in command("act run store --out a.csv", 2)
    assert "exists" in command("convert logs.csv --observe x --one-step --out store", 2)


def test_a_damaged_or_newer_store_is_refused():
    ac.convert(bandit(300), "store", observe="x", one_step=True)
    manifest, rewards = Path("store/store.json"), Path("store/1/rewards.npy")
    rewards.write_bytes(rewards.read_bytes()[:-8])
    with pytest.raises(ac.InputError, match=r"damaged.*1/rewards\.npy"):
        ac.Store("store")
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"format": 99}))
    with pytest.raises(ac.InputError, match="Upgrade"):
        ac.Store("store")


def test_an_episode_too_large_for_a_shard_is_refused():
    frame = bandit(4000).with_columns(episode=0)
    with pytest.raises(ac.InputError, match="one episode or group"):
        ac.convert(frame, "store", observe="x", ends="timeout")


def test_a_store_of_every_released_format_opens_whole():
    for folder in RELEASED.iterdir():
        rows = transitions(*ac.Store(folder).shards).drop("key")
        assert rows.to_dicts() == json.loads((folder / "expected.json").read_text())
