# SPDX-License-Identifier: GPL-2.0-only
"""The cache outside the checkout, and the local tools that fill it."""

import fcntl
import hashlib
import os
import shutil
import subprocess
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from .report import LabError, LabTimeout, progress

TOOL_TIMEOUT_S = 1800
TOOL_PACKAGES = {"mke2fs": "e2fsprogs", "setpriv": "util-linux", "gnuplot": "gnuplot-nox",
                 "ninja": "ninja-build", "apt-get": "apt", "apt-cache": "apt",
                 "dpkg-deb": "dpkg"}


def directory() -> Path:
    path = Path(os.environ.get("KVMSCHED_CACHE") or Path.home() / ".cache/kvmsched").resolve()
    path.mkdir(parents=True, exist_ok=True)
    return path


def key(*inputs: object) -> str:
    return hashlib.sha256(repr(inputs).encode()).hexdigest()[:12]


@contextmanager
def locked(name: str) -> Iterator[None]:
    with open(directory() / f"{name}.lock", "w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            progress(f"waiting for another process to finish with {name}")
            fcntl.flock(lock, fcntl.LOCK_EX)  # Bounded by the holder's own time limits.
        yield


def entry(name: str, fill: Callable[[Path], None]) -> Path:
    """Returns the directory `name`, made by `fill` if new. It appears whole or not at all."""
    path = directory() / name
    if not path.exists():
        with locked(name):
            if not path.exists():
                partial = directory() / f"{name}.partial"
                shutil.rmtree(partial, ignore_errors=True)
                partial.mkdir()
                fill(partial)
                partial.rename(path)
    return path


def find_tool(name: str) -> str:
    # An ordinary user's PATH lacks the sbin directories on Debian.
    path = shutil.which(name) or shutil.which(name, path="/usr/sbin:/sbin")
    if not path:
        raise LabError(f"{name} is missing: install the Debian package "
                       f"{TOOL_PACKAGES.get(name, name)}")
    return path


def run_tool(name: str, *args: str | Path, cwd: Path | None = None,
             timeout_s: int = TOOL_TIMEOUT_S) -> str:
    """Runs a program of the local machine and returns its output."""
    try:
        done = subprocess.run([find_tool(name), *args], cwd=cwd, stdin=subprocess.DEVNULL,
                              capture_output=True, text=True, timeout=timeout_s,
                              env={**os.environ, "LC_ALL": "C"})
    except subprocess.TimeoutExpired:
        raise LabTimeout(f"{name} did not finish in {timeout_s} s") from None
    if done.returncode:
        raise LabError(f"{name} failed with status {done.returncode}:\n{done.stderr.strip()}")
    return done.stdout
