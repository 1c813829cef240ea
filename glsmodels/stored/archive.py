"""The file: a zip of a JSON description and NumPy arrays, under one checksum."""

import hashlib
import io
import json
import math
import os
import secrets
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import LimitError, StorageError, require_memory
from ..linalg.arrays import Array

FORMAT, VERSION = "glsmodels fit", 1
DESCRIPTION, CHECKSUM = "fit.json", "sha256"

#: Nothing is compressed here. Another tool may repack the file, but not into a bomb.
_MOST_INFLATION = 100

type Location = str | os.PathLike


def write(path: Location, description: dict[str, Any], arrays: list[Array]) -> None:
    """Write beside `path` and rename, so that no reader ever finds half a file."""
    text = json.dumps({"format": FORMAT, "version": VERSION} | description, allow_nan=False, indent=1)
    members = {DESCRIPTION: text.encode()} | {f"{i}.npy": _npy(array) for i, array in enumerate(arrays)}
    members[CHECKSUM] = checksum(members)
    draft = Path(f"{os.fspath(path)}.{secrets.token_hex(4)}.part")
    try:
        with draft.open("xb") as file:
            with zipfile.ZipFile(file, "w") as archive:
                for name, content in members.items():
                    archive.writestr(zipfile.ZipInfo(name), content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def read(path: Location) -> tuple[dict[str, Any], dict[str, Array]]:
    """The description, and the arrays by file name, if the file is intact and of a known version."""
    members = _members(path)
    try:
        description = json.loads(members[DESCRIPTION])
        kind, version = description["format"], description["version"]
    except KeyError, TypeError, ValueError, RecursionError:
        kind = version = None
    if kind == FORMAT and isinstance(version, int) and version > VERSION:
        raise StorageError(
            f"{path} is from a later version of glsmodels: it has format version {version}, and this release "
            f"reads up to {VERSION}. Upgrade glsmodels."
        )
    if kind != FORMAT and CHECKSUM not in members:
        raise StorageError(f"{path} is a zip file, but not a fit that Results.save wrote.")
    if members.pop(CHECKSUM, None) != checksum(members) or (kind, version) != (FORMAT, VERSION):
        raise StorageError(f"{path} was altered after it was saved: its checksum does not match.")
    return description, {name: _array(path, data) for name, data in members.items() if name != DESCRIPTION}


def checksum(members: Mapping[str, bytes]) -> bytes:
    """The SHA-256 of what ``sha256sum`` prints for the members, in the order of their names."""
    lines = (f"{hashlib.sha256(members[name]).hexdigest()}  {name}\n" for name in sorted(members))
    return hashlib.sha256("".join(lines).encode()).hexdigest().encode()


def _members(path: Location) -> dict[str, bytes]:
    with Path(path).open("rb") as file:
        is_zip = b"PK\x03\x04".startswith(file.read(4))
        try:
            with zipfile.ZipFile(file) as archive:
                size = sum(member.file_size for member in archive.infolist())
                is_bounded = size <= _MOST_INFLATION * os.fstat(file.fileno()).st_size and all(
                    member.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
                    for member in archive.infolist()
                )
                if not is_bounded:
                    raise ValueError("its members are not of the size that it states")
                require_memory(size / 4, f"Loading {path}", "Load it on a larger machine.")
                return {m.filename: archive.open(m).read(m.file_size) for m in archive.infolist()}
        except LimitError:
            raise
        except Exception as error:  # zipfile raises a dozen kinds for a damaged file
            if not is_zip:
                raise StorageError(f"{path} is not a fit that Results.save wrote.") from error
            file.seek(max(0, os.fstat(file.fileno()).st_size - 22))
            fault = "altered or damaged" if file.read(4) == b"PK\x05\x06" else "cut short"
            raise StorageError(f"{path} was {fault} after it was saved: {error}.") from error


def _npy(array: Array) -> bytes:
    buffer = io.BytesIO()
    np.lib.format.write_array(buffer, array, (1, 0), allow_pickle=False)
    return buffer.getvalue()


def _array(path: Location, content: bytes) -> Array:
    buffer = io.BytesIO(content)
    try:
        np.lib.format.read_magic(buffer)
        shape, _, dtype = np.lib.format.read_array_header_1_0(buffer)
        if dtype.kind not in "biufmM" or math.prod(shape) * dtype.itemsize != len(content) - buffer.tell():
            raise ValueError("its header does not describe its numbers")
        return np.load(io.BytesIO(content), allow_pickle=False)
    except Exception as error:
        raise StorageError(f"{path} was altered: it holds an array that cannot be read: {error}.") from error
