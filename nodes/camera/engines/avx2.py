"""Runs BlazePose's networks as machine code of our own, on processors with AVX2."""

import ctypes
from pathlib import Path

import llvmlite
import msgspec
import numpy as np
from llvmlite import binding

from nodes.camera.network import Recipe, Shape, cached
from nodes.camera.threads import batched
from nodes.downloads import digest

LINE = 64  # bytes in a line of the cache
MAIN = "network"  # the function that makes the calls
CONSTANTS = 2  # the one address in a call that is not in the workspace


class Program(msgspec.Struct):
    """A compiled network. Places are in bytes, from the start of the workspace or the constants."""

    code: bytes  # an object file
    kernels: list[str]  # its functions
    constants: bytes
    calls: list[list[int]]  # each the number of a kernel, and the places that it is given
    size: int  # of the workspace
    side: int  # of the picture
    picture: int
    outputs: list[int]


class Avx2:
    """A `Network`."""

    def __init__(self, path: Path, recipe: Recipe, threads: int) -> None:
        sources = [digest(file) for file in sorted(Path(__file__).parent.glob("*.py"))]
        key = sources, llvmlite.__version__, _processor(), recipe, digest(path)
        data = cached(key, lambda: _compiled(path, recipe))
        program = msgspec.msgpack.decode(data, type=Program)
        self.shape: Shape = program.side, program.side
        self.output_shapes = list(recipe.outputs)
        self._loaded = _Loaded(program)
        self._workspaces = [_Workspace(program, self._loaded, recipe) for _ in range(threads)]

    def __call__(self, pixels: np.ndarray) -> list[np.ndarray]:
        return batched(self._workspaces, pixels, self.output_shapes)


def machine() -> binding.TargetMachine:
    """What LLVM compiles for."""
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    binding.initialize_native_asmparser()
    triple, name, features = _processor()
    return binding.Target.from_triple(triple).create_target_machine(name, features, jit=True)


def _processor() -> tuple[str, str, str]:
    features = binding.get_host_cpu_features().flatten()
    return binding.get_process_triple(), binding.get_host_cpu_name(), features


def _compiled(path: Path, recipe: Recipe) -> bytes:
    from nodes.camera.engines import compiler, graph

    outputs = graph.read(path.read_bytes(), recipe.outputs)
    return msgspec.msgpack.encode(compiler.compiled(outputs, recipe.mean, recipe.scale))


class _Loaded:
    """A program's code and constants, in memory for as long as this lives."""

    def __init__(self, program: Program) -> None:
        self._engine = binding.create_mcjit_compiler(binding.parse_assembly(""), machine())
        self._engine.add_object_file(binding.ObjectFileRef.from_data(program.code))
        self._engine.finalize_object()
        main, *kernels = map(self._engine.get_function_address, [MAIN, *program.kernels])
        self.main, self.kernels = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(main), np.array(kernels)
        self.constants = _aligned(len(program.constants))
        self.constants[:] = np.frombuffer(program.constants, np.uint8)


class _Workspace:
    """The memory in which one thread runs a program."""

    def __init__(self, program: Program, loaded: _Loaded, recipe: Recipe) -> None:
        self._loaded, memory, calls = loaded, _aligned(program.size), np.array(program.calls)
        self._calls = calls + memory.ctypes.data
        self._calls[:, 0] = loaded.kernels[calls[:, 0]]
        self._calls[:, CONSTANTS] = calls[:, CONSTANTS] + loaded.constants.ctypes.data
        self._picture = np.ndarray(
            (program.side, program.side, 3), np.uint8, memory, program.picture
        )
        self._outputs = [
            np.ndarray(shape, np.float32, memory, start)
            for shape, start in zip(recipe.outputs, program.outputs, strict=True)
        ]

    def __call__(self, pixels: np.ndarray) -> list[np.ndarray]:
        self._picture[:] = pixels
        self._loaded.main(self._calls.ctypes.data)
        return self._outputs


def _aligned(size: int) -> np.ndarray:
    memory = np.zeros(size + LINE, np.uint8)
    return memory[-memory.ctypes.data % LINE :][:size]
