"""Where a fit runs. The default is JAX's first device, which needs none of this."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

from aftercast.errors import InputError
from aftercast.learners.checks import require_count
from aftercast.logs import option
from aftercast.training import surroundings

_LOOPBACK = ("localhost:", "127.", "[::1]:")


@dataclass(frozen=True, kw_only=True)
class Hardware:
    devices: int | None = None
    """Devices of each process that share every batch. Unset: one, or all in a group of hosts."""
    coordinator: str | None = None
    """HOST:PORT of process 0, in a group of processes that train one model."""
    processes: int | None = None
    """How many are in the group. Slurm and Open MPI supply it."""
    process: int | None = None
    """This one's number, from 0. Only process 0 writes. Slurm and Open MPI supply it."""
    ray: str | None = None
    """The address of a Ray cluster, to spread Auto's candidates and seeds over."""

    def __post_init__(self) -> None:
        for name, least in ("devices", 1), ("processes", 1), ("process", 0):
            if (value := getattr(self, name)) is not None:
                require_count(name, value, least)
        if self.coordinator is None:
            if self.processes is not None or self.process is not None:
                raise InputError(
                    f"A group of processes needs {option('coordinator', 'HOST:PORT')}."
                )
        elif not str(self.coordinator).partition(":")[2].rpartition(":")[2].isdigit():
            raise InputError(f"coordinator must be HOST:PORT, not {self.coordinator!r}.")
        if self.processes is not None and (self.process or 0) >= self.processes:
            raise InputError(f"process counts from 0, so it must be below {self.processes}.")
        if self.ray is not None and not isinstance(self.ray, str):
            raise InputError(f'ray must be a cluster\'s address or "auto", not {self.ray!r}.')


@contextmanager
def using(hardware: Hardware) -> Iterator[None]:
    if hardware.ray and (hardware.devices or hardware.coordinator or in_group()):
        raise InputError("Use ray for many models, or devices and processes for one, not both.")
    if hardware.coordinator and not in_group():
        _join(hardware.coordinator, hardware.processes, hardware.process)
    with ExitStack() as stack:
        if hardware.devices or in_group():
            from aftercast.training.devices import mesh_of

            stack.enter_context(surroundings.changed(mesh=mesh_of(hardware.devices)))
        if hardware.ray:
            from aftercast.training.cluster import connection

            stack.enter_context(connection(hardware.ray))
            stack.enter_context(surroundings.changed(on_ray=True))
        yield


def in_group() -> bool:
    """Whether `jax.distributed` has joined this process to others."""
    jax = sys.modules.get("jax")
    return bool(jax and jax.distributed.is_initialized())


def _join(coordinator: str, processes: int | None, process: int | None) -> None:
    import jax

    # JAX would listen on every interface, which a group on one machine has no need of.
    bind = coordinator if coordinator.startswith(_LOOPBACK) else None
    try:
        jax.distributed.initialize(coordinator, processes, process, coordinator_bind_address=bind)
    except (ValueError, RuntimeError) as error:
        raise InputError(
            f"Cannot join the group at {coordinator}: {error} Give {option('processes', 2)} and "
            f"{option('process', 0)}, and fit before anything else uses JAX."
        ) from None
