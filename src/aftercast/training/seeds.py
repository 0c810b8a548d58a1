"""Several seeds along a leading axis, so that `vmap` trains them as one program."""

from collections.abc import Sequence
from functools import cache, partial
from typing import Any, TypeVar

import jax
import numpy as np
from jax import Array
from jax.custom_batching import sequential_vmap

Tree = TypeVar("Tree")


def stacked(trees: Sequence[Tree]) -> Tree:
    result: Tree = jax.tree.map(lambda *each: np.stack(each), *trees)
    return result


def unstacked(tree: Tree, count: int) -> list[Tree]:
    return [jax.tree.map(partial(np.take, indices=i, axis=0), tree) for i in range(count)]


@cache
def separate_generator() -> Any:
    """`unsafe_rbg`, except that under `vmap` each key draws what it would alone.

    JAX's own draws for a whole vector of keys from the first of them.
    """
    from jax.extend.random import define_prng_impl
    from jax.extend.random import unsafe_rbg_prng_impl as base

    def split(key: Array, shape: Any) -> Any:
        return sequential_vmap(lambda key: base.split(key, shape))(key)

    def random_bits(key: Array, width: int, shape: Any) -> Any:
        return sequential_vmap(lambda key: base.random_bits(key, width, shape))(key)

    return define_prng_impl(
        key_shape=base.key_shape,
        seed=base.seed,
        split=split,
        random_bits=random_bits,
        fold_in=sequential_vmap(base.fold_in),
        name="separate_rbg",
        tag="srbg",
    )
