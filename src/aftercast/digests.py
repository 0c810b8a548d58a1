"""Hashes that are the same in every process."""

import hashlib
import json

import numpy as np


def digest(*parts: object) -> str:
    """Of arrays and JSON values."""
    hasher = hashlib.sha256()
    for part in parts:
        if isinstance(part, np.ndarray):
            hasher.update(f"{part.dtype}{part.shape}".encode())
            hasher.update(np.ascontiguousarray(part).data)
        else:
            hasher.update(json.dumps(part).encode())
    return hasher.hexdigest()
