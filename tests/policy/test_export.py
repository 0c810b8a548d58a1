"""`export` checks itself on made-up rows. These tests feed the file as a server would."""

import json
import sys
from dataclasses import replace

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import onnx
import onnxruntime
import pytest

import aftercast as ac
from aftercast.policy.export import primitives

CHOOSING = {"critics": 2, "draws": 4, "components": 2}
NUMBERS = ["x", "y", "lab", "pair"]


@pytest.fixture
def served(tmp_path):
    def serve(policy):
        policy.export(tmp_path / "policy.onnx")
        onnx.checker.check_model(tmp_path / "policy.onnx", full_check=True)
        return onnxruntime.InferenceSession(tmp_path / "policy.onnx")

    return serve


def fed(session, policy, rows):
    observations = policy.schema.encode(rows)
    known = {"observation": observations.numbers, "allowed": observations.allowed}
    feed = {}
    for name in {each.name for each in session.get_inputs()} - {"state", "goal"}:
        cells = known[name] if name in known else rows[name].to_numpy()
        feed[name] = cells.astype(np.float32) if cells.dtype == float else cells
    return feed


def assert_same(outputs, expected):
    columns = [column for each in outputs for column in each.reshape(len(each), -1).T]
    for found, wanted in zip(columns, expected.reshape(len(expected), -1).T, strict=True):
        close = found.dtype == np.float32
        assert found.tolist() == (pytest.approx(list(wanted), abs=2e-3) if close else list(wanted))
        assert len(set(wanted)) > 1


@pytest.mark.parametrize(
    ("observe", "action", "options", "outputs"),
    [
        (NUMBERS, "dose", {"components": 3}, ["action"]),
        (NUMBERS, ["dose", "rate"], {"components": 2, "members": 2}, ["action"]),
        (["x", "y"], "drug", {"members": 2, "allowed": "offered"}, ["action"]),
        (["x", "y"], ["drug", "dose"], {"members": 2}, ["action.drug", "action.dose"]),
        (NUMBERS, ["dose", "rate"], CHOOSING | {"chooser": "softmax", "atoms": 5}, ["action"]),
        (["x", "site"], "ward", CHOOSING | {"chooser": "best", "body": "residual"}, ["action"]),
        (["lab", "site"], "drug", {"table_rows": 60, "allowed": "offered"}, ["action"]),
        (["scan", "y"], ["drug", "ward"], {"body": "plain"}, ["action.drug", "action.ward"]),
        (
            ["y"],
            ["drug", "dose"],
            CHOOSING | {"chooser": "best", "odds": True, "allowed": "offered"},
            ["action.drug", "action.dose"],
        ),
    ],
)
def test_the_file_acts_as_the_policy_does(
    untrained, served, visits, observe, action, options, outputs
):
    policy = untrained(observe, action, **options)
    session = served(policy)
    assert [each.name for each in session.get_outputs()] == outputs
    found, expected = session.run(None, fed(session, policy, visits)), policy.act(visits)
    assert_same(found, expected)
    assert len(outputs) > 1 or found[0].shape == expected.shape
    assert len(session.run(None, fed(session, policy, visits[:1]))[0]) == 1


@pytest.mark.parametrize("recurrent", [True, False])
def test_a_past_is_carried_as_explicit_state(untrained, served, visits, recurrent):
    observe = ["lab", "site"] if recurrent else ["scan"]
    policy = untrained(observe, "rate", encoding={"steps": 3, "recurrent": recurrent})
    session = served(policy)
    state, found = np.zeros((20, session.get_inputs()[-1].shape[1]), np.float32), []
    for rows in visits.partition_by("t"):
        action, state = session.run(None, fed(session, policy, rows) | {"state": state})
        found.append(action)
    assert_same([np.ravel(found, "F")], policy.act(visits))


def test_a_goal_is_an_input_in_the_order_named(untrained, served, visits):
    policy = untrained(NUMBERS, "rate", encoding={"goal": ("pair[1]", "x")})
    session, goals = served(policy), visits[np.arange(120)[::-1]]
    stated = np.column_stack([goals["pair"].to_numpy()[:, 1], goals["x"]]).astype(np.float32)
    found = session.run(None, fed(session, policy, visits) | {"goal": stated})
    assert_same(found, policy.act(visits, goal=goals))
    assert json.loads(session.get_modelmeta().custom_metadata_map["goal"]) == ["pair[1]", "x"]


def test_categories_are_forgiving_and_bounds_exact(untrained, served, visits):
    policy = untrained(["site", "y"], "dose", roles={"one_step": True, "action_bounds": [0, 0.8]})
    session = served(policy)
    sites = np.array(["  nORTH side ", "ÉVRY", "évry", "3.0", "Mars"], object)
    rows = {"site": sites, "y": np.zeros(5, np.float32)}
    (found,) = session.run(None, rows)
    assert_same([found], policy.act(rows))
    assert len(set(found)) == 4

    wild = eqx.tree_at(
        lambda n: n.actor.body.output.bias, policy.networks, np.full(3, 99, np.float32)
    )
    session = served(replace(policy, networks=wild))
    (found,) = session.run(None, fed(session, policy, visits))
    assert 0.8 >= float(found.max()) > 0.8 - 1e-6  # in float32, 0.8 rounds up


def test_the_file_keeps_to_allowed_actions_and_refuses_what_act_does(untrained, served):
    session = served(untrained(["y", "site"], "drug", allowed="offered"))
    rows = {"y": np.zeros(3, np.float32), "site": ["3"] * 3, "allowed": np.eye(3, dtype=bool)}
    assert session.run(None, rows)[0].tolist() == ["none", "pill", "shot"]
    for bad in {"y": rows["y"] * np.nan}, {"site": [""] * 3}, {"allowed": np.eye(3, k=1) > 0}:
        with pytest.raises(Exception, match="lacks a value"):
            session.run(None, rows | bad)


class Seeing(eqx.Module):
    convolution: eqx.nn.Conv2d
    norm: eqx.nn.LayerNorm
    attention: eqx.nn.MultiheadAttention

    def __init__(self, example, key):
        self.convolution = eqx.nn.Conv2d(1, 4, 3, stride=2, padding=1, key=key)
        self.norm, self.attention = eqx.nn.LayerNorm(9), eqx.nn.MultiheadAttention(3, 9, key=key)

    def __call__(self, inputs):
        def one(image):
            x = jax.nn.gelu(self.convolution(jnp.pad(image[1:], ((1, 0), (0, 0), (0, 0))).T / 255))
            x = eqx.nn.MaxPool2d(2, 2)(x) + eqx.nn.AvgPool2d(2, 2)(x)
            x = jax.vmap(self.norm)(x.reshape(4, 9))
            return jax.nn.softplus(self.attention(x, x, x)).ravel()[::-1]

        return jnp.hstack([jax.vmap(one)(inputs.images[0]), jax.nn.elu(inputs.numbers)])


def test_a_users_encoder_is_exported_too(untrained, served, visits):
    policy = untrained(["scan", "y"], "rate", encoding={"custom": Seeing})
    session = served(policy)
    assert_same(session.run(None, fed(session, policy, visits)), policy.act(visits))


def test_nothing_is_written_unless_it_agrees(untrained, tmp_path, monkeypatch):
    policy, path = untrained(NUMBERS, "dose", components=3), tmp_path / "policy.onnx"
    monkeypatch.setitem(primitives.RULES, "tanh", primitives.RULES["sin"])
    with pytest.raises(ac.InputError, match="differs from act"):
        policy.export(path)
    monkeypatch.delitem(primitives.RULES, "tanh")
    with pytest.raises(ac.InputError, match="`tanh`"):
        policy.export(path)
    with pytest.raises(ac.InputError, match=r"end the name in \.onnx"):
        policy.export(tmp_path / "policy.json")
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.raises(ac.InputError, match=r"\[onnx\]"):
        policy.export(path)
    assert not any(tmp_path.iterdir())
