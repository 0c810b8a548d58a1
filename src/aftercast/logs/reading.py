"""From a table and its roles to logs to learn from."""

from dataclasses import replace
from fractions import Fraction
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from aftercast.errors import InputError
from aftercast.logs import limits
from aftercast.logs.action_kinds import read_actions, stated_kind
from aftercast.logs.actions import Actions
from aftercast.logs.allowed import Chosen, leaves_none, match_allowed, read_allowed
from aftercast.logs.columns import Column
from aftercast.logs.dataset import Logs
from aftercast.logs.episodes import Episodes, arrange
from aftercast.logs.formats import open_table
from aftercast.logs.images import differ
from aftercast.logs.observations import Feature, Observations, ObservationSchema
from aftercast.logs.prices import prices
from aftercast.logs.resolving import is_one_run, resolve, unused_columns
from aftercast.logs.roles import Roles
from aftercast.logs.schema import Schema
from aftercast.logs.table import Table
from aftercast.logs.wording import option, quoted

LAGGED = "previous_{}"


def read_logs(source: Any, **options: Any) -> Logs:
    """Read and check logs of past decisions.

    `source` is a file, a folder, a glob, a Minari id, a pandas or Polars frame, or a dict of
    arrays. The options are the fields of `Roles`. Bad input raises `InputError`.
    """
    roles = Roles.from_dict(options)
    return logs_of(open_table(source, roles), roles)


def logs_of(table: Table, roles: Roles) -> Logs:
    if not table.height:
        raise table.error("it has no rows of data.")
    if table.height > limits.ROWS:
        raise table.error(
            f"it has {table.height:,} rows; the limit is {limits.ROWS:,}. Convert it to a store."
        )
    roles = resolve(table, roles)
    episodes = arrange(table, roles)
    table = episodes.table
    action, actions = read_actions(table, roles)
    rewards = _rewards(table, roles, action, actions)
    propensity = _propensity(table, roles.propensity)
    if propensity is not None and roles.propensity not in table.names:
        roles = replace(roles, propensity=float(propensity[0]))
    observation, observations, following = _observations(episodes, roles)
    schema, availability = Schema(observation, action), None
    if roles.allowed and action.kind != "continuous":
        schema = replace(schema, allowed=match_allowed(table, roles.allowed, action))
        availability = _availability(table, roles, action, actions, following)
        allowed = read_allowed(Table(table.source, availability), schema.allowed, action)
        observations = observations._replace(allowed=allowed)
    # What was inferred is now stated, so that another file is read the same way.
    inferred = observation.category_names
    categorical = tuple(n for n in roles.observe if n in inferred)
    categorical += tuple(n for n in roles.lag if LAGGED.format(n) in inferred)
    return Logs(
        source=table.source,
        roles=replace(stated_kind(roles, action), categorical=categorical),
        schema=schema,
        observations=observations,
        actions=actions,
        rewards=rewards,
        sign=-1.0 if roles.cost else 1.0,
        following=following,
        terminal=episodes.terminal,
        starts=episodes.starts,
        episode_keys=episodes.keys,
        group_keys=episodes.group_keys,
        time=episodes.time,
        calendar=episodes.calendar,
        one_run=is_one_run(roles) or bool(roles.time and len(episodes.starts) == 2),
        propensity=propensity,
        unused=table.select(unused_columns(table, roles)),
        availability=availability,
        notes=tuple(dict.fromkeys(table.notes)),
    )


def _rewards(
    table: Table, roles: Roles, action: Actions, actions: NDArray[Any]
) -> NDArray[np.float64] | None:
    if not (name := roles.reward or roles.cost):
        return None
    column = Column.of(table, name).items()
    if (column.width or 1) > 1:
        raise column.error(f"has {column.width} values a row. Combine them in one number.")
    rewards = column.required_numbers("cost" if roles.cost else "reward").astype(np.float64)
    rewards = 0 - rewards if roles.cost else rewards
    if roles.action_cost:
        rewards -= prices(action, roles.action_cost, actions)
    return rewards


def _propensity(table: Table, given: str | float | None) -> NDArray[np.float64] | None:
    if given is None:
        return None
    if given in table.names:
        column = Column.of(table, str(given))
        values = column.required_numbers("propensity").astype(np.float64)
        column.refuse(
            (values <= 0) | (values > 1 + 1e-6),
            "is not a propensity, which is above 0 and at most 1. Give the probability of the "
            "logged action, not a percentage or a logarithm.",
        )
        return np.minimum(values, 1)
    try:
        value = float(Fraction(given) if "/" in str(given) else given)
    except (ValueError, ZeroDivisionError):
        value = np.nan
    if not 0 < value <= 1:
        raise InputError(
            f"A propensity is a column, or above 0 and at most 1; {quoted(given)} is neither."
        )
    return np.full(table.height, value)


def _observations(
    episodes: Episodes, roles: Roles
) -> tuple[ObservationSchema, Observations, NDArray[np.int32]]:
    """Each row's observation, then the logged next ones that are not simply the next row's."""
    table = episodes.table
    features, values, width = [], [], 0
    for i, source in enumerate(roles.observe + roles.lag):
        name, column = source, Column.of(table, source)
        if i >= len(roles.observe):
            name, column = LAGGED.format(source), column.previous(episodes.first)
            if name in roles.observe:
                raise table.error(f"lag would make a second {quoted(name)}. Leave one of them out.")
        feature, value = Feature.infer(name, column, source in roles.categorical)
        features.append(feature)
        values.append(value)
        if (width := width + (0 if feature.image else value.shape[1])) > limits.OBSERVED_VALUES:
            raise table.error(
                f"over {limits.OBSERVED_VALUES:,} values a row are observed. Observe fewer."
            )

    following = np.arange(1, table.height + 1, dtype=np.int32)
    following[episodes.starts[1:] - 1] = -1
    rows = np.empty(0, np.intp)
    if roles.next_observe:
        rows, extra = _next_observations(episodes, roles, features, values, following)
        following[rows] = table.height + np.arange(len(rows))
        for i, (feature, more) in enumerate(zip(features, extra, strict=True)):
            values[i] = np.concatenate([values[i], more]) if len(more) else values[i]
            if not feature.image and feature.missing(more).any():
                features[i] = replace(feature, may_be_missing=True)
    schema = ObservationSchema(tuple(features))
    return schema, schema.join(values, table.height + len(rows)), following


def _next_observations(
    episodes: Episodes,
    roles: Roles,
    features: list[Feature],
    values: list[NDArray[Any]],
    following: NDArray[np.int32],
) -> tuple[NDArray[np.intp], list[NDArray[Any]]]:
    """The rows whose logged next observation must be stored, and each feature's values for them.

    A feature gains the categories that only next observations show.
    """
    table, logged, images = episodes.table, [], []
    differs, blank = following < 0, np.ones(table.height, bool)
    # One step on, a lagged column's previous value is this row's.
    for i, (feature, name) in enumerate(zip(features, roles.next_observe + roles.lag, strict=True)):
        column = Column.of(table, name)
        # After a terminal row people write anything, such as "dead" in a column of numbers.
        column = column.masked(~episodes.terminal) if column.cells.dtype == pl.String else column
        value = feature.encode(column)
        if feature.categories is not None and (value == 0).any():
            features[i] = feature.widened(column.masked(~episodes.terminal).labels()[0])
            values[i][feature.missing(values[i])] = features[i].codes[None]
            feature, value = features[i], features[i].encode(column)
        logged.append(value)
        if feature.image:
            images.append(column)
            blank &= column.cells.is_null().to_numpy()
            differs[:-1] |= differ(value[:-1], values[i][1:])
        elif i < len(roles.next_observe):
            missing = feature.missing(value)
            blank &= missing.all(1)
            same = (value[:-1] == values[i][1:]) | missing[:-1] & feature.missing(values[i][1:])
            differs[:-1] |= ~same.all(1)
    wanted = differs & ~blank & ~episodes.terminal
    if roles.allowed and not roles.next_allowed and (unknown := wanted & (following < 0)).any():
        wanted &= ~unknown
        table.notes.append(
            f"{unknown.sum():,} next observations at timeouts are not used, because the logs do "
            f"not say which actions were allowed there. Add {option('next_allowed')}."
        )
    for column in images:
        column.refuse_missing(wanted & column.cells.is_null().to_numpy(), "next image")
    rows = np.flatnonzero(wanted)
    return rows, [value[rows] for value in logged]


def _availability(
    table: Table,
    roles: Roles,
    action: Chosen,
    actions: NDArray[Any],
    following: NDArray[np.int32],
) -> pl.DataFrame:
    """The cells that say what was allowed at each stored observation."""
    names = match_allowed(table, roles.allowed, action)
    allowed, places = read_allowed(table, names, action), actions[:, None]
    columns = roles.action[:1]
    if action.kind == "mixed":
        places, columns = (
            action.options(actions) + action.offsets,
            tuple(c.columns[0] for c in action.choices),
        )
    for name, taken in zip(columns, np.take_along_axis(allowed, places, 1).T, strict=True):
        Column.of(table, name if name in table.names else name.rpartition("[")[0]).refuse(
            ~taken, "was taken, though it is not allowed in this row. Correct one or the other."
        )
    cells = table.select(list(roles.allowed))
    rows = np.flatnonzero(following >= table.height)
    if not roles.next_allowed:
        return pl.concat([cells, cells[rows + 1]])
    later = table.reordered(rows)
    next_names = match_allowed(later, roles.next_allowed, action)

    def layout(given: tuple[str, ...], matched: tuple[str, ...]) -> object:
        return [*map(given.index, matched)], [table.types[name].is_nested() for name in given]

    if layout(roles.next_allowed, next_names) != layout(roles.allowed, names):
        raise table.error("next_allowed needs columns like those of allowed, in the same order.")
    allowed = read_allowed(later, next_names, action)
    Column.of(later, roles.next_allowed[0]).refuse(
        leaves_none(allowed, action), "leaves no action allowed."
    )
    extra = later.select(list(roles.next_allowed))
    extra.columns = cells.columns
    return pl.concat([cells, extra], how="vertical_relaxed")
