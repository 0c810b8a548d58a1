"""From the options that were given to the exact columns of each role."""

import re
from dataclasses import replace
from fnmatch import fnmatchcase
from typing import Any

from aftercast.logs.roles import Roles
from aftercast.logs.spelling import name_key
from aftercast.logs.table import Table
from aftercast.logs.wording import listed, option, quoted

# A number makes one column of several; after a dot comes the key of a nested record.
_PART = r"(_?\d+|\[\d+\]|\..+)?"
_OBSERVATION = "(obs|observations?|states?)"
_CONVENTIONS = {
    "action": f"(act|acts|actions?){_PART}",
    "reward": r"rew|rews|rewards?|next\.reward",
    "episode": "(episode|eps|ep|trajectory|traj)_?(id|index|idx)|episode|trajectory",
    "terminal": "terminals?|terminateds?|terminations?|is_terminal",
    "timeout": "timeouts?|truncateds?|truncations?",
    "next_observe": f"((next|new)[_.]?{_OBSERVATION}|{_OBSERVATION}_next){_PART}",
    "observe": _OBSERVATION + _PART,
}
_SINGLE = ("reward", "cost", "time", "group", "terminal", "timeout", "propensity")
# In the order in which globs take their pick, so that "*" is left with what has no other role.
_SEVERAL = ("episode", "action", "next_allowed", "allowed", "next_observe", "lag", "observe")
# What is known only once the decision is made.
_OUTCOMES = ("action", "reward", "cost", "terminal", "timeout", "propensity")


def resolve(table: Table, roles: Roles) -> Roles:
    """`roles` with every glob, convention and other spelling replaced by the table's own names."""
    found = _columns(table, roles)
    resolved: dict[str, Any] = {role: tuple(found[role]) for role in (*_SEVERAL, "ignore")}
    for role in _SINGLE:
        if len(found[role]) > 1:
            raise table.error(
                f"{listed(found[role])} could each be the {role}. Name one, like "
                f"{option(role, found[role][0])}."
            )
        resolved[role] = found[role][0] if found[role] else getattr(roles, role)
    resolved["observe"] = observe = tuple(n for n in found["observe"] if n not in found["lag"])
    resolved["next_observe"] = _paired(table, observe, found["next_observe"], roles)
    observed = [*observe, *found["lag"]]
    categorical = {n for p in roles.categorical for n in _matches(table, p, "categorical")}
    for name in set(filter(None, map(table.find, roles.categorical))) - set(observed):
        raise table.error(
            f"{quoted(name)} is categorical but not observed. Add it to observe; for an "
            f"action, use {option('action_kind', 'discrete')}."
        )
    resolved["categorical"] = tuple(name for name in observed if name in categorical)
    if not roles.action and not roles.action_kind:
        resolved["action_kind"] = table.implied.get("action_kind")
    guessed = not roles.observe and not any(table.types[name].is_nested() for name in observe)
    roles = replace(roles, **resolved)
    _check_complete(table, roles)
    # In a table of customers, `state` is a place and not the whole observation.
    if guessed and len(unused := unused_columns(table, roles)) > 2 * len(observe):
        table.notes.append(
            f"Only {listed(observe + roles.lag)} is observed. If any of {listed(unused)} was known "
            f"before the decision, list it too in {option('observe', [*observe, 'COLUMN'])}."
        )
    timeouts_only = roles.timeout and not roles.terminal
    usual = "terminal" if roles.one_step or timeouts_only else "timeout"
    return replace(roles, ends=roles.ends or usual)  # type: ignore[arg-type]


def unused_columns(table: Table, roles: Roles) -> list[str]:
    used = {name for role in (*_SINGLE, *_SEVERAL, "ignore") for name in _given(roles, role)}
    return [name for name in table.names if name not in used]


def is_one_run(roles: Roles) -> bool:
    divided = roles.episode or roles.group or roles.one_step or roles.terminal or roles.timeout
    return bool(roles.time) and not divided


def _given(roles: Roles, role: str) -> tuple[str, ...]:
    value = getattr(roles, role)
    return value if isinstance(value, tuple) else (value,) if isinstance(value, str) else ()


def _matches(table: Table, pattern: str, role: str) -> list[str]:
    """The column of this name, the fields of the record of this name, or a glob's matches."""
    if name := table.find(pattern):
        return [name]
    globs = [name_key(pattern), f"{name_key(pattern)}.*"]
    names = [n for n in table.names if any(fnmatchcase(name_key(n), glob) for glob in globs)]
    return names or [table.require(pattern, f"for {role}")]


def _columns(table: Table, roles: Roles) -> dict[str, list[str]]:
    """Exact names come first, then conventions, and globs take what is left."""
    patterns = {role: _given(roles, role) for role in (*_SINGLE, *_SEVERAL)}
    if re.fullmatch(r"[\d./e-]+", str(roles.propensity)) and not table.find(str(roles.propensity)):
        patterns["propensity"] = ()
    found = {role: [n for p in patterns[role] if (n := table.find(p))] for role in patterns}
    # A misspelt name in `ignore` matters only if a glob or a convention could observe the column.
    exact = bool(roles.observe) and len(found["observe"]) == len(roles.observe)
    ignore = [p for p in roles.ignore if not exact or table.find(p) or "*" in p]
    found["ignore"] = [name for p in ignore for name in _matches(table, p, "ignore")]
    found["observe"] = [name for name in found["observe"] if name not in found["ignore"]]
    _check_clashes(table, found)

    taken = {name for role, names in found.items() for name in names if role != "lag"}
    for role in (*_CONVENTIONS, "time", "propensity"):
        if not getattr(roles, role) and not (role == "reward" and roles.cost):
            found[role] = _conventional(table, role, [n for n in table.names if n not in taken])
            taken.update(found[role])
    for role in (role for role in patterns if patterns[role]):
        # Anything can be lagged, and `ignore` also overrules a name in `observe`.
        barred = set(found["ignore"]) if role == "lag" else taken - set(found[role])
        names = []
        for pattern in patterns[role]:
            matches = _matches(table, pattern, role)
            names += [name for name in matches if name not in barred]
            if barred.issuperset(matches) and not set(found["ignore"]).issuperset(matches):
                raise table.error(f"{role}: every column like {quoted(pattern)} has another role.")
        found[role] = list(dict.fromkeys(names))
        taken.update(names)
    return found


def _conventional(table: Table, role: str, free: list[str]) -> list[str]:
    if role in table.implied:
        return [name for name in free if name == table.implied[role]]
    names = [
        n for n in free if role in _CONVENTIONS and re.fullmatch(_CONVENTIONS[role], name_key(n))
    ]
    # obs_0 and obs_1 belong together; obs and state, or action and action_1, may not.
    families = {re.sub(f"{_PART[:-1]}$", "*", name_key(name)) for name in names}
    if len(families) > 1 and role != "next_observe":
        raise table.error(
            f"{listed(names)} all have conventional names for {role}. Say which to use, like "
            f"{option(role, names[0])}."
        )
    return names


def _check_clashes(table: Table, found: dict[str, list[str]]) -> None:
    for role in _OUTCOMES:
        for name in set(found[role]) & set(found["observe"]) - set(found["lag"]):
            raise table.error(
                f"{quoted(name)} is the {role}, so it was not known before the decision. Take it "
                f"out of observe, or observe its previous value with {option('lag', name)}."
            )
    for name in set(found["action"]) & {*found["reward"], *found["cost"]}:
        raise table.error(f"{quoted(name)} cannot be both the action and what follows it.")


def _paired(
    table: Table, observe: tuple[str, ...], following: list[str], roles: Roles
) -> tuple[str, ...]:
    """The next observation's columns, in the order of the observed ones."""

    def stem(name: str) -> str:
        key = re.sub(r"(?<![a-z])(next|new)[_.]?|[_.]?next(?![a-z])", "", name_key(name))
        return re.sub(f"^{_OBSERVATION}(?![a-z])", "obs", key)

    stems = {stem(name): name for name in following}
    paired = [stems.get(stem(name)) for name in observe]
    if all(paired) and len(set(paired)) == len(observe):
        return tuple(name for name in paired if name)
    if not roles.next_observe:
        if following:
            table.notes.append(
                f"The next observation in {listed(following)} is not used, because it does not "
                f"cover every observed column. To use it, name {option('next_observe')} for each."
            )
        return ()
    if len(following) != len(observe):
        raise table.error(
            f"next_observe has {len(following)} columns ({listed(following)}) and observe has "
            f"{len(observe)} ({listed(observe)}). Give one for each, in the same order."
        )
    return tuple(following)


def _check_complete(table: Table, roles: Roles) -> None:
    """Ask at once for everything that is missing."""
    free = unused_columns(table, roles)
    done = next((n for n in free if re.fullmatch(r"(next\.|is_)?dones?", name_key(n))), "COLUMN")
    flagged = roles.terminal or roles.timeout
    flags = (
        f"{option('terminal', done)} flags rows after which the process ended, and "
        f"{option('timeout', done)} rows after which only the recording stopped"
    )
    needs = []
    if not roles.observe and not roles.lag:
        needs.append(
            f"What was known before each decision? {option('observe', ['COLUMN', 'GLOB*'])}"
        )
    if not roles.action:
        needs.append(f"What was decided? {option('action')}")
    if roles.action_cost and not (roles.reward or roles.cost):
        needs.append(f"What are the prices taken from? {option('reward')} or {option('cost')}")
    if roles.max_gap and not roles.time:
        needs.append(f"What is max_gap measured in? {option('time')}")
    if roles.next_allowed and not (roles.allowed and roles.next_observe):
        needs.append(
            f"What does next_allowed go with? {option('allowed')} and {option('next_observe')}"
        )
    if not (roles.one_step or flagged or roles.ends or is_one_run(roles)):
        if not (roles.episode or roles.group):
            needs.append(
                f"Which rows belong together? {option('episode')} if they share an id, "
                f"{option('time')} for one long run, or {option('one_step', True)} if each "
                "decision stands alone"
            )
        needs.append(
            f"How do episodes end, if they have several steps? {option('ends', 'terminal')} if "
            f"nothing could follow, or {option('ends', 'timeout')} if only the recording stopped. "
            f"If that varies, {flags}. If one flag covers both, make it the terminal and add "
            f"{option('time_limit', 200)} with your limit"
        )
    if not (roles.action or roles.reward or roles.cost or roles.action_cost):
        # Reading needs none, but whoever is asked for the action will be asked for this next.
        needs.append(f"What came of it, if that was logged? {option('reward')} or {option('cost')}")
    if needs:
        questions = "".join(f"\n- {need}." for need in needs)
        raise table.error(
            f"some roles are missing.{questions}\nThe columns are {listed(table.names, 40)}."
        )
