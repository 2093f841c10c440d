"""Compiles the codec when a wheel is built, with the system's C compiler or else with Zig's, which comes from PyPI.

The library does not use Python's C API, so one wheel serves every Python on a platform.
"""

import os
import platform
import shlex
import subprocess
import sys
import sysconfig
from pathlib import Path

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

SOURCES = Path("src/npy2tfrec/_native")
FLAGS = ["-O2", "-std=gnu11", "-shared", "-fPIC", "-fvisibility=hidden", "-Wall", "-Wextra", "-Wconversion"]
CRC_FLAGS = {"x86_64": ["-msse4.2"], "aarch64": ["-march=armv8-a+crc"]}


class CustomBuildHook(BuildHookInterface):
    def initialize(self, version, build_data):
        library = SOURCES / ("codec.dll" if sys.platform == "win32" else "codec.so")
        sources = sorted(map(str, Path(self.root, SOURCES).glob("*.c")))
        compiler = shlex.split(os.environ.get("CC", "cc"))
        flags = [*FLAGS, *CRC_FLAGS.get(platform.machine(), []), *shlex.split(os.environ.get("CFLAGS", ""))]
        subprocess.run([*compiler, *flags, *sources, "-o", str(Path(self.root, library))], check=True)
        build_data["artifacts"].append(library.as_posix())
        build_data["pure_python"] = False
        build_data["tag"] = f"py3-none-{sysconfig.get_platform().replace('-', '_').replace('.', '_')}"
