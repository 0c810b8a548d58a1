"""Images stay uint8 from any format to the networks."""

import json

import h5py
import numpy as np
import pandas as pd
import polars as pl
import pytest

from aftercast.cli import main
from aftercast.errors import InputError
from aftercast.logs import Schema, read_logs

PIXELS = np.random.default_rng(0).integers(256, size=(7, 8, 10, 3), dtype=np.uint8)
STEPS = {"action": np.arange(6) % 2, "reward": np.arange(6.0), "timeout": np.arange(6) % 3 == 2}
TABLE = {"obs": PIXELS[:6]} | STEPS


def test_images_are_not_copied():
    logs = read_logs(TABLE | {"speed": np.arange(6.0)}, observe=["speed", "obs"])
    observation, [images] = logs.schema.observation, logs.observations.images
    assert (observation.image_names, observation.image_shapes) == (("obs",), ((8, 10, 3),))
    assert observation.number_names == ("speed",)
    assert images.dtype == np.uint8
    assert np.shares_memory(images, PIXELS)
    assert Schema.from_dict(json.loads(json.dumps(logs.schema.to_dict()))) == logs.schema


def test_frames_and_lists_of_images():
    lists = pl.DataFrame(TABLE).cast({"obs": pl.List(pl.List(pl.List(pl.UInt8)))})
    for source in lists, pd.DataFrame(STEPS | {"obs": list(PIXELS[:6])}):
        np.testing.assert_array_equal(read_logs(source).observations.images[0], PIXELS[:6])


@pytest.mark.parametrize(
    ("logged", "expected"),
    [
        (PIXELS[:6, ..., 0], PIXELS[:6, ..., :1]),
        (np.moveaxis(PIXELS[:6], -1, 1), PIXELS[:6]),
        (PIXELS[:6], PIXELS[:6]),
    ],
)
def test_each_layout_is_read_acted_on_and_given_back(logged, expected):
    logs = read_logs(STEPS | {"obs": logged})
    np.testing.assert_array_equal(logs.observations.images[0], expected)
    np.testing.assert_array_equal(logs.schema.observation.decode(logs.observations)["obs"], logged)
    for rows in logged, expected, logged.astype(int), {"obs": logged.tolist()}, list(logged):
        np.testing.assert_array_equal(logs.schema.encode(rows).images[0], expected)
    np.testing.assert_array_equal(logs.schema.encode(logged[4]).images[0], expected[4:5])


def test_what_is_not_the_logged_image_is_refused(refusal):
    schema = read_logs(TABLE).schema
    for rows in PIXELS / 255, PIXELS[:, :7], PIXELS.swapaxes(1, 2), PIXELS.astype(int) + 200:
        with pytest.raises(InputError, match="from 0 to 255"):
            schema.encode(rows)
    gap = pl.DataFrame(TABLE).with_columns(pl.when(pl.col("reward") != 3).then("obs"))
    assert "row 4 (index 3), column 'obs'" in refusal(gap)
    with pytest.raises(InputError, match="row 4"):
        schema.encode(gap)
    assert "frames=2" in refusal(TABLE, lag="obs")


def test_boards_and_masks_are_numbers():
    for cells in PIXELS[:6, :3, :3], PIXELS[:6] % 2, PIXELS[:6].astype(int):
        logs = read_logs(STEPS | {"obs": cells})
        np.testing.assert_array_equal(logs.observations.numbers, cells.reshape(6, -1))


def test_only_next_images_that_are_new_are_stored():
    logs = read_logs(TABLE | {"next_obs": PIXELS[1:]})
    assert logs.following.tolist() == [1, 2, 6, 4, 5, 7]
    for part in logs, logs.take(np.arange(6) % 3 != 1):
        [images], rows = part.observations.images, part.rewards.astype(int)
        np.testing.assert_array_equal(images[: len(part)], PIXELS[rows])
        np.testing.assert_array_equal(images[part.following], PIXELS[rows + 1])


def test_a_policy_that_took_pixels_for_numbers_still_reads_them():
    logged = np.moveaxis(PIXELS[:6], -1, 1)
    flat = logged.reshape(6, -1)
    old = read_logs(STEPS | {"obs": flat}).schema
    assert old.to_dict()["version"] == 1
    conformed = read_logs(STEPS | {"obs": logged}).conform(old).observations
    for observations in conformed, old.encode(logged), old.encode({"obs": logged}):
        np.testing.assert_array_equal(observations.numbers, flat)
        assert observations.images == ()


def test_d3rlpy_puts_channels_first(tmp_path, capsys):
    stack = np.random.default_rng(0).integers(256, size=(6, 12, 8, 10), dtype=np.uint8)
    with h5py.File(tmp_path / "logs.h5", "w") as file:
        file.update(columns=["observations"], num_episodes=1, observations_0=stack)
        file.update(actions_0=STEPS["action"], rewards_0=STEPS["reward"], terminated_0=True)
    [images] = read_logs(tmp_path / "logs.h5").observations.images
    np.testing.assert_array_equal(images, np.moveaxis(stack, 1, -1))
    assert main(["inspect", str(tmp_path / "logs.h5")]) == 0
    assert "image, 8 high and 10 wide, channels: 12" in capsys.readouterr().out


def test_an_image_that_never_varies_is_a_concern():
    still = read_logs(STEPS | {"obs": PIXELS[[0] * 6]})
    assert any("learned from 'obs'" in concern for concern in still.concerns())
    assert not any("learned from" in concern for concern in read_logs(TABLE).concerns())


def test_minari_keeps_each_episodes_last_image(tmp_path, monkeypatch):
    minari = pytest.importorskip("minari")
    from gymnasium import spaces
    from minari.data_collector import EpisodeBuffer

    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    # Plain greys, which survive Minari's JPEG encoding.
    greys = np.broadcast_to(np.uint8([40, 120, 200])[:, None, None, None], (3, 32, 32, 3)).copy()
    ends = {"terminations": [False, False], "truncations": [False, True]}
    episode = EpisodeBuffer(observations=greys, actions=[0, 1], rewards=[1.0, 2.0], **ends)
    sees, does = spaces.Box(0, 255, (32, 32, 3), np.uint8), spaces.Discrete(2)
    with pytest.warns(UserWarning, match="None"):
        minari.create_dataset_from_buffers(
            "toy/see-v0", [episode], observation_space=sees, action_space=does
        )
    np.testing.assert_array_equal(read_logs("toy/see-v0").observations.images[0], greys)
