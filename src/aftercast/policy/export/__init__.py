"""A policy as one ONNX file. The graph is translated from the JAX function that acts."""

import os
from typing import TYPE_CHECKING

from aftercast.errors import InputError, import_extra, path_of
from aftercast.logs import printable
from aftercast.logs.writing import whole_or_not_at_all

if TYPE_CHECKING:
    from aftercast.policy.acting import Policy


def export(policy: "Policy", path: str | os.PathLike[str]) -> None:
    path = path_of("path", path)
    if path.suffix.lower() != ".onnx":
        raise InputError(f"{printable(path)}: end the name in .onnx.")
    import_extra("onnx", "onnx")
    import_extra("onnxruntime", "onnx")
    from aftercast.policy.export.checking import check
    from aftercast.policy.export.model import model_of

    model = model_of(policy).SerializeToString()
    check(policy, model)
    with whole_or_not_at_all(path) as partial:
        partial.write_bytes(model)
