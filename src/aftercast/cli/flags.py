"""Flags that come from the library's own dataclasses, so that each option is declared once."""

from typing import Annotated

from cyclopts import Parameter

from aftercast.logs import Roles


def flags_of(group: str) -> Parameter:
    return Parameter(
        name="*", group=group, consume_multiple=True, negative_iterable=(), show_default=False
    )


RoleFlags = Annotated[Roles | None, flags_of("Column roles")]
JsonFlag = Annotated[bool, Parameter(name="--json", negative="", help="Print one JSON object.")]
Switch = Annotated[bool, Parameter(negative="")]
