"""Serializes and reads the members of a saved project, in a ZIP file or an autosave directory."""

import io
import json
import math
import secrets
from collections.abc import Callable, Hashable
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import lru_cache
from typing import IO, Any

import numpy as np

from regstudio.core import limits
from regstudio.core.arrays import Array
from regstudio.core.batching import make_batches
from regstudio.core.errors import InputError
from regstudio.core.task import Task
from regstudio.core.version import VERSION
from regstudio.project.state import Project
from regstudio.project.storage import encode
from regstudio.project.storage.decode import decode_project
from regstudio.project.storage.encode import ArrayStack, Blob, CorruptProjectError
from regstudio.project.storage.integrity import validate_project
from regstudio.project.storage.legacy_scores import with_binary_scores
from regstudio.project.storage.load_errors import MEMORY_HINT, classify_errors, convert_parse_errors
from regstudio.project.storage.migrations import FORMAT_VERSION, migrate_document

DOCUMENT_NAME = "project.json"
FORMAT_NAME = "regstudio"

_CHUNK_BYTES = 8 * 2**20
_ITEMS_PER_LINE = 20_000
_MEMORY_PER_JSON_BYTE = 25
_FIRST_VERSION_WITH_CHECKSUM = 3

MemberOpener = Callable[[str], AbstractContextManager[IO[bytes]]]


class SerializedProject:
    """A project's document and blobs. Equal arrays share a member, and names from `previous` are reused."""

    def __init__(self, project: Project, previous: SerializedProject | None = None) -> None:
        self.blobs: dict[str, Blob] = {}
        self._names_by_fingerprint: dict[Hashable, list[str]] = {}
        self._previous_names = (
            {_get_identity(blob): name for name, blob in previous.blobs.items()} if previous else {}
        )
        body = encode.encode_project(project, self._store_blob)
        self.document = _encode_json(
            {"format": FORMAT_NAME, "version": FORMAT_VERSION, "written_by": VERSION, **body}
        )
        # Check that the document decodes, so that an unreadable file never replaces a readable one.
        decode_project(json.loads(self.document), self.blobs.__getitem__)
        hint = "Delete some runs, or save them in a project of their own."
        limits.require_within_limit(
            len(self.document), limits.MAX_PROJECT_DOCUMENT_BYTES, "bytes of settings", hint
        )
        limits.require_within_limit(
            self.size_bytes, limits.MAX_UNPACKED_PROJECT_BYTES, "bytes of project", hint
        )

    @property
    def size_bytes(self) -> int:
        return len(self.document) + sum(map(get_size_bytes, self.blobs.values()))

    def _store_blob(self, blob: Blob) -> str:
        candidate_names = self._names_by_fingerprint.setdefault(_compute_fingerprint(blob), [])
        for name in candidate_names:
            if (
                self.blobs[name] is blob
                or not isinstance(blob, np.ndarray)
                or _has_same_bytes(self.blobs[name], blob)
            ):
                return name
        pattern = "arrays/{}.npy" if isinstance(blob, np.ndarray | ArrayStack) else "lists/{}.jsonl"
        name = self._previous_names.get(_get_identity(blob)) or pattern.format(secrets.token_hex(8))
        candidate_names.append(name)
        self.blobs[name] = blob
        return name


def get_size_bytes(blob: Blob) -> int:
    """Return the size of `blob`: exact for arrays, estimated for a list."""
    if isinstance(blob, ArrayStack):
        return len(blob) * blob[0].nbytes
    return blob.nbytes if isinstance(blob, np.ndarray) else 16 * len(blob)


def write_blob(stream: IO[bytes], blob: Blob, task: Task) -> None:
    if isinstance(blob, ArrayStack):
        stream.write(_build_array_header((len(blob), len(blob[0])), False, blob[0].dtype))
        for rows in make_batches(len(blob), len(blob[0])):
            task.report_progress(rows.start / len(blob))
            stream.write(_as_bytes(np.concatenate(blob[rows])).data)
        return
    if not isinstance(blob, np.ndarray):
        for start in range(0, len(blob), _ITEMS_PER_LINE):
            task.report_progress(start / len(blob))
            stream.write(_encode_json(blob[start : start + _ITEMS_PER_LINE]) + b"\n")
        return
    array = blob if blob.flags.forc else np.ascontiguousarray(blob)
    stream.write(_build_array_header(array.shape, not array.flags.c_contiguous, array.dtype))
    raw_bytes = _as_bytes(array)
    for start in range(0, len(raw_bytes), _CHUNK_BYTES):
        task.report_progress(start / len(raw_bytes))
        stream.write(raw_bytes[start : start + _CHUNK_BYTES].data)


@lru_cache(maxsize=16)
def _build_array_header(shape: tuple[int, ...], is_fortran_order: bool, dtype: np.dtype[Any]) -> bytes:
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(
        header, {"descr": dtype.str, "fortran_order": is_fortran_order, "shape": shape}
    )
    return header.getvalue()


def read_project(
    open_member: MemberOpener, sizes: dict[str, int], task: Task, checksum_mismatch: bool = False
) -> Project:
    """Load and validate a project. Call it within `report_load_errors`.

    `sizes` maps each member's name to its uncompressed size in bytes.
    """
    if DOCUMENT_NAME not in sizes:
        raise InputError("It is not a RegStudio project.", code="unsupported_format")
    total_bytes, read_bytes = sum(sizes.values()), 0
    hint = "It is too large to be opened."
    limits.require_within_limit(total_bytes, limits.MAX_UNPACKED_PROJECT_BYTES, "bytes when unpacked", hint)
    limits.require_within_limit(
        sizes[DOCUMENT_NAME], limits.MAX_PROJECT_DOCUMENT_BYTES, "bytes of settings", hint
    )
    json_bytes = sum(size for name, size in sizes.items() if not name.endswith(".npy"))
    limits.require_memory(
        total_bytes + 4 * json_bytes + _MEMORY_PER_JSON_BYTE * sizes[DOCUMENT_NAME], "It", MEMORY_HINT
    )

    def load_blob(name: str) -> Blob:
        nonlocal read_bytes
        if name not in sizes:
            raise CorruptProjectError(f"member {name[:60]!r} is missing")
        start, read_bytes = read_bytes, read_bytes + sizes[name]
        subtask = task.create_subtask(0.9 * start / total_bytes, 0.9 * read_bytes / total_bytes)
        with open_member(name) as stream:
            if name.endswith(".npy"):
                return _read_array(stream, name, sizes[name], subtask)
            return _read_list(stream, sizes[name], subtask)

    with open_member(DOCUMENT_NAME) as stream:
        document = _parse_json(stream.read(sizes[DOCUMENT_NAME]))
    _require_supported_version(document)
    is_modified = checksum_mismatch and document["version"] >= _FIRST_VERSION_WITH_CHECKSUM
    with classify_errors("its content", is_modified):
        migrate_document(document)
        project = decode_project(document, load_blob)
        validate_project(project, task.create_subtask(0.9, 1), is_modified)
    return replace(project, runs=tuple(map(with_binary_scores, project.runs)))


def _require_supported_version(document: Any) -> None:
    if not isinstance(document, dict) or document.get("format") != FORMAT_NAME:
        raise InputError("It is not a RegStudio project.", code="unsupported_format")
    if type(version := document.get("version")) is not int or not 1 <= version < 2**32:
        raise CorruptProjectError("its format version is not valid")
    if version > FORMAT_VERSION:
        raise InputError(
            f"It was saved by a newer RegStudio, in format {version}; "
            f"this one reads up to format {FORMAT_VERSION}. Update RegStudio to open it.",
            code="unsupported_format",
        )


def _parse_json(content: bytes) -> Any:
    with convert_parse_errors():
        return json.loads(content)


def _read_array(stream: IO[bytes], name: str, size: int, task: Task) -> Blob:
    subject = f"array {name[:60]!r}"
    if stream.read(np.lib.format.MAGIC_LEN) != np.lib.format.magic(1, 0):
        raise CorruptProjectError(f"{subject} is not in NPY format 1.0")
    length = stream.read(2)
    shape, is_fortran_order, dtype = _parse_array_header(
        length + stream.read(int.from_bytes(length, "little"))
    )
    if dtype.kind not in "biuf" or not dtype.isnative:
        raise CorruptProjectError(f"{subject} has dtype {dtype.str}, expected native-endian numbers")
    data_bytes, expected_bytes = size - stream.tell(), math.prod(shape) * dtype.itemsize
    if data_bytes != expected_bytes:
        raise CorruptProjectError(f"{subject} has {data_bytes:,} bytes, expected {expected_bytes:,}")
    if max(shape, default=0) > max(size, 2**20):
        raise CorruptProjectError(f"{subject} is empty, but has an axis of length {max(shape):,}")
    array = np.empty(shape, dtype, "F" if is_fortran_order else "C")
    raw_bytes = _as_bytes(array)
    for start in range(0, len(raw_bytes), _CHUNK_BYTES):
        task.report_progress(start / len(raw_bytes))
        chunk = raw_bytes[start : start + _CHUNK_BYTES]
        chunk.data[:] = stream.read(len(chunk))
    return array


@lru_cache(maxsize=16)
def _parse_array_header(header: bytes) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    """Parse an NPY header. It is cached because columns share a header, and parsing is slow."""
    with convert_parse_errors():
        return np.lib.format.read_array_header_1_0(io.BytesIO(header))


def _read_list(stream: IO[bytes], size: int, task: Task) -> Blob:
    items: list[Any] = []
    lines = io.BufferedReader(stream)  # type: ignore[type-var]
    while line := lines.readline(limits.MAX_PROJECT_DOCUMENT_BYTES):
        task.report_progress(stream.tell() / size)
        limits.require_memory(_MEMORY_PER_JSON_BYTE * len(line) + 8 * len(items), "It", MEMORY_HINT)
        items += _parse_json(line)
    return items


def _encode_json(value: Any) -> bytes:
    return json.dumps(value, allow_nan=False, separators=(",", ":")).encode()


def _as_bytes(array: Array) -> Array:
    """Return the bytes of `array` in memory order, as a view if it is contiguous."""
    return array.ravel("A").view(np.uint8)


def _get_identity(blob: Blob) -> Hashable:
    """Return a key based on `id`, which is valid only while `blob` is referenced."""
    return tuple(map(id, blob)) if isinstance(blob, ArrayStack) else id(blob)


def _compute_fingerprint(blob: Blob) -> Hashable:
    if not isinstance(blob, np.ndarray):
        return _get_identity(blob)
    if blob.dtype.kind not in "biuf":
        raise TypeError(f"A project holds only arrays of numbers, not of {blob.dtype}.")
    return blob.dtype.str, blob.shape, blob.strides, blob.flat[:: 1 + blob.size // 256].tobytes()


def _has_same_bytes(first: Blob, second: Blob) -> bool:
    return np.array_equal(_as_bytes(np.asarray(first)), _as_bytes(np.asarray(second)))
