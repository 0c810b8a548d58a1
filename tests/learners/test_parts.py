"""Each optional part where it matters, beside a control that fails without it."""

import equinox as eqx
import jax
import numpy as np
import polars as pl
import pytest
from samples import bandit, doses, one_step

import aftercast as ac
from aftercast.models.vision import Vision, randomly_shifted


def fitted(logs, learner, **options):
    return ac.fit(logs, learner, evaluate=False, **options).policy


def test_a_mixture_goes_round_an_obstacle_that_a_gaussian_hits():
    """Drivers pass on the left or the right. Within 0.5 of the obstacle they would crash."""
    rng = np.random.default_rng(0)
    obstacle = rng.uniform(-0.3, 0.3, 3000)
    steering = obstacle + rng.choice([-1, 1], 3000) + rng.normal(0, 0.15, 3000)
    reward = 1.0 * (np.abs(steering - obstacle) > 0.5)
    logs = ac.read_logs({"obs": obstacle, "action": steering, "reward": reward}, one_step=True)
    places = np.linspace(-0.3, 0.3, 100)

    def passes(components):
        policy = fitted(logs, ac.CRR(components=components))
        return np.mean(np.abs(policy.act(places) - places) > 0.5)

    assert passes(3) >= 0.95
    assert passes(1) <= 0.05


def corridors(episodes, seed, length=6):
    """A sign at the entrance says which way to turn at the far end."""
    rng = np.random.default_rng(seed)
    episode, step = np.divmod(np.arange(episodes * length), length)
    cue, turn = rng.choice([-1, 1], episodes)[episode], rng.choice([-1, 1], len(step))
    reward = 1.0 * (step == length - 1) * (turn == cue)
    columns = {"sign": 1.0 * cue * (step == 0), "step": step, "action": turn, "reward": reward}
    return pl.DataFrame(columns | {"episode": episode, "cue": cue})


@pytest.mark.parametrize(
    ("learner", "remembers"),
    [(ac.CRR(history=6), True), (ac.OneStep(frames=6), True), (ac.CRR(), False)],
    ids=["recurrent", "stacked", "feed-forward"],
)
def test_a_cue_is_remembered_only_with_a_past(learner, remembers):
    logs = ac.read_logs(corridors(600, 0), observe=["sign", "step"], ends="terminal")
    run = ac.fit(logs, learner, discount=1, steps=600, evaluate=learner.history > 1)
    fresh = corridors(200, 1)
    right = np.mean(run.policy.act(fresh)[5::6] == fresh["cue"][5::6].to_numpy())
    assert right >= 0.95 if remembers else abs(right - 0.5) < 0.1
    episode = run.policy.start()
    turns = [episode.act(row.select("sign", "step"))[0] for row in fresh[:6].iter_slices(1)]
    assert turns == run.policy.act(fresh[:6]).tolist()
    if run.evaluation:
        assert run.evaluation.verdict == "better"
        assert run.evaluation.policy.value == pytest.approx(1, abs=0.1)


def test_windows_never_cross_episodes():
    """Each episode's answer was shown only in the one before it."""
    frame = corridors(600, 0, length=2)
    frame = frame.with_columns(pl.col("sign").shift(-2, fill_value=0))
    logs = ac.read_logs(frame, observe=["sign", "step"], ends="terminal")
    policy = fitted(logs, ac.OneStep(frames=6), discount=1, steps=600)
    assert np.mean(policy.act(frame)[1::2] == frame["cue"][1::2].to_numpy()) < 0.6


def pictures(rows, seed):
    """A bright square lies left or right of the middle. A column says whether to go to it."""
    rng = np.random.default_rng(seed)
    images = rng.integers(60, size=(rows, 20, 20, 1), dtype=np.uint8)
    right, flee = rng.random((2, rows)) < [[0.5], [0.3]]
    for image, row, column in zip(images, *rng.integers(1, [[15], [6]], (2, rows)), strict=True):
        image[row : row + 3, column : column + 3] = 255
    images[right] = images[right, :, ::-1]
    best, action = np.where(right != flee, "right", "left"), rng.choice(["left", "right"], rows)
    table = {"camera": images, "flee": flee, "action": action, "reward": 1.0 * (action == best)}
    return table, best


def test_a_policy_from_pixels_beside_a_column(tmp_path):
    (table, _), (fresh, best) = pictures(1500, 0), pictures(300, 1)
    logs = ac.read_logs(table, observe=["camera", "flee"], one_step=True)
    assert logs.observations.images[0].dtype == np.uint8
    fitted(logs, ac.CRR(batch_size=64), steps=500, out=tmp_path)
    assert np.mean(ac.load_policy(tmp_path).act(fresh) == best) >= 0.95
    blind = fitted(ac.read_logs(table, observe="flee", one_step=True), ac.CRR(), steps=100)
    assert np.mean(blind.act(fresh) == best) < 0.6


def test_random_shifts_move_a_rows_frames_together():
    images = np.zeros((200, 2, 9, 9, 1), np.uint8)
    images[:, :, 4, 4] = 255
    shifted = np.asarray(randomly_shifted(images, jax.random.key(0), 1))
    assert shifted.dtype == np.uint8
    assert (shifted[:, 0] == shifted[:, 1]).all()
    assert {*shifted[:, 0].reshape(200, -1).argmax(1)} == {30, 31, 32, 39, 40, 41, 48, 49, 50}


def test_the_critic_weighted_policy_tilts_the_actor_once_more():
    """The actor has π ∝ exp(Q), so softmax(Q) among its draws gives exp(2Q)."""
    logs = {"obs": np.zeros(1000), "action": [0, 1] * 500, "reward": [0.0, 1.0] * 500}
    policy = fitted(ac.read_logs(logs, one_step=True), ac.CRR(temperature=1, critic_weighted=True))
    assert policy.probabilities([[0.0]])[0, 1] == pytest.approx(0.881, abs=0.015)


def test_the_published_configuration_learns():
    learner = ac.CRR.published(hidden=(32, 32), learning_rate=2e-3)
    assert (learner.network, learner.atoms, learner.components) == ("residual", 21, 5)
    policy = fitted(one_step(doses()), learner)
    assert np.abs(policy.act(doses(100, 5)) - 70).mean() < 8


class Sign(eqx.Module):
    weight: jax.Array

    def __init__(self, example, key):
        self.weight = jax.random.normal(key, (example.numbers.shape[1], 4))

    def __call__(self, inputs):
        return jax.numpy.sign(inputs.numbers) @ self.weight


def test_a_users_encoder_serves_the_learner_the_verdict_and_the_saved_policy(tmp_path):
    def fit():
        logs = one_step(bandit())
        return ac.fit(logs, ac.OneStep(encoder=Sign), steps=300, out=tmp_path, resume=True)

    assert fit().evaluation.verdict == "better"
    rows = {"x": [-1.0, 1.0, 3.0], "site": ["north"] * 3}
    for policy in ac.load_policy(tmp_path, encoder=Sign), fit().policy:
        assert policy.act(rows).tolist() == ["down", "up", "up"]
        assert np.array_equal(*policy.q_values(rows)[1:])


def treatments(rows, seed):
    """The best drug follows the sign of x, and the best dose is 70. Some may not have a shot."""
    rng = np.random.default_rng(seed)
    x, dose, may = rng.normal(size=rows), rng.uniform(0, 100, rows), rng.random(rows) < 0.7
    drug = np.where(may & (rng.random(rows) < 0.5), "shot", "pill")
    reward = ((drug == "shot") == (x > 0)) - ((dose - 70) / 40) ** 2 + rng.normal(0, 0.2, rows)
    allowed = [["pill", "shot"][: 1 + each] for each in may]
    return pl.DataFrame({"x": x, "drug": drug, "dose": dose, "reward": reward, "drugs": allowed})


@pytest.mark.parametrize(
    "learner", [ac.CRR(), ac.OneStep(), ac.CQL(), ac.IQL()], ids=lambda each: each.name
)
def test_an_action_of_a_choice_and_an_amount(learner):
    roles = {"observe": "x", "action": ["drug", "dose"], "allowed": "drugs", "one_step": True}
    run = ac.fit(ac.read_logs(treatments(4000, 0), **roles), learner, evaluate=learner == ac.CRR())
    fresh = treatments(500, 1)
    drug, dose = run.policy.act(fresh).T
    may = fresh["drugs"].list.len().to_numpy() == 2
    right = (drug == "shot") == (fresh["x"].to_numpy() > 0)
    assert (drug[~may] == "pill").all()
    assert right[may].mean() > 0.85
    assert abs(np.median(dose) - 70) < 10
    if run.evaluation:
        truth = np.mean(right - ((dose - 70) / 40) ** 2)
        assert run.evaluation.verdict == "better"
        assert run.evaluation.policy.low - 0.03 < truth < run.evaluation.policy.high + 0.03


def test_twelve_switches_are_learned_one_by_one():
    rng = np.random.default_rng(0)
    x, on = rng.normal(size=4000), rng.random((4000, 12)) < 0.5
    best = (x > 0)[:, None] == (np.arange(12) % 2 == 0)
    table = {f"action_{i}": column for i, column in enumerate(on.T)}
    logs = ac.read_logs(table | {"obs": x, "reward": 1.0 * (on == best).sum(1)}, one_step=True)
    assert np.mean(fitted(logs, ac.CRR()).act(x[:300]) == best[:300]) > 0.9


def test_convolutions_and_their_gradients_equal_those_of_jax():
    rng = np.random.default_rng(0)
    eye = Vision((15, 13, 2), [(3, 4, 2), (5, 3, 2)], rng)
    images, mix = rng.integers(256, size=(4, 15, 13, 2), dtype=np.uint8), rng.normal(size=(4, 64))

    def reference(eye, images):
        x = images / 127.5 - 1
        for layer, (_, kernel, stride) in zip(eye.layers, eye.convolutions, strict=True):
            # Where the stride divides the kernel, its weights lie in blocks of that size.
            block = 1 if kernel % stride else stride
            shape = (kernel // block, kernel // block, block, block, -1)
            weight = layer.weight.reshape(shape).swapaxes(1, 2)
            weight = weight.reshape(kernel, kernel, x.shape[-1], -1)
            layout = ("NHWC", "HWIO", "NHWC")
            x = jax.lax.conv_general_dilated(x, weight, (stride,) * 2, "VALID", None, None, layout)
            x = jax.nn.relu(x + layer.bias)
        return jax.numpy.tanh(eye.output.normalized(x.reshape(4, -1)))

    def result(look):
        with jax.default_matmul_precision("highest"):
            found = jax.jit(jax.value_and_grad(lambda eye: (mix * look(eye, images)).sum()))(eye)
        return np.concatenate([np.ravel(each) for each in jax.tree.leaves(found)])

    assert result(Vision.__call__) == pytest.approx(result(reference), abs=1e-3)
