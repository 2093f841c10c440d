"""Compiles the codec when a wheel is built, with the system's GCC or Clang, or else with Zig from PyPI.

The library does not use Python's C API, so one wheel serves every Python on a platform. CC and CFLAGS are honoured.
NPY2TFREC_TARGET="ZIG_TARGET PLATFORM_TAG" builds for any platform, with Zig: see scripts/build-wheels.
"""

import functools
import os
import platform
import shlex
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

NATIVE = "npy2tfrec/_native"
FLAGS = [
    "-O2",
    "-ftree-vectorize",
    "-std=gnu11",
    "-shared",
    "-fPIC",
    "-fvisibility=hidden",
    "-Wall",
    "-Wextra",
    "-Wconversion",
]
# Without a C library of its own, it takes the process's memmove and memset, whether from glibc, musl or the system.
ZIG = [sys.executable, "-m", "ziglang", "cc", "-nostdlib", "-ffreestanding", "-s"]
PROBE = b"#include <stdint.h>\nint32_t probe(int32_t n) { return __builtin_expect(n, 0) > 0; }\n"


def target() -> tuple[str, str]:
    """Zig's name for the platform, and the wheel's."""
    if given := os.environ.get("NPY2TFREC_TARGET"):
        triple, tag = given.split()
        return triple, tag
    tag = sysconfig.get_platform().replace("-", "_").replace(".", "_")
    machine = tag.removeprefix("win_") if sys.platform == "win32" else platform.machine()  # Python may be emulated.
    cpu = {"amd64": "x86_64", "arm64": "aarch64"}.get(machine, machine)
    if sys.platform == "darwin":  # Python may be universal, and the library is not.
        return f"{cpu}-macos.11.0", f"macosx_11_0_{machine}"
    return f"{cpu}-{'windows' if sys.platform == 'win32' else platform.system().lower()}-gnu", tag


@functools.cache
def system_compiler() -> list[str] | None:
    """The first that can link a library. A name on the PATH proves nothing: macOS has stubs."""
    if sys.platform == "win32" or os.environ.get("NPY2TFREC_TARGET"):
        return None
    for name in filter(None, [os.environ.get("CC"), "cc", "gcc", "clang"]):
        command = shlex.split(name)
        if sys.platform == "darwin":
            command += ["-arch", platform.machine(), "-mmacosx-version-min=11.0"]
        with tempfile.TemporaryDirectory() as scratch:
            try:
                probe = [*command, *FLAGS, "-x", "c", "-", "-o", f"{scratch}/probe.so"]
                subprocess.run(probe, input=PROBE, capture_output=True, check=True)
            except (OSError, subprocess.CalledProcessError):
                continue
        return command
    return None


class CustomBuildHook(BuildHookInterface):
    def dependencies(self):
        return [] if system_compiler() else ["ziglang>=0.17,<0.18"]  # It is 400 MB, and its flags change.

    def initialize(self, version, build_data):
        (triple, tag), compiler, sources = target(), system_compiler(), Path(self.root, "src", NATIVE)
        command = [*(compiler or [*ZIG, "-target", triple]), *FLAGS, *sorted(map(str, sources.glob("*.c")))]
        if triple.startswith("aarch64") and "macos" not in triple:  # Every Mac has the CRC instructions.
            command.append("-march=armv8-a+crc" if compiler else "-mcpu=generic+crc")
        if "windows" in triple:
            command.append("-lvcruntime140")  # Every Python comes with it.
        # A rename leaves the old library whole for the processes that have it loaded, but cannot cross file systems.
        self.scratch = tempfile.TemporaryDirectory(prefix=".build-", dir=sources if version == "editable" else None)
        library = Path(self.scratch.name, "codec.dll" if "windows" in triple else "codec.so")
        environment = os.environ | dict.fromkeys(["ZIG_GLOBAL_CACHE_DIR", "ZIG_LOCAL_CACHE_DIR"], self.scratch.name)
        command += [*shlex.split(os.environ.get("CFLAGS", "")), "-o", library.name]  # macOS keeps this path.
        subprocess.run(command, cwd=library.parent, env=environment, check=True)
        if version == "editable":
            library.replace(sources / library.name)
        else:
            build_data["force_include"][str(library)] = f"{NATIVE}/{library.name}"
        build_data.update(pure_python=False, tag=f"py3-none-{tag}")

    def finalize(self, version, build_data, artifact_path):
        self.scratch.cleanup()
