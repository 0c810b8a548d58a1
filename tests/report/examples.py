"""Evaluations made by hand, so that what the page should say is known."""

import html
import re

import numpy as np

from aftercast import CRR, read_logs
from aftercast.evaluation.result import (
    Constant,
    Decisions,
    Evaluation,
    HiddenCause,
    Interval,
    Period,
)
from aftercast.report import render

CURVES = {"step": [10, 20, 30], "actor loss": [1.2, 0.9, 0.8], "value": [3.0, 5.0, 5.5]}
HOSTILE = [
    "<script>document.title='run'</script>",
    "<img src=x onerror=\"document.title='run'\">",
    "</table>{{ 7 * 7 }}\u202e",
    "W" * 500,
]


def logs_of(observed, action, results=None, **roles):
    """One-step logs, unless `roles` say otherwise."""
    actions = action if isinstance(action, dict) else {"choice": action}
    rows = len(next(iter(actions.values())))
    results = np.random.default_rng(5).normal(size=rows) if results is None else results
    roles = {"one_step": True, "reward": "result", "observe": list(observed)} | roles
    return read_logs(observed | actions | {"result": results}, action=list(actions), **roles)


def page(logs, actions=None, unsupported=0.0, curves=CURVES, **changes):
    """`actions` are the policy's, in the logs' labels; by default it repeats the logs."""
    codes = logs.actions if actions is None else logs.schema.action.encode(actions)
    unsupported = np.zeros(len(logs)) + unsupported
    found = {
        "verdict": "better",
        "sentence": "The new policy is better than the logged decisions.",
        "discount": 1.0,
        "basis": "logged propensities",
        "objective": "cost" if logs.sign < 0 else "reward",
        "policy": Interval(120, 110, 130),
        "logged": Interval(100, 98, 102),
        "gain": Interval(20, 11, 29),
        "headline": "dr",
        "estimators": {"fqe": Interval(118, 116, 120), "dr": Interval(120, 110, 130)},
        "reasons": ["The whole interval is above zero."],
        "episodes": len(logs),
        "unsupported": float(unsupported.mean()),
        "decisions": Decisions(logs, codes, unsupported),
    }
    return render(Evaluation(**found | changes), logs, CRR(), curves)


def crowded_page():
    """Every section, with markup or a long word wherever the logs' text appears."""
    rng = np.random.default_rng(0)
    kind = rng.choice(HOSTILE, 800)
    logs = logs_of(dict.fromkeys(HOSTILE, kind), {"<i>act": rng.choice(HOSTILE, 800)})
    return page(
        logs,
        np.where(kind == HOSTILE[3], HOSTILE[0], kind),
        unsupported=kind == HOSTILE[1],
        sentence=f"It cannot be told. {HOSTILE[0]}",
        verdict="cannot tell",
        basis="assumes no hidden causes",
        reasons=HOSTILE,
        gain=Interval(123456789012.0, None, 923456789012.0),
        best_constant=Constant(HOSTILE[1], Interval(-5e10, -9e10, -1e10)),
        periods=[Period("2026-01-01T00:00:00", "2026-01-31T12:00:00", 400, Interval(2, 1, 3))],
        hidden_cause=HiddenCause(1.8, 1.0, HOSTILE),
    )


def text(document, section):
    inside = re.search(f'<section id="{section}"[^>]*>(.*?)</section>', document, re.S)[1]
    words = re.sub("<[^>]*>", " ", re.sub("</?[ab]( [^>]*)?>", "", inside))
    return " ".join(html.unescape(words).split())
