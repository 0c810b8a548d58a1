"""`aftercast convert`."""

import sys
from pathlib import Path

from aftercast import stores
from aftercast.cli.flags import RoleFlags
from aftercast.logs import Roles, printable


def convert(logs: str, /, *, out: Path, roles: RoleFlags = None) -> None:
    """Turn logs that are larger than memory into a store, which inspect, fit and evaluate take.

    Parameters
    ----------
    logs
        A file, a folder or a glob.
    out
        The new folder to write.
    """
    store = stores.convert(logs, out, **(roles or Roles()).to_dict())
    print(f"Wrote {len(store):,} rows to {printable(out)}.", file=sys.stderr)
