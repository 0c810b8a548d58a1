"""What the policy does on the held-out rows, beside what was logged."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from aftercast.evaluation.result import Decisions
from aftercast.report.situations import situations
from aftercast.report.wording import label, number, percent

_MOST_ROWS, _MOST_CELLS = 5000, 2_000_000
_MOST_LISTED, _MOST_TARGETS, _MOST_PARTS = 12, 6, 3


class Rule(NamedTuple):
    conditions: list[tuple[str, str]]
    share: float
    logged: list[tuple[str, str]]  # what was done, and a note on it
    policy: list[tuple[str, str]]


def choices(decisions: Decisions) -> dict[str, Any]:
    """How each discrete action's share changes, and where."""
    logs, actions, _ = decisions
    assert logs.schema.action.kind == "discrete"
    labels = logs.schema.action.labels
    logged, policy = (
        np.bincount(taken, minlength=len(labels)) / len(logs) for taken in (logs.actions, actions)
    )
    common = np.argsort(-np.maximum(logged, policy), kind="stable")

    def usual(taken: NDArray[Any]) -> list[tuple[str, str]]:
        shares = np.bincount(taken) / len(taken)
        first = np.argsort(-shares, kind="stable")[: 1 if shares.max() >= 0.8 else 2]
        return [(label(labels[a]), f"in {percent(shares[a])}") for a in first if shares[a]]

    return {
        "parts": [],
        "abridged": False,
        "changed": float(np.mean(actions != logs.actions)),
        "shares": [(labels[a], logged[a], policy[a]) for a in np.sort(common[:_MOST_LISTED])],
        "unlisted": len(common[_MOST_LISTED:]),
        "never": [labels[a] for a in common if not policy[a]],
        "rules": _rules(decisions, lambda taken: taken[:, None] == common[:_MOST_TARGETS], usual),
    }


def amounts(decisions: Decisions) -> dict[str, Any]:
    """How the parts of a continuous or mixed action that move most change, and where."""
    logs, actions, _ = decisions
    actions, action = actions.reshape(logs.actions.shape), logs.schema.action
    names, rows = (
        action.continuous if action.kind == "mixed" else action.columns,
        _sample(decisions),
    )
    choices = action.choices if action.kind == "mixed" else ()
    # Each part's name, and its places in the vector: one for an amount, or one an option.
    names, count = (*names, *(choice.columns[0] for choice in choices)), len(names)
    sizes = [1] * count + [len(choice.labels) for choice in choices]
    places = np.split(np.arange(sum(sizes)), np.cumsum(sizes)[:-1])
    spread = logs.actions[rows].std(0, dtype=float)
    scale = np.where(spread > 0, spread, np.inf)
    scale[count:] = 1
    moves = np.abs(actions[rows] - logs.actions[rows]).mean(0, dtype=float) / scale
    moved = np.argsort([-moves[own].sum() for own in places], kind="stable")
    shown, listed = np.sort(moved[:_MOST_PARTS]), np.sort(moved[:_MOST_LISTED])
    notes = [f"for {label(name)}" for name in names] if len(names) > 1 else [""]
    targets = np.hstack([places[p][np.argsort(-moves[places[p]])[:_MOST_TARGETS]] for p in shown])

    def typical(means: NDArray[Any], part: int) -> tuple[str, str]:
        if part < count:
            return number(means[part], spread[part]), notes[part]
        shares = means[places[part]]
        commonest = choices[part - count].labels[shares.argmax()]
        return label(commonest), f"{notes[part]} in {percent(shares.max())}"

    def extent(taken: NDArray[Any], part: int) -> list[str]:
        values = taken[:, part].astype(float)
        return [number(x, spread[part]) for x in (values.mean(), values.min(), values.max())]

    logged, policy = (taken.mean(0, dtype=float) for taken in (logs.actions, actions))
    options = {
        place: f"{label(choice.columns[0])}: {label(own)}"
        for choice, own_places in zip(choices, places[count:], strict=True)
        for place, own in zip(own_places, choice.labels, strict=True)
    }
    changed = sorted(options, key=lambda place: -abs(policy[place] - logged[place]))
    return {
        "parts": [
            (names[p], extent(logs.actions, p), extent(actions, p)) for p in listed if p < count
        ],
        "other_parts": count - int(np.sum(listed < count)),
        "shares": [(options[p], logged[p], policy[p]) for p in sorted(changed[:_MOST_LISTED])],
        "unlisted": len(changed[_MOST_LISTED:]),
        "never": [name for place, name in options.items() if not policy[place]],
        "abridged": len(shown) < len(names),
        "rules": _rules(
            decisions._replace(actions=actions),
            lambda taken: (taken / scale)[:, targets],
            lambda taken: [typical(taken.mean(0, dtype=float), part) for part in shown],
        ),
    }


def gaps(decisions: Decisions) -> list[tuple[list[tuple[str, str]], float, float]]:
    """Where unsupported decisions gather: the conditions, their share of all, and their rate."""
    rows = _sample(decisions)
    unsupported = decisions.unsupported[rows]
    found = [
        (conditions, len(members) / len(rows), float(unsupported[members].mean()))
        for conditions, members in situations(decisions.logs, rows, unsupported[:, None])
    ]
    usual = max(0.05, unsupported.mean())
    return sorted((gap for gap in found if gap[0] and gap[2] > usual), key=lambda gap: -gap[2])


def _rules(
    decisions: Decisions,
    as_numbers: Callable[[NDArray[Any]], NDArray[Any]],
    usual: Callable[[NDArray[Any]], list[tuple[str, str]]],
) -> list[Rule]:
    rows = _sample(decisions)
    logged, policy = decisions.logs.actions[rows], decisions.actions[rows]
    # The logged actions count too, for a policy may differ by ignoring what they depend on.
    targets = np.hstack([as_numbers(policy), 0.5 * as_numbers(logged)])
    return [
        Rule(conditions, len(members) / len(rows), usual(logged[members]), usual(policy[members]))
        for conditions, members in situations(decisions.logs, rows, targets)
    ]


def _sample(decisions: Decisions) -> NDArray[np.intp]:
    """Random rows, since evenly spaced ones could all be the same step of an episode."""
    logs = decisions.logs
    most = np.clip(_MOST_CELLS // max(logs.observations.numbers.shape[1], 1), 300, _MOST_ROWS)
    return np.random.default_rng(0).choice(len(logs), min(len(logs), most), replace=False)
