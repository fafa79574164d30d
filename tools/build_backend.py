"""The backend that pip builds gradgate with: scikit-build-core, given a compiler and the libraries that it needs.

They come from conda-forge into the user's cache, so the machine needs none of them. That compiler links against an old
C library, which is what makes the wheel a manylinux one. GRADGATE_OWN_TOOLCHAIN=1 uses what the machine has instead.
"""

from __future__ import annotations

import asyncio
import fcntl
import hashlib
import os
import platform
import shutil
from pathlib import Path
from typing import Any

from scikit_build_core import build
from scikit_build_core.build import build_sdist, get_requires_for_build_sdist, prepare_metadata_for_build_wheel

__all__ = [
    "build_editable",
    "build_sdist",
    "build_wheel",
    "get_requires_for_build_editable",
    "get_requires_for_build_sdist",
    "get_requires_for_build_wheel",
    "prepare_metadata_for_build_wheel",
]

_GLIBC = "2.28"
_PLATFORMS = {"x86_64": "linux-64", "aarch64": "linux-aarch64"}


def _fetches_toolchain() -> bool:
    return os.environ.get("GRADGATE_OWN_TOOLCHAIN") != "1" and platform.machine() in _PLATFORMS


def _packages() -> list[str]:
    """The compiler and the gate's libraries, at the versions in environment.yml."""
    text = (Path(__file__).parent.parent / "environment.yml").read_text(encoding="utf-8")
    lines = text[text.index("# Build") : text.index("# The built-in trainer")].splitlines()
    listed = [line.partition("#")[0].strip(" -") for line in lines]
    from_pip = ("", "cmake", "ninja", "ccache", "plotly")
    wanted = [package for package in listed if package not in from_pip] + [f"sysroot_linux-64={_GLIBC}"]
    return [package.replace("linux-64", _PLATFORMS[platform.machine()]) for package in wanted]


def _toolchain() -> Path:
    from install_packages import install_packages

    packages = _packages()
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "gradgate"
    prefix = cache / f"toolchain-{hashlib.sha256(' '.join(packages).encode()).hexdigest()[:16]}"
    if any(letter.isspace() for letter in str(prefix)):
        raise SystemExit(f"conda's compiler cannot work in {prefix}; set XDG_CACHE_HOME to a path without spaces")
    cache.mkdir(parents=True, exist_ok=True)
    with open(f"{prefix}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (prefix / ".ready").exists():
            shutil.rmtree(prefix, ignore_errors=True)
            try:
                asyncio.run(install_packages(prefix, packages))
            except Exception as error:
                raise SystemExit(
                    f"gradgate's build could not get its compiler and libraries from conda-forge: {error}\n"
                    "Install a wheel instead, or see 'Without conda-forge' in docs/install.md"
                ) from error
            (prefix / ".ready").touch()
    return prefix


def _with_toolchain(settings: dict[str, Any] | None) -> dict[str, Any] | None:
    if not _fetches_toolchain():
        return settings
    prefix, machine = _toolchain(), platform.machine()
    os.environ["CXX"] = str(prefix / "bin" / f"{machine}-conda-linux-gnu-g++")
    return {
        "cmake.define.CMAKE_PREFIX_PATH": str(prefix),
        "wheel.tags": f"py3-none-manylinux_{_GLIBC.replace('.', '_')}_{machine}",
        **(settings or {}),
    }


def get_requires_for_build_wheel(config_settings: dict[str, Any] | None = None) -> list[str]:
    return [*build.get_requires_for_build_wheel(config_settings), *["py-rattler>=0.15"] * _fetches_toolchain()]


get_requires_for_build_editable = get_requires_for_build_wheel


def build_wheel(
    wheel_directory: str, config_settings: dict[str, Any] | None = None, metadata_directory: str | None = None
) -> str:
    # The metadata was made before the tag was known, so it is made again.
    return str(build.build_wheel(wheel_directory, _with_toolchain(config_settings)))


def build_editable(
    wheel_directory: str, config_settings: dict[str, Any] | None = None, metadata_directory: str | None = None
) -> str:
    return str(build.build_editable(wheel_directory, _with_toolchain(config_settings)))
