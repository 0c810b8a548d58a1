"""A policy as two files: `policy.json` says what it is, and `policy.safetensors` has its arrays."""

import hashlib
import json
import os
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any

import jax
import numpy as np
import safetensors.numpy

from aftercast.errors import InputError
from aftercast.logs import Roles, Schema
from aftercast.models.architecture import Architecture
from aftercast.models.networks import build
from aftercast.models.scaling import Scaling
from aftercast.policy.acting import Policy
from aftercast.training.runtime import use_compilation_cache

FORMAT = 2
MANIFEST, ARRAYS = "policy.json", "policy.safetensors"


def policy_files(policy: Policy) -> dict[str, bytes]:
    arrays = {_name(path): array for path, array in jax.tree.leaves_with_path(policy.networks)}
    arrays |= {f"scaling.{name}": array for name, array in asdict(policy.scaling).items()}
    arrays["fingerprints"] = policy.fingerprints
    stored = safetensors.numpy.save({k: np.array(v, order="C") for k, v in arrays.items()})
    manifest = {
        "format": FORMAT,
        "sha256": hashlib.sha256(stored).hexdigest(),
        "discount": policy.discount,
        "architecture": policy.architecture.to_dict(),
        "roles": policy.roles.to_dict(),
        "schema": policy.schema.to_dict(),
    }
    return {MANIFEST: json.dumps(manifest, indent=1).encode(), ARRAYS: stored}


def load_policy(run: str | os.PathLike[str]) -> Policy:
    """The policy in a run folder that `fit` wrote."""
    folder = Path(run).expanduser()
    if not (folder / MANIFEST).is_file():
        raise InputError(f"{folder} has no {MANIFEST}. Give the folder that fit wrote, its out.")
    try:
        manifest = json.loads((folder / MANIFEST).read_bytes())
        if manifest["format"] > FORMAT:
            raise InputError(
                f"{folder} has format {manifest['format']}, and this Aftercast reads up to "
                f"{FORMAT}. Upgrade Aftercast to open it."
            )
        return _policy(manifest, (folder / ARRAYS).read_bytes())
    except InputError:
        raise
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"{folder} is damaged ({error!r}). Restore it, or fit again.") from None


def _policy(manifest: dict[str, Any], stored: bytes) -> Policy:
    if hashlib.sha256(stored).hexdigest() != manifest["sha256"]:
        raise ValueError(f"{ARRAYS} does not match its checksum")
    use_compilation_cache()
    arrays, schema = safetensors.numpy.load(stored), Schema.from_dict(manifest["schema"])
    scaling = Scaling(**{field.name: arrays[f"scaling.{field.name}"] for field in fields(Scaling)})
    architecture = Architecture.from_dict(manifest["architecture"])

    def restored(path: Any, blank: jax.Array) -> Any:
        if arrays[_name(path)].shape != blank.shape:
            raise ValueError(f"{_name(path)} does not fit {MANIFEST}")
        return jax.device_put(arrays[_name(path)])

    networks = jax.tree.map_with_path(restored, build(architecture, schema, scaling, seed=0))
    roles, discount = Roles.from_dict(manifest["roles"]), manifest["discount"]
    return Policy(schema, roles, discount, scaling, architecture, networks, arrays["fingerprints"])


def _name(path: Any) -> str:
    return jax.tree_util.keystr(path, simple=True, separator=".")
