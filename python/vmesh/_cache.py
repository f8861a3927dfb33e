"""Compiled programs, kept on disk between processes.

An entry is a file named by its key, which holds a checksum and then the value. It is written beside
its place and renamed, so processes share the folder with no lock. Whatever goes wrong with the
folder, the program is just compiled again.
"""

from __future__ import annotations

import contextlib
import hashlib
import os
import re
import stat
import tempfile
import warnings
from collections.abc import Iterable
from pathlib import Path

_DEFAULT_MEBIBYTES = 1024
_CHECKSUM_BYTES = hashlib.sha256().digest_size
# Eviction touches no other name, since the user may choose a folder that holds other files.
_OWN_FILE = re.compile(r"[0-9a-f]{64}\.vmesh(\.\w+)?")
# Listing a full folder takes longer than a small compile. So it is done once for each such share of
# the limit that a process writes, and leaves that much free.
_SLACK = 1 / 128
_room: dict[tuple[Path, float], float] = {}


def make_key(parts: Iterable[str]) -> str:
    digest = hashlib.sha256()
    for part in parts:
        data = part.encode(errors="surrogateescape")
        digest.update(len(data).to_bytes(8, "little"))
        digest.update(data)
    return digest.hexdigest()


def load(key: str) -> bytes | None:
    folder = _open_folder()
    if folder is None:
        return None
    path = folder / f"{key}.vmesh"
    try:
        data = path.read_bytes()
    except OSError:
        return None
    value = data[_CHECKSUM_BYTES:]
    if data[:_CHECKSUM_BYTES] != _checksum(key, value):
        return None
    # Eviction goes by this time.
    with contextlib.suppress(OSError):
        os.utime(path)
    return value


def store(key: str, value: bytes) -> None:
    folder, limit = _open_folder(), _read_limit()
    if folder is None or len(value) + _CHECKSUM_BYTES > limit:
        return
    with contextlib.suppress(OSError):
        descriptor, draft = tempfile.mkstemp(dir=folder, prefix=f"{key}.vmesh.")
        try:
            with os.fdopen(descriptor, "wb") as file:
                file.write(_checksum(key, value))
                file.write(value)
            os.replace(draft, folder / f"{key}.vmesh")
        except BaseException:
            os.unlink(draft)
            raise
        _room[folder, limit] = _room.get((folder, limit), 0) - len(value) - _CHECKSUM_BYTES
        if _room[folder, limit] < 0:
            _evict(folder, limit * (1 - _SLACK))
            _room[folder, limit] = limit * _SLACK


def _checksum(key: str, value: bytes) -> bytes:
    digest = hashlib.sha256(key.encode())
    digest.update(value)
    return digest.digest()


def _read_limit() -> float:
    text = os.environ.get("VMESH_CACHE_MIB") or str(_DEFAULT_MEBIBYTES)
    if not re.fullmatch(r"\d+(\.\d+)?", text):
        raise ValueError(f"VMESH_CACHE_MIB must be a number of mebibytes, but is {text!r}")
    return float(text) * 2**20


def _choose_folder() -> Path:
    if chosen := os.environ.get("VMESH_CACHE_DIR"):
        return Path(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "vmesh")


def _open_folder() -> Path | None:
    """None if the cache is off, or cannot be used."""
    if _read_limit() == 0:
        return None
    try:
        folder = _choose_folder()
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        status = folder.stat()
    except (OSError, RuntimeError):
        return None
    # An entry is machine code, which this process will run.
    if status.st_uid != os.geteuid() or status.st_mode & (stat.S_IWGRP | stat.S_IWOTH):
        warnings.warn(
            f"vmesh keeps no compiled programs in {folder}, since other users can write there; "
            "run `chmod go-w` on it, or set VMESH_CACHE_DIR to a folder of your own",
            RuntimeWarning,
            stacklevel=1,
        )
        return None
    return folder


def _evict(folder: Path, limit: float) -> None:
    """Removes the entries that were used longest ago, until the rest fit."""
    entries = []
    for entry in os.scandir(folder):
        # Another process may be evicting too.
        with contextlib.suppress(FileNotFoundError):
            if _OWN_FILE.fullmatch(entry.name):
                entries.append((entry.stat().st_mtime_ns, entry.stat().st_size, entry.path))
    total = sum(size for _, size, _ in entries)
    for _, size, path in sorted(entries):
        if total <= limit:
            break
        Path(path).unlink(missing_ok=True)
        total -= size
