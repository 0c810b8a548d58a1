"""From files of past decisions to one validated column store."""

from aftercast.logs.actions import Actions, ContinuousActions, DiscreteActions, MixedActions
from aftercast.logs.dataset import Logs
from aftercast.logs.observations import Observations, ObservationSchema
from aftercast.logs.reading import read_logs
from aftercast.logs.roles import Roles
from aftercast.logs.rows import read_batches, read_rows
from aftercast.logs.schema import Schema
from aftercast.logs.wording import option, printable
from aftercast.logs.writing import write_table

__all__ = [
    "Actions",
    "ContinuousActions",
    "DiscreteActions",
    "Logs",
    "MixedActions",
    "ObservationSchema",
    "Observations",
    "Roles",
    "Schema",
    "option",
    "printable",
    "read_batches",
    "read_logs",
    "read_rows",
    "write_table",
]
