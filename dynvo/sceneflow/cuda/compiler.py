"""Compiles csrc/cuda with NVRTC, the compiler library that every CUDA build of torch brings along."""

import ctypes
import hashlib
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from ctypes import byref, c_char_p, c_int, c_size_t, c_void_p
from pathlib import Path

from dynvo.errors import ConfigError

SOURCES = Path(__file__).parents[2] / "csrc"
PROGRAM = SOURCES / "cuda" / "kernels.cu"


class CudaError(ConfigError):
    """The GPU cannot be used. The message says how to run without it."""

    def __init__(self, cause: str, remedy: str = "--device cpu runs without the GPU") -> None:
        self.cause = " ".join(cause.split())
        super().__init__(f"CUDA: {self.cause}; {remedy}")


def find_nvrtc(major: int) -> ctypes.CDLL:
    """The library of that CUDA version: from NVIDIA's wheel, or else wherever the system has it."""
    name = "libnvrtc.so.11.2" if major == 11 else f"libnvrtc.so.{major}"  # so named from 11.2 to 11.8
    wheels = [path for folder in sys.path for path in Path(folder).glob(f"nvidia/*/lib/{name}")]
    try:
        if not wheels:
            return ctypes.CDLL(name)
        # NVRTC opens this one by its bare name, which only works once it is loaded.
        for builtins in wheels[0].parent.glob(f"libnvrtc-builtins.so.{major}.*"):
            ctypes.CDLL(str(builtins))
        return ctypes.CDLL(str(wheels[0]))
    except OSError as error:
        raise CudaError(f"cannot load NVRTC, which comes with CUDA builds of torch: {error}") from error


class Compiler:
    def __init__(self, nvrtc: ctypes.CDLL) -> None:
        self.nvrtc = nvrtc
        nvrtc.nvrtcGetErrorString.restype = c_char_p
        major, minor, count = c_int(), c_int(), c_int()
        self._call("nvrtcVersion", byref(major), byref(minor))
        self._call("nvrtcGetNumSupportedArchs", byref(count))
        known = (c_int * count.value)()
        self._call("nvrtcGetSupportedArchs", known)
        self.version, self.capabilities = f"{major.value}.{minor.value}", list(known)

    def _call(self, name: str, *arguments: object) -> None:
        if status := getattr(self.nvrtc, name)(*arguments):
            raise CudaError(f"{name} failed with {self.nvrtc.nvrtcGetErrorString(status).decode()}")

    def _fetch(self, program: c_void_p, what: str) -> bytes:
        size = c_size_t()
        self._call(f"nvrtcGet{what}Size", program, byref(size))
        content = ctypes.create_string_buffer(size.value)
        self._call(f"nvrtcGet{what}", program, content)
        return content.raw

    def target(self, capability: int) -> str:
        """Machine code for a GPU that NVRTC knows; for a later one, PTX, which the driver finishes."""
        if capability < min(self.capabilities):
            raise CudaError(f"this GPU (sm_{capability}) is too old for NVRTC {self.version}")
        nearest = max(known for known in self.capabilities if known <= capability)
        return f"sm_{nearest}" if nearest == capability else f"compute_{nearest}"

    def compile(self, source: Path, target: str) -> bytes:
        # NVRTC 12.4 leaves its thread in the C locale, where Python takes every text file for ASCII.
        with ThreadPoolExecutor(1) as aside:
            return aside.submit(self._compile, source, target).result()

    def _compile(self, source: Path, target: str) -> bytes:
        program = c_void_p()
        self._call(
            "nvrtcCreateProgram", byref(program), source.read_bytes(), source.name.encode(), 0, None, None
        )
        try:
            flags = ["--std=c++17", f"--gpu-architecture={target}", f"--include-path={source.parent}"]
            options = (c_char_p * len(flags))(*map(os.fsencode, flags))
            if self.nvrtc.nvrtcCompileProgram(program, len(flags), options):
                log = self._fetch(program, "ProgramLog").rstrip(b"\0").decode(errors="replace")
                cause = next((line for line in log.splitlines() if "error" in line), log)
                raise CudaError(f"NVRTC {self.version} cannot compile the kernels for {target}: {cause}")
            return self._fetch(program, "CUBIN" if target.startswith("sm_") else "PTX")
        finally:
            self._call("nvrtcDestroyProgram", byref(program))

    def kernels(self, capability: int) -> bytes:
        """What the driver loads. Compiling takes seconds, so it is kept in the user's cache folder."""
        target = self.target(capability)
        sources = [SOURCES / "common" / "maths.h", *sorted(PROGRAM.parent.glob("*.cu*"))]
        digest = hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:16]
        folder = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")) / "dynvo"
        path = folder / f"kernels-{digest}-nvrtc{self.version}-{target}"
        with suppress(OSError):
            stored = path.read_bytes()
            # The driver takes an image without its length, so a damaged one must never reach it.
            if stored[:32] == hashlib.sha256(stored[32:]).digest():
                return stored[32:]
        image = self.compile(PROGRAM, target)
        with suppress(OSError):  # a read-only home only costs time
            folder.mkdir(parents=True, exist_ok=True)
            path.write_bytes(hashlib.sha256(image).digest() + image)
        return image
