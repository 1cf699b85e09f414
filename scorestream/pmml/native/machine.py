"""LLVM's assembly language turned into machine code for this processor."""

import weakref
from collections.abc import Callable, Iterable
from functools import cache
from typing import Any

import llvmlite.binding as llvm


class MachineCode:
    """Compiled functions. Their memory is freed with this object."""

    def __init__(self, modules: Iterable[str], entry: str, referenced: object) -> None:
        """`referenced` holds whatever the code has the address of, and is kept alive with it."""
        self._referenced = referenced
        linker = llvm.create_mcjit_compiler(
            llvm.parse_assembly(""), _target().create_target_machine()
        )
        # At exit, a daemon thread may still be running the code.
        weakref.finalize(self, linker.close).atexit = False
        for assembly in modules:
            linker.add_object_file(llvm.ObjectFileRef.from_data(_compile(assembly)))
        linker.finalize_object()
        self.address: int = linker.get_function_address(entry)
        """Where the entry function starts. It is valid only while this object lives."""

    def as_function(self, prototype: Callable[[int], Any]) -> Callable[..., Any]:
        """Return the entry as a ctypes function, which keeps the code in memory."""
        function = prototype(self.address)
        function.machine_code = self
        return function  # type: ignore[no-any-return]


def _compile(assembly: str) -> bytes:
    # A context keeps every constant that it has seen, so each module has one of its own.
    with llvm.create_context() as context, llvm.parse_assembly(assembly, context) as module:
        module.verify()
        object_file: bytes = _compiler().emit_object(module)
    return object_file


@cache
def _target() -> llvm.Target:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm.Target.from_triple(llvm.get_process_triple())


@cache
def _compiler() -> llvm.TargetMachine:
    """Selects instructions and registers, and rearranges no arithmetic."""
    try:
        features = llvm.get_host_cpu_features().flatten()
    except RuntimeError:
        # LLVM cannot list them on every system; it then goes by the processor's name.
        features = ""
    return _target().create_target_machine(llvm.get_host_cpu_name(), features, opt=1, jit=True)
