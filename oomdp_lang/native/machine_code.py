"""Optimises LLVM IR and makes an object file of it. Equal tasks have equal IR, so results are kept for a while."""

import hashlib
from collections import OrderedDict
from enum import Enum
from functools import cache
from threading import Lock

import llvmlite
from llvmlite import binding

from oomdp_lang.cache import cache_folder, keep, recall
from oomdp_lang.version import __version__


class Optimisation(Enum):
    NONE = "none"
    """It compiles about ten times as fast, and runs a few times as slowly."""
    SCALAR = "scalar"
    VECTOR = "vector"


_FILES, _LARGEST_FILE = 256, 2**21
"""On disk a module's hash picks one of so many files, and replaces what was there. So the cache cannot grow."""
_MOST_KEPT_BYTES = 16 * 2**20
_kept = OrderedDict[tuple[bytes, Optimisation], bytes]()
_LOCK = Lock()


@cache
def _processor() -> tuple[str, str]:
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    return binding.get_host_cpu_name(), binding.get_host_cpu_features().flatten()


def host_machine(level: int) -> binding.TargetMachine:
    """A new target machine for this processor, at a level of optimisation."""
    name, features = _processor()
    return binding.Target.from_default_triple().create_target_machine(name, features, opt=level, jit=True)


_shared_machine = cache(host_machine)


def machine_code(text: str, optimisation: Optimisation, may_compile: bool = True) -> bytes:
    """The object file of a module. It is empty if it was not kept, and may not be compiled."""
    key = hashlib.sha256(text.encode()).digest(), optimisation
    with _LOCK:
        if code := _kept.pop(key, b"") or _stored_or_compiled(text, *key, may_compile):
            _kept[key] = code
        while sum(map(len, _kept.values())) > _MOST_KEPT_BYTES:
            _kept.popitem(last=False)
    return code


def _stored_or_compiled(text: str, text_hash: bytes, optimisation: Optimisation, may_compile: bool = True) -> bytes:
    key = hashlib.sha256(f"{host()} {optimisation}".encode() + text_hash).digest()
    folder, file = cache_folder("tasks"), str(int.from_bytes(key) % _FILES)
    stored = recall(folder, file) or b""
    if stored.startswith(key):
        return stored.removeprefix(key)
    if not may_compile:
        return b""
    code = _compile(text, optimisation)
    if len(code) <= _LARGEST_FILE:
        keep(folder, file, key + code)
    return code


@cache
def host() -> str:
    """All that decides the machine code, apart from the IR."""
    processor = binding.get_process_triple(), *_processor()
    return f"{__version__} {llvmlite.__version__} {binding.llvm_version_info} {processor}"


def _compile(text: str, optimisation: Optimisation) -> bytes:
    machine = _shared_machine(0 if optimisation is Optimisation.NONE else 2)
    with binding.create_context() as context, binding.parse_assembly(text, context) as module:
        module.triple, module.data_layout = machine.triple, str(machine.target_data)
        module.verify()
        if optimisation is not Optimisation.NONE:
            _optimise(module, machine, optimisation is Optimisation.VECTOR)
        return machine.emit_object(module)


def _optimise(module: binding.ModuleRef, machine: binding.TargetMachine, vectorises: bool) -> None:
    tuning = binding.create_pipeline_tuning_options(speed_level=2)
    tuning.loop_vectorization, tuning.slp_vectorization = vectorises, False
    with binding.create_pass_builder(machine, tuning) as passes:
        manager = passes.getModulePassManager()
        manager.run(module, passes)
        # llvmlite's own `close` finds the empty `_dispose` of another base class, and so leaks the passes.
        binding.NewPassManager._dispose(manager)
        manager.detach()
