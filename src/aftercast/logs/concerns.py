"""What in valid logs is likely to hurt a policy learned from them."""

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from aftercast.errors import InputError
from aftercast.logs.columns import Column
from aftercast.logs.dates import read_time
from aftercast.logs.observations import Observations, ObservationSchema, part_names
from aftercast.logs.prices import prices
from aftercast.logs.spelling import name_key
from aftercast.logs.table import Table
from aftercast.logs.wording import listed, option, quoted

if TYPE_CHECKING:
    from aftercast.logs.dataset import Logs

_SAMPLED_ROWS, _SAMPLED_CELLS = 20_000, 2_000_000
# With fewer examples than this, a pattern may be chance and an estimate is mostly noise.
_FEW = 30
# A column that accounts for this share of an outcome all but determines it.
_DETERMINED = 0.95


def concerns(logs: "Logs") -> list[str]:
    width = logs.observations.numbers.shape[1] + logs.observations.codes.shape[1]
    size = min(len(logs), _SAMPLED_ROWS, _SAMPLED_CELLS // max(width, 1))
    sample = np.random.default_rng(0).choice(len(logs), size, replace=False)
    return [
        *_leaks(logs, sample),
        *_actions(logs),
        *_episodes(logs),
        *_observed(logs, sample),
        *_overlooked(logs),
        *logs.notes,
    ]


def _values(logs: "Logs", sample: NDArray[np.int64]) -> Iterator[tuple[str, str, NDArray[Any]]]:
    """Each observed number or code in the sample, after its column's name and its own."""
    (numbers, codes, *_), features = logs.observations, logs.schema.observation.features
    schema = ObservationSchema(tuple(feature for feature in features if not feature.image))
    sampled = Observations(numbers[sample], codes[sample])
    for feature, values in zip(schema.features, schema.split(sampled), strict=True):
        for name, part in zip(part_names(feature.name, feature.width), values.T, strict=True):
            yield feature.name, name, part


def _ranks(values: NDArray[Any]) -> NDArray[np.float64]:
    """From 0 to 1, ties together. Ranks tame heavy tails, and stress whether a rare reward came."""
    _, which, counts = np.unique(values, return_inverse=True, return_counts=True)
    return np.asarray((counts.cumsum() - counts / 2)[which] / len(values))


def _bins(values: NDArray[Any]) -> NDArray[np.intp]:
    """Codes and small sets of numbers as they are; other numbers by rank."""
    distinct, which = np.unique(values, return_inverse=True)
    most = min(64, len(values) // 5)
    if values.dtype.kind != "f" or len(distinct) <= most:
        return which
    return (_ranks(values) * most).astype(np.intp)


def _explained(bins: NDArray[np.intp], outcome: NDArray[Any]) -> float:
    """The share of an outcome's spread that the other rows of the same bin account for."""
    others = np.bincount(bins)[bins] - 1
    if outcome.dtype.kind == "f":
        outcome = outcome - outcome.mean()
        guess = (np.bincount(bins, outcome)[bins] - outcome) / np.maximum(others, 1)
        left, spread = np.mean((outcome - guess) ** 2), outcome.var()
    else:
        _, pair, counts = np.unique(
            bins * (int(outcome.max()) + 1) + outcome, return_inverse=True, return_counts=True
        )
        left = 1 - np.mean((counts[pair] - 1) / np.maximum(others, 1))
        spread = 1 - np.sum((np.bincount(outcome) / len(outcome)) ** 2)
    return float(1 - left / spread) if spread > 0 else 0.0


def _leaks(logs: "Logs", sample: NDArray[np.int64]) -> Iterator[str]:
    if len(sample) < _FEW:
        return
    action, actions, roles = logs.schema.action, logs.actions[sample], logs.roles
    outcomes = {"action": [actions]}
    if action.kind != "discrete":
        options = action.options(actions).T[:32] if action.kind == "mixed" else ()
        outcomes["action"] = [*map(_ranks, actions.T[: min(32, len(action.low))]), *options]
    if logs.rewards is not None:
        rewards = logs.rewards[sample]
        if roles.action_cost:
            rewards = (rewards + prices(action, roles.action_cost, actions)).round(9)
        outcomes["cost" if roles.cost else "reward"] = [_ranks(rewards)]
    found: dict[tuple[str, str], str] = {}
    lagged = {feature.name for feature in logs.schema.observation.features} - {*roles.observe}
    for column, name, values in _values(logs, sample):
        bins = _bins(values)
        for outcome, parts in outcomes.items():
            # One place in a state vector often sets the reward, as speed does for a runner.
            suspect = column not in lagged and (outcome == "action" or name == column)
            if suspect and any(_explained(bins, part) >= _DETERMINED for part in parts):
                found.setdefault((column, outcome), name)
    for (column, outcome), name in found.items():
        otherwise = "the logs follow a rule" if outcome == "action" else "all is well"
        yield (
            f"{quoted(name)} all but determines the same row's {outcome}, so it is probably a "
            f"leak. If it was recorded after the decision, use {option('lag', column)} or leave "
            f"it out; if it was known before, {otherwise}."
        )
    if named := [n for n in roles.observe if re.fullmatch(r"next_.*|.*_next|dones?", name_key(n))]:
        yield f"Going by the name, {listed(named)} came after the decision. If so, leave it out."


def _actions(logs: "Logs") -> Iterator[str]:
    action = logs.schema.action
    if action.kind != "discrete":
        names = action.continuous if action.kind == "mixed" else action.columns
        fixed = [
            name for name, part in zip(names, logs.actions.T, strict=False) if not np.ptp(part)
        ]
        parts = [(choice.columns[0], choice.labels, n) for choice, n in logs.choice_counts()]
        if fixed := fixed + [name for name, _, counts in parts if counts.max() == len(logs)]:
            yield f"There is no variety in {listed(fixed)}, so the logs cannot show a better value."
        if rare := [f"{name}:{own[i]}" for name, own, n in parts for i in np.flatnonzero(n < _FEW)]:
            yield f"Some options were taken under {_FEW} times, too few to judge: {listed(rare)}."
        if parts and logs.propensity is not None:
            yield "The propensity is not used, since the parts of the action are chosen one by one."
        return
    [(_, counts)] = logs.choice_counts()
    if counts.max() >= 0.99 * len(logs):
        yield (
            f"There is {'no' if counts.max() == len(logs) else 'little'} variety in the actions: "
            f"{counts.max() / len(logs):.1%} are {quoted(action.labels[counts.argmax()])}. A "
            "policy can only improve on choices that were sometimes made differently."
        )
    if rare := [a for a, count in zip(action.labels, counts, strict=True) if count < _FEW]:
        yield f"Some actions were taken under {_FEW} times, too few to judge: {listed(rare)}."
    if logs.propensity is not None:
        if (logs.propensity == 1).all():
            yield "Every propensity is 1: the logs follow a rule and never show the alternatives."
        elif np.ptp(logs.propensity) == 0 and logs.observations.allowed is None:
            stated = logs.propensity[0]
            noise = 5 * np.sqrt(stated * (1 - stated) / len(logs)) + 0.01
            if np.abs(counts[counts > 0] / len(logs) - stated).max() > noise:
                yield (
                    f"The propensity is {stated:.3g} throughout, but the actions' shares run from "
                    f"{counts.min() / len(logs):.3g} to {counts.max() / len(logs):.3g}. Estimates "
                    "will be biased unless it is the probability of each row's own action."
                )


def _episodes(logs: "Logs") -> Iterator[str]:
    lengths, last = np.diff(logs.starts), logs.starts[1:] - 1
    if logs.rewards is None:
        yield f"There is no reward. Most learners need {option('reward')} or {option('cost')}."
    elif np.ptp(logs.rewards) == 0 and np.ptp(lengths) == 0:
        yield "Every episode earns the same, so no action can look better than another."
    units = len(np.unique(logs.group_keys[:1_000_000]))
    if units < _FEW and not logs.one_run:
        kind = "groups" if logs.roles.group else "episodes"
        yield f"The logs have too few independent {kind} ({units}) for a confident verdict."
    longest = int(lengths.max())
    piled = int((logs.terminal[last] & (lengths == longest)).sum())
    nearly = int((lengths == longest - 1).sum())
    piles_up = longest > 1 and piled >= max(5, 0.05 * len(lengths), 3 * nearly)
    if piles_up and not _end_is_observed(logs, last[lengths == longest]):
        yield (
            f"{piled:,} of {len(lengths):,} episodes end in a terminal at exactly step {longest}, "
            f"and none lasts longer. If that is a time limit, add {option('time_limit', longest)}; "
            "if the process really ends there, observe the step."
        )
    unknown = int((~logs.terminal & (logs.following < 0)).sum())
    if unknown > 0.2 * len(logs):
        yield (
            f"{unknown:,} of {len(logs):,} rows end in a timeout with no next observation, so "
            f"their rewards teach nothing. Add {option('next_observe')}, or "
            f"{option('ends', 'terminal')} if nothing could follow them."
        )
    jumps = int((logs.following >= len(logs)).sum() - (logs.following[last] >= 0).sum())
    if jumps:
        yield (
            f"In {jumps:,} rows the next observation is not what the episode's next row observes. "
            "Check that the rows are in order and that every episode's end is marked."
        )


def _end_is_observed(logs: "Logs", ends: NDArray[np.int64]) -> bool:
    """Whether some column, such as the day of the week, singles out these last rows."""
    others = np.setdiff1d(np.arange(min(len(logs), _SAMPLED_ROWS)), ends)
    pairs = zip(_values(logs, ends[:_SAMPLED_ROWS]), _values(logs, others), strict=True)
    return any(not np.ptp(end) and end[0] not in other for (*_, end), (*_, other) in pairs)


def _observed(logs: "Logs", sample: NDArray[np.int64]) -> Iterator[str]:
    constant, gaps, ids, extreme = [], [], [], []
    for column, name, values in _values(logs, sample):
        distinct = len(np.unique(values))
        if distinct == 1 and len(sample) == len(logs) > 1:
            constant.append(name)
        if values.dtype.kind != "f":
            ids += [name] if distinct > max(_FEW, len(sample) / 2) else []
            continue
        known = values[~np.isnan(values)]
        if len(known) < len(values) and column in logs.roles.observe:
            gaps.append(name)
        if len(known):
            low, high = np.quantile(known.astype(float), [0.05, 0.95])
            extreme += [name] if np.ptp(known) > 1000 * (high - low) > 0 else []
    for name, images in zip(
        logs.schema.observation.image_names, logs.observations.images, strict=True
    ):
        if len(logs) > 1 and all(np.array_equal(images[0], image) for image in images):
            constant.append(name)
    for names, sentence in (
        (ids, "Most categories of {} occur once, as ids do. Leave out what will not recur."),
        (
            extreme,
            "A few values of {} lie far out. Check that they do not stand for 'unknown'.",
        ),
        (gaps, "Some values of {} are missing. The policy is told so, and may act on it."),
        (constant, "Nothing can be learned from {}: the value never varies."),
    ):
        if names:
            yield sentence.format(listed(names))


def _overlooked(logs: "Logs") -> Iterator[str]:
    """Unused columns whose names suggest a role."""
    for name in logs.unused.columns:
        key = name_key(name)
        if logs.propensity is None and re.fullmatch("propensity(_score)?|pscore|action_prob", key):
            yield (
                f"{quoted(name)} has no role. If it is the probability of the logged action, "
                f"{option('propensity', name)} makes the verdict much more trustworthy."
            )
        clock = re.fullmatch("t|time|step|time_?step|timestamp|date|datetime|day", key)
        if clock and logs.time is None and _runs_backwards(logs, name):
            yield (
                f"Rows were taken in file order, in which {quoted(name)} sometimes runs backwards. "
                f"If it orders them, add {option('time', name)}."
            )


def _runs_backwards(logs: "Logs", name: str) -> bool:
    try:
        time, _ = read_time(Column.of(Table("", logs.unused.head(_SAMPLED_ROWS)), name), None)
    except InputError:
        return False
    return not np.isin(np.flatnonzero(np.diff(time) < 0) + 1, logs.starts).all()
