"""One model on several devices and hosts. Each holds all of the data, and takes part of a batch.

The program is written for the whole batch and XLA divides it, so a batch's means are exact.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from aftercast.errors import InputError

Tree = TypeVar("Tree")


def mesh_of(count: int | None) -> Mesh | None:
    """`count` devices of each process, or all of them; None where that makes only one."""
    available = jax.local_device_count()
    if count is not None and count > available:
        raise InputError(
            f"{count} devices were asked for, and JAX sees {available} ({jax.default_backend()}). "
            "Ask for fewer. GPUs need the extra `cuda`; JAX_NUM_CPU_DEVICES divides a CPU."
        )
    chosen = [d for p in range(jax.process_count()) for d in jax.local_devices(p)[:count]]
    return Mesh(np.array(chosen), ("batch",)) if len(chosen) > 1 else None


def across_hosts(mesh: Mesh | None) -> bool:
    return mesh is not None and mesh.is_multi_process


def replicated(tree: Tree, mesh: Mesh | None) -> Tree:
    """With a copy of each array on each device."""

    def placed(leaf: Any) -> Any:
        if not isinstance(leaf, jax.Array | np.ndarray):
            return leaf
        if mesh is None:
            return jax.device_put(leaf)
        # Unlike `device_put`, this does not send the array to the other hosts to compare it.
        everywhere = NamedSharding(mesh, PartitionSpec())
        return jax.make_array_from_callback(leaf.shape, everywhere, np.asarray(leaf).__getitem__)

    result: Tree = jax.tree.map(placed, tree)
    return result


def laid_out(tree: Tree, mesh: Mesh | None, *axes: str) -> Tree:
    """Within a compiled program: divided along the "batch", or else whole on each device."""
    if mesh is not None:
        tree = jax.lax.with_sharding_constraint(tree, NamedSharding(mesh, PartitionSpec(*axes)))
    return tree


def from_leader(produce: Callable[[], bytes]) -> bytes:
    """What the first process produces, in every process; and likewise its refusal.

    All must call it at the same point.
    """
    try:
        message = b"+" + produce() if jax.process_index() == 0 else b""
    except InputError as refusal:
        message = b"-" + str(refusal).encode()
    message = _broadcast(message)
    if message.startswith(b"-"):
        raise InputError(message[1:].decode())
    return message[1:]


def all_agree(value: bytes) -> bool:
    """Whether every process has the same value, which is of one length in all."""
    from jax.experimental.multihost_utils import process_allgather

    values = process_allgather(np.frombuffer(value, np.uint8))
    return bool((values == values[0]).all())


def _broadcast(message: bytes) -> bytes:
    from jax.experimental.multihost_utils import broadcast_one_to_all

    length = int(broadcast_one_to_all(np.int32(len(message))))
    # In few sizes, since each is compiled.
    buffer = np.frombuffer(message.ljust(1 << max(length.bit_length(), 10)), np.uint8)
    return np.asarray(broadcast_one_to_all(buffer), np.uint8)[:length].tobytes()
