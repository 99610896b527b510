"""The saved file: an uncompressed zip of one JSON document and the arrays that it refers to."""

import io
import json
import math
import os
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from urnest.core.atomic_file import replace_atomically
from urnest.core.codec import Decoder, Encoder
from urnest.core.migration import migrate_content, migrate_object
from urnest.errors import BadFile, InputError
from urnest.numerics.jit import Array

FORMAT_VERSION = 2
_DOCUMENT_NAME = "urnest.json"
_ARRAYS_NAME = "arrays"


def write_archive(
    path: str | os.PathLike[str], kind: str, content: dict[str, Any], overwrite: bool
) -> None:
    """Save `content` atomically. Without `overwrite`, replace only a file of the same `kind`."""
    _check_regular_file(path)
    if not overwrite:
        check_replaceable(path, kind, "overwrite=True replaces it")
    with replace_atomically(path) as file:
        dump_archive(file, kind, content)


def dump_archive(file: BinaryIO, kind: str, content: dict[str, Any]) -> None:
    """Write `content` to an open file."""
    encoder = Encoder()
    document = {"format": "urnest", "version": FORMAT_VERSION, "kind": kind}
    document["content"] = encoder(content)
    document["arrays"], array_bytes = _pack_arrays(encoder.arrays)
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_DOCUMENT_NAME), json.dumps(document, allow_nan=False))
        archive.writestr(zipfile.ZipInfo(_ARRAYS_NAME), array_bytes)


def check_replaceable(path: str | os.PathLike[str], kind: str, hint: str) -> None:
    """Raise `BadFile`, with `hint`, unless `path` is absent, empty or a saved file of `kind`."""
    if Path(path).exists() and Path(path).stat().st_size:
        try:
            read_archive(path, kind, lambda _: None)
        except BadFile as error:
            raise BadFile(f"{error}; it was left as it is ({hint})") from None


def read_archive[Built](
    path: str | os.PathLike[str], kind: str, build: Callable[[dict[str, Any]], Built]
) -> Built:
    """Return `build(content)` of a saved file. Any failure is reported as `BadFile`."""
    _check_regular_file(path)
    with Path(path).open("rb") as file:
        has_signature = _DOCUMENT_NAME.encode() in file.read(64)
        try:
            return build(_read_content(file, path, kind))
        except BadFile:
            raise
        except Exception as error:  # corrupt content can raise any exception
            if has_signature:
                raise BadFile(f"{path} is truncated or corrupt ({error})") from None
            raise BadFile(f"{path} is not a file saved by urnest") from None


def _read_content(file: BinaryIO, path: str | os.PathLike[str], kind: str) -> dict[str, Any]:
    with zipfile.ZipFile(file) as archive:
        if any(entry.compress_type != zipfile.ZIP_STORED for entry in archive.infolist()):
            raise InputError("it has been compressed")
        document = json.loads(archive.read(_DOCUMENT_NAME))
        array_bytes = archive.read(_ARRAYS_NAME)
    if document["version"] > FORMAT_VERSION:
        raise BadFile(
            f"{path} has format version {document['version']}, from a newer urnest; this one reads "
            f"up to {FORMAT_VERSION}"
        )
    if document["kind"] != kind:
        raise BadFile(f"{path} holds a saved {document['kind']}, not a {kind}")
    arrays = _unpack_arrays(document["arrays"], array_bytes)
    if document["version"] == FORMAT_VERSION:
        return Decoder(arrays)(document["content"])
    return migrate_content(kind, Decoder(arrays, migrate_object)(document["content"]))


def _check_regular_file(path: str | os.PathLike[str]) -> None:
    """A rename would replace a FIFO or a device, and opening one can block."""
    if Path(path).exists() and not Path(path).is_file():
        raise BadFile(
            f"{path} is not a regular file (it is a directory, FIFO, socket or device); "
            "it was left as it is"
        )


def _pack_arrays(arrays: list[Array]) -> tuple[list[Any], memoryview]:
    """Return each array's dtype and shape, and all their bytes in little-endian order."""
    layout = []
    buffer = io.BytesIO()
    for array in arrays:
        little_endian = array.astype(array.dtype.newbyteorder("<"), copy=False)
        layout.append([little_endian.dtype.str, little_endian.shape])
        buffer.write(little_endian.tobytes())
    return layout, buffer.getbuffer()


def _unpack_arrays(layout: list[Any], array_bytes: bytes) -> list[Array]:
    arrays = []
    offset = 0
    for type_code, shape in layout:
        if (dtype := np.dtype(type_code)).kind not in "biuf" or min(shape, default=0) < 0:
            raise InputError(f"it holds an array of type {type_code} and shape {shape}")
        # This checks the claimed size against the bytes that are there, before any allocation.
        array = np.frombuffer(array_bytes, dtype, math.prod(shape), offset).reshape(shape)
        arrays.append(array.astype(dtype.newbyteorder("=")))
        offset += array.nbytes
    return arrays
