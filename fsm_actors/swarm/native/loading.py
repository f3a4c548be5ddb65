"""From the source of a kernel to a function that can be called.

Numba compiles the source, and we keep the machine code ourselves. Numba's own cache holds pickles, does not notice a
damaged file, and needs Numba, whose start takes over a second. Loading machine code needs only llvmlite.
"""

# mypy: disable-error-code="no-untyped-call, attr-defined, import-untyped"

from __future__ import annotations

import ctypes
import hashlib
import os
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache as once
from importlib import import_module, resources
from typing import Any, Final, NamedTuple

from fsm_actors.swarm.native import cache
from fsm_actors.swarm.native.source import Uncompilable

_PRIMITIVES: Final = ("primitives", "search_primitives")  # the modules that kernels call into
_NUMBERS: Final = {"i": ctypes.c_int64, "f": ctypes.c_double}
_Outcome: Final = ctypes.c_int64 * 2
_lock = threading.Lock()


class Function(NamedTuple):
    """A kernel in memory. It runs without Python's lock, and takes arrays by their addresses."""

    address: int
    native: Callable[..., int]

    def __call__(self, *arguments: Any) -> int:
        outcome = _Outcome()  # Numba's functions take a place for the result, and one for an error, first
        if self.native(outcome, ctypes.byref(outcome, 8), *arguments):
            raise AssertionError("a kernel has raised")
        result: int = outcome[0]
        return result


def address(array: Any) -> int:
    try:
        return ctypes.addressof(ctypes.c_char.from_buffer(array))  # a third of the cost of the usual way below
    except (TypeError, ValueError):
        assert array.flags.c_contiguous
        return int(array.ctypes.data)


class _Linker:
    def __init__(self) -> None:
        import llvmlite
        from llvmlite import binding

        self.llvm = binding
        binding.initialize_native_target()
        binding.initialize_native_asmprinter()
        triple, processor, features = binding.get_process_triple(), binding.get_host_cpu_name(), ""
        with suppress(RuntimeError):
            features = binding.get_host_cpu_features().flatten()
        target = binding.Target.from_triple(triple)
        placement = "static" if target.name.startswith("x86") else "pic" if target.name.startswith("ppc") else "default"
        self.machine = target.create_target_machine(processor, features, 2, placement, "jitdefault", jit=True)
        self.engine = binding.create_mcjit_compiler(binding.parse_assembly(""), self.machine)
        primitives = [resources.files(__package__).joinpath(f"{name}.py").read_bytes() for name in _PRIMITIVES]
        self.salt = repr([llvmlite.__version__, triple, processor, features, primitives])
        if sys.platform == "win32":  # there it is Numba that tells the linker of the C library's mathematics
            import_module("numba.core.registry").cpu_target.target_context.refresh()

    def link(self, source: str, letters: str) -> Function:
        name = "kernel_" + hashlib.sha256(repr([self.salt, source, letters]).encode()).hexdigest()[:40]
        if (code := cache.read(name)) is None:
            cache.write(name, code := self._machine_code(name, source, letters))
        self.engine.add_object_file(self.llvm.ObjectFileRef.from_data(code))
        self.engine.finalize_object()
        place = self.engine.get_function_address(name)
        kinds: list[Any] = [_NUMBERS.get(letter, ctypes.c_void_p) for letter in "II" + letters]
        return Function(place, ctypes.CFUNCTYPE(ctypes.c_int32, *kinds)(place))

    def _machine_code(self, name: str, source: str, letters: str) -> bytes:
        text, entry = _compile(source, letters)
        module = self.llvm.parse_assembly(text)
        for symbol in (*module.functions, *module.global_variables):
            if not symbol.is_declaration:
                symbol.linkage = "external" if symbol.name == entry else "internal"
            elif symbol.name.lower().startswith(("numba", "nrt", "_zn")):  # a later process would not have it
                raise LookupError(f"it needs {symbol.name} of Numba's own library")
        module.get_function(entry).name = name
        return bytes(self.machine.emit_object(module))


class Failed(Uncompilable):
    """The compiler has failed on code that it should have taken."""


def _compile(source: str, letters: str) -> tuple[str, str]:
    """The optimised LLVM code, and the name of its function."""
    import numba

    kinds = {
        "i": numba.int64,
        "f": numba.float64,
        "B": numba.uint8,
        "H": numba.int16,
        "J": numba.int32,
        "I": numba.int64,
        "F": numba.float64,
    }
    signature = tuple(numba.types.CPointer(kinds[one]) if one.isupper() else kinds[one] for one in letters)
    names: dict[str, Any] = {}
    for module in _PRIMITIVES:
        names |= vars(import_module(f"{__package__}.{module}"))
    exec(source, names)
    options: dict[str, Any] = {"error_model": "numpy", "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    function = numba.njit(numba.int64(*signature), **options)(names["kernel"])
    return function.inspect_llvm(signature), function.overloads[signature].fndesc.mangled_name


_linker: Final = once(_Linker)
_loaded: Final[dict[tuple[str, str], Function | str]] = {}  # or why it has failed, so that it is tried once


def load(source: str, letters: str) -> Function:
    """The function `kernel` of `source`, whose arguments have the types of `letters`, as in `source.Argument`."""
    if (found := _loaded.get((source, letters))) is None:
        with _lock:
            found = _loaded[source, letters] = _loaded.get((source, letters)) or _link(source, letters)
    if isinstance(found, str):
        raise Failed(found)
    return found


def _link(source: str, letters: str) -> Function | str:
    try:
        return _linker().link(source, letters)
    except Exception as error:  # Numba has many kinds, and it can be switched off or fail to import
        cause = str(error).partition("\n")[0]
        return f"Numba could not compile it ({type(error).__name__}: {cause:.200})"


if hasattr(os, "register_at_fork"):  # else a child that is forked during a compilation would wait for ever
    os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)
