"""Flags that come from the library's own dataclasses, so that each option is declared once."""

from typing import Annotated

from cyclopts import Parameter

from aftercast.errors import InputError
from aftercast.logs import Logs, Roles, read_logs
from aftercast.stores.store import Store, is_store

_OUTCOMES = {"reward", "cost"}


def flags_of(group: str) -> Parameter:
    return Parameter(
        name="*", group=group, consume_multiple=True, negative_iterable=(), show_default=False
    )


RoleFlags = Annotated[Roles | None, flags_of("Column roles")]
JsonFlag = Annotated[bool, Parameter(name="--json", negative="", help="Print one JSON object.")]
Switch = Annotated[bool, Parameter(negative="")]


def open_logs(source: str, roles: Roles | None) -> Logs | Store:
    if not is_store(source):
        return read_logs(source, **(roles or Roles()).to_dict())
    if roles and roles.to_dict():
        raise InputError("A store keeps the roles that it was converted with. Leave them out.")
    return Store(source)


def for_another_file(remembered: Roles, flags: Roles | None) -> Roles:
    """A run's roles, under any flags. How one file was saved says nothing about the next."""
    given = flags.to_dict() if flags else {}
    stale = {"encoding", "sheet"} | (_OUTCOMES if given.keys() & _OUTCOMES else set())
    kept = {name: value for name, value in remembered.to_dict().items() if name not in stale}
    return Roles.from_dict(kept | given)
