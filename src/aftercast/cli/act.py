"""`aftercast act`."""

import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import polars as pl
from cyclopts import Parameter

import aftercast
from aftercast.cli.flags import RoleFlags, Switch, for_another_file
from aftercast.errors import InputError
from aftercast.logs import Schema, printable, read_batches, read_rows
from aftercast.logs.writing import write_batches

if TYPE_CHECKING:
    from aftercast.policy.acting import Policy, Stream

BATCH_ROWS, BATCH_VALUES = 100_000, 1 << 22


def act(
    run: Path,
    rows: str,
    /,
    *,
    out: Path,
    roles: RoleFlags = None,
    keep: Annotated[tuple[str, ...], Parameter(consume_multiple=True, negative="")] = (),
    goal: str | None = None,
    sample: Switch = False,
    explore: float = 0.0,
    seed: int | None = None,
) -> None:
    """Write a policy's action for each row of a table, in the rows' order.

    Beside it stand its propensity, and whether the row is within what the logs covered.

    Parameters
    ----------
    run
        A folder that fit wrote.
    rows
        A table with the observed columns.
    out
        The .csv, .tsv or .parquet file to write.
    keep
        Columns of the rows to copy, such as ids.
    goal
        For a policy that reaches goals, a table of them: one row for all, or one for each.
    sample
        Draw each action at random from the policy, instead of taking its favourite.
    explore
        The share of decisions that take any allowed action at random, such as 0.05.
    seed
        Makes the draws repeatable.
    """
    for source in filter(None, (rows, goal)):
        if out.exists() and Path(source).exists() and out.samefile(source):
            raise InputError(f"{printable(out)} holds the rows themselves. Choose another --out.")
    from aftercast.policy.acting import Stream
    from aftercast.policy.exploring import Chance

    policy = aftercast.load_policy(run)
    policy = replace(policy, roles=for_another_file(policy.roles, roles))
    stream = Stream(policy, _goals(goal, policy), Chance(sample, explore, seed), keep)

    def decisions() -> Iterator[pl.DataFrame]:
        for batch in read_batches(rows, policy.roles, _batch_rows(policy.schema), policy.schema):
            try:
                yield stream.decide(batch)
            except InputError as error:
                cause = str(error)
                cause = cause[4:] if cause.startswith(("rows,", "rows:")) else f": {cause}"
                raise InputError(printable(rows) + cause) from None
        stream.finish()

    write_batches(decisions(), out)
    print(f"Wrote {stream.rows:,} actions to {printable(out)}.{_outside(stream)}", file=sys.stderr)


def _goals(path: str | None, policy: "Policy") -> pl.DataFrame | str | None:
    if path is None or policy.goals is None:
        return path  # for the policy to refuse
    stated = {feature.name for feature in policy.goals.schema.observation.features}
    observe = tuple(name for name in policy.roles.observe if name in stated)
    return read_rows(path, replace(policy.roles, observe=observe, lag=(), sheet=None))


def _batch_rows(schema: Schema) -> int:
    observation = schema.observation
    width = len(observation.number_names) + len(observation.category_names)
    width += sum(h * w * c for h, w, c in observation.image_shapes) // 4
    width += len(schema.action.labels) if schema.action.kind == "discrete" else 0
    return max(min(BATCH_ROWS, BATCH_VALUES // max(width, 1)), 32)


def _outside(stream: "Stream") -> str:
    if not stream.unsupported:
        return ""
    ((cause, _),) = stream.causes.most_common(1)
    advice = " Check the units and labels." if stream.unsupported > 0.05 * stream.rows else ""
    return (
        f" In {stream.unsupported:,} of them the row lies outside what the logs covered, most "
        f"often by {cause}.{advice}"
    )
