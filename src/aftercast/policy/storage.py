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

from aftercast.errors import InputError, path_of
from aftercast.logs import Roles, Schema
from aftercast.logs.wording import quoted
from aftercast.models.architecture import Architecture, EncoderFactory
from aftercast.models.networks import build
from aftercast.models.scaling import Scaling
from aftercast.policy.acting import Policy
from aftercast.policy.coverage import Coverage
from aftercast.training.runtime import use_compilation_cache

FORMAT = 3
MANIFEST, ARRAYS = "policy.json", "policy.safetensors"


def policy_files(policy: Policy) -> dict[str, bytes]:
    arrays = {_name(path): array for path, array in jax.tree.leaves_with_path(policy.networks)}
    arrays |= {f"scaling.{name}": array for name, array in asdict(policy.scaling).items()}
    if policy.coverage is not None:
        arrays |= {f"coverage.{name}": array for name, array in policy.coverage._asdict().items()}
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


def load_policy(run: str | os.PathLike[str], *, encoder: EncoderFactory | None = None) -> Policy:
    """The policy in a run folder that `fit` wrote.

    A run holds no code, so one that was fitted with your own `encoder` needs it again.
    """
    folder = path_of("run", run)
    if not (folder / MANIFEST).is_file():
        raise InputError(f"{folder} has no {MANIFEST}. Give the folder that fit wrote, its out.")
    try:
        manifest = json.loads((folder / MANIFEST).read_bytes())
        if manifest["format"] > FORMAT:
            raise InputError(
                f"{folder} has format {manifest['format']}, and this Aftercast reads up to "
                f"{FORMAT}. Upgrade Aftercast to open it."
            )
        _check_encoder(folder, manifest["architecture"].get("encoding", {}).get("custom"), encoder)
        return _policy(manifest, (folder / ARRAYS).read_bytes(), encoder)
    except InputError:
        raise
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"{folder} is damaged ({error!r}). Restore it, or fit again.") from None


def _check_encoder(folder: Path, name: str | None, encoder: EncoderFactory | None) -> None:
    if name is None and encoder is not None:
        raise InputError(f"{folder} was fitted with the built-in encoder. Leave encoder unset.")
    if name is not None and not callable(encoder):
        raise InputError(
            f"{folder} was fitted with your own encoder, {quoted(name)}, and a run holds no code. "
            "Open it in Python, and pass that function: load_policy(run, encoder=...)."
        )


def _policy(manifest: dict[str, Any], stored: bytes, encoder: EncoderFactory | None) -> Policy:
    if hashlib.sha256(stored).hexdigest() != manifest["sha256"]:
        raise ValueError(f"{ARRAYS} does not match its checksum")
    use_compilation_cache()
    arrays, schema = safetensors.numpy.load(stored), Schema.from_dict(manifest["schema"])
    scaling = Scaling(**{f.name: arrays.pop(f"scaling.{f.name}") for f in fields(Scaling)})
    fingerprints, coverage = arrays.pop("fingerprints"), None
    if "coverage.low" in arrays:
        coverage = Coverage(*(arrays.pop(f"coverage.{name}") for name in Coverage._fields))
    architecture = Architecture.from_dict(manifest["architecture"], encoder)
    blank = build(architecture, schema, scaling, seed=0)
    shapes = {_name(path): array.shape for path, array in jax.tree.leaves_with_path(blank)}
    misfits = [name for name in shapes if name not in arrays or arrays[name].shape != shapes[name]]
    if encoder is not None and (unlike := misfits or sorted(arrays.keys() - shapes.keys())):
        raise InputError(
            f"This encoder's weights are not those that were saved, at {quoted(unlike[0])}. "
            "Pass the function that the run was fitted with."
        )
    if misfits:
        raise ValueError(f"{misfits[0]} does not fit {MANIFEST}")
    networks = jax.tree.map_with_path(lambda path, _: jax.device_put(arrays[_name(path)]), blank)
    roles, discount = Roles.from_dict(manifest["roles"]), manifest["discount"]
    return Policy(schema, roles, discount, scaling, architecture, networks, fingerprints, coverage)


def _name(path: Any) -> str:
    return jax.tree_util.keystr(path, simple=True, separator=".")
