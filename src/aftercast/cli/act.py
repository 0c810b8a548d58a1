"""`aftercast act`."""

import sys
from pathlib import Path

import aftercast
from aftercast.cli.flags import RoleFlags, Switch, for_another_file
from aftercast.errors import InputError
from aftercast.logs import printable, read_rows, write_table


def act(
    run: Path,
    rows: str,
    /,
    *,
    out: Path,
    roles: RoleFlags = None,
    sample: Switch = False,
    seed: int | None = None,
) -> None:
    """Write a policy's action for each row of a table, in the rows' order.

    Parameters
    ----------
    run
        A folder that fit wrote.
    rows
        A table with the observed columns.
    out
        The .csv, .tsv or .parquet file to write.
    sample
        Draw each action at random from the policy, instead of taking its favourite.
    seed
        Makes the draws repeatable.
    """
    if out.exists() and Path(rows).exists() and out.samefile(rows):
        raise InputError(f"{printable(out)} holds the rows themselves. Choose another --out.")
    policy = aftercast.load_policy(run)
    table = read_rows(rows, for_another_file(policy.roles, roles))
    try:
        actions = policy.act(table, sample=sample, seed=seed)
    except InputError as error:
        raise InputError(f"{printable(rows)}: {error}") from None
    write_table(policy.schema.action.frame(policy.schema.action.encode(actions)), out)
    print(f"Wrote {len(actions):,} actions to {printable(out)}.", file=sys.stderr)
