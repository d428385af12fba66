"""Numba's compiler with a cheaper back end, for our kernels and helpers only.

Numba optimises every function and makes machine code of it, and does both again in each caller. It also passes a tuple
of arrays as hundreds of scalars. Here a helper stays plain IR that takes tuples whole, and a kernel is optimised once.
"""

import gc
import hashlib
from collections.abc import Callable
from types import CodeType, SimpleNamespace
from typing import Any

from llvmlite import binding
from numba.core import (
    cgutils,
    codegen,
    compiler,
    imputils,
    ir,
    itanium_mangler,
    lowering,
    typed_passes,
    types,
    untyped_passes,
)
from numba.core.analysis import compute_cfg_from_blocks, compute_use_defs, must_use_alloca
from numba.core.callconv import CPUCallConv
from numba.core.compiler_machinery import register_pass
from numba.core.dispatcher import _FunctionCompiler
from numba.core.registry import cpu_target

from oomdp_lang.native.compiler.wrappers import wrap_closure, wrap_kernel
from oomdp_lang.native.engine import C_LIBRARY
from oomdp_lang.native.kernel_cache import ENTRY

_OPTIONS = {"nopython": True, "_nrt": False, "error_model": "numpy", "forceinline": True}


class _WholeArguments(CPUCallConv):
    """The calling convention of kernels and helpers: Numba's, but with one LLVM value for each argument."""

    def _get_arg_packer(self, arguments: Any) -> Any:
        def passed(builder: Any, values: Any) -> list[Any]:
            """A default is a constant in the callee, so its place holds nothing."""
            return [
                self.context.get_constant_null(type_) if isinstance(type_, types.Omitted) else value
                for type_, value in zip(arguments, values, strict=True)
            ]

        return SimpleNamespace(
            argument_types=[self.context.get_value_type(type_) for type_ in arguments],
            as_arguments=passed,
            from_arguments=lambda builder, values: values,
        )

    def declare(self, module: Any, description: Any) -> Any:
        type_ = self.get_function_type(description.restype, description.argtypes)
        return cgutils.get_or_insert_function(module, type_, description.unique_name)

    def call(self, builder: Any, description: Any, values: Any) -> tuple[Any, Any]:
        callee = self.declare(builder.module, description)
        return self.call_function(builder, callee, description.restype, description.argtypes, list(values))


def call_helper(target: Any, builder: Any, compiled: Any, values: Any) -> Any:
    """Emits a call of what `HelperCompiler` gave."""
    convention, signature = _WholeArguments(target), compiled.signature
    status, result = convention.call(builder, compiled.fndesc, values)
    with cgutils.if_unlikely(builder, status.is_error):
        convention.return_status_propagate(builder, status)
    target.add_linking_libs([compiled.library, *compiled.library.callees])
    return imputils.fix_returning_optional(target, builder, signature, status, result)


class _HelperLower(lowering.Lower):
    def _find_singly_assigned_variable(self) -> None:
        """Numba gives a stack slot to any variable that outlives its block, and LLVM is slow to remove large slots."""
        blocks = self.func_ir.blocks
        homes: dict[str, list[int]] = {}
        for label, block in blocks.items():
            for assignment in block.find_insts(ir.Assign):
                homes.setdefault(assignment.target.name, []).append(label)
        single = {name for name, labels in homes.items() if len(labels) == 1} - must_use_alloca(blocks)
        dominators = compute_cfg_from_blocks(blocks).dominators()
        for label, names in compute_use_defs(blocks).usemap.items():
            # Blocks are lowered in the order of their labels.
            earlier = {other for other in dominators.get(label, ()) if other < label}
            single -= {name for name in names & single if homes[name][0] not in earlier}
        self._singly_assigned_vars = single
        self._blk_local_varmap: dict[str, Any] = {}

    def lower_expr(self, result_type: Any, expression: Any) -> Any:
        if expression.op == "iternext" and isinstance(self.typeof(expression.value.name), types.RangeIteratorType):
            return self._next_in_range(expression.value.name, result_type)
        return super().lower_expr(result_type, expression)

    def _next_in_range(self, name: str, result_type: Any) -> Any:
        """Numba counts the turns that are left. Compared with its stop, an index has bounds that LLVM can use."""
        builder, result = self.builder, self.context.make_helper(self.builder, result_type)
        iterator = self.context.make_helper(builder, self.typeof(name), self.loadvar(name))
        value, step, stop = builder.load(iterator.iter), iterator.step, iterator.stop
        is_rising = builder.icmp_signed(">", step, step.type(0))
        goes_on = builder.select(is_rising, *(builder.icmp_signed(order, value, stop) for order in "<>"))
        builder.store(builder.add(value, step, flags=["nsw"]), iterator.iter)
        result.first, result.second = value, goes_on
        return result._getvalue()

    def alloca_lltype(self, name: str, lltype: Any, datamodel: Any = None) -> Any:
        """Without the variable's size for a debugger, which Numba finds by building a module."""
        return cgutils.alloca_once(self.builder, lltype, name=name)

    @property
    def call_conv(self) -> _WholeArguments:
        return _WholeArguments(self.context)

    def setup_function(self, description: Any) -> None:
        self.function = self.call_conv.declare(self.module, description)
        self.function.linkage = "weak_odr"
        self.function.attributes.add("alwaysinline")
        self.entry_block = self.function.append_basic_block("entry")
        self.builder = lowering.IRBuilder(self.entry_block)
        self.call_helper = self.call_conv.init_call_helper(self.builder)


class _KernelLower(_HelperLower):
    wrap = staticmethod(wrap_kernel)

    def lower(self) -> None:
        super().lower()
        module, description = self.context.create_module("wrapper"), self.fndesc
        self.wrap(
            self.context, module, description, lambda builder, values: self.call_conv.call(builder, description, values)
        )
        self.library.add_ir_module(module)


class _ClosureLower(_KernelLower):
    wrap = staticmethod(wrap_closure)


class _HelperLibrary(codegen.CodeLibrary):
    """One helper's IR. Its caller links it, and then each of its callees, direct or not."""

    get_function = get_llvm_str = get_asm_str = None

    def __init__(self, generator: Any, name: str) -> None:
        super().__init__(generator, name)
        self.callees: dict[Any, None] = {}

    def add_linking_library(self, library: Any) -> None:
        self.callees[library] = None

    def add_ir_module(self, module: Any) -> None:
        self._module = binding.parse_assembly(str(module))

    def finalize(self) -> None:
        self._finalized = True

    def _get_module_for_linking(self) -> Any:
        return self._module


class _KernelLibrary(codegen.JITCodeLibrary):
    """A kernel with all its helpers, which only it can see."""

    def _passes(self) -> Any:
        return self._codegen._pass_builder(loop_vectorize=True)

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        for symbol in (*self._final_module.functions, *self._final_module.global_variables):
            if not symbol.is_declaration and symbol.name != ENTRY:
                symbol.linkage = "internal"
        passes = self._passes()
        passes.getModulePassManager().run(self._final_module, passes)

    def _finalize_final_module(self) -> None:
        module = self._final_module
        needed = [symbol.name for symbol in (*module.functions, *module.global_variables) if symbol.is_declaration]
        self.needs_numba = not all(name.startswith("llvm.") or hasattr(C_LIBRARY, name) for name in needed)
        self.object_file = self._codegen._tm.emit_object(module)


class _ScalarLibrary(_KernelLibrary):
    def _passes(self) -> Any:
        tuning = binding.create_pipeline_tuning_options(speed_level=3)
        tuning.loop_vectorization = tuning.slp_vectorization = tuning.loop_unrolling = False
        return binding.create_pass_builder(self._codegen._tm, tuning)


@register_pass(mutates_CFG=True, analysis_only=False)
class _LowerKernel(typed_passes.BaseNativeLowering):
    _name, lowering_class = "oomdp_lower_kernel", _KernelLower


@register_pass(mutates_CFG=True, analysis_only=False)
class _LowerHelper(typed_passes.BaseNativeLowering):
    _name, lowering_class = "oomdp_lower_helper", _HelperLower


@register_pass(mutates_CFG=True, analysis_only=False)
class _LowerClosure(typed_passes.BaseNativeLowering):
    _name, lowering_class = "oomdp_lower_closure", _ClosureLower


def _symbol(name: str, argument_types: Any, *, abi_tags: Any = (), uid: int | None = None) -> str:
    """Spelled out, the types of a learner's arguments would make a symbol of 100 kB."""
    digest = hashlib.sha256(f"{argument_types} {abi_tags}".encode()).hexdigest()[:32]
    return itanium_mangler.mangle(name, (), abi_tags=[digest], uid=uid)


class KernelCompiler(compiler.CompilerBase):
    """The pipeline of a function that Python calls."""

    library_class: Any = _KernelLibrary
    lowering_pass: Any = _LowerKernel

    def define_pipelines(self) -> list[Any]:
        state = self.state
        state.targetctx.mangler = _symbol  # The context is this compilation's own copy.
        state.library = self.library_class(state.targetctx.codegen(), state.func_id.func_qualname)
        state.flags.no_compile = state.flags.no_cpython_wrapper = state.flags.no_cfunc_wrapper = True
        pipeline = compiler.DefaultPassBuilder.define_nopython_pipeline(state)
        # Legalisation marks where variables die, for reference counts. The rewrites fuse expressions that allocate.
        needless = [typed_passes.IRLegalization, typed_passes.AnnotateTypes, typed_passes.NopythonRewrites]
        if not any(isinstance(constant, CodeType) for constant in state.func_id.code.co_consts):
            needless.append(untyped_passes.InlineClosureLikes)
        pipeline.passes = [
            (self.lowering_pass if step is typed_passes.NativeLowering else step, description)
            for step, description in pipeline.passes
            if step not in needless
        ]
        return [pipeline]

    def compile_extra(self, function: Callable[..., Any]) -> Any:
        """Compiling makes millions of objects and little garbage, so the collector waits until it is over."""
        was_collecting = gc.isenabled()
        gc.disable()
        try:
            return super().compile_extra(function)
        finally:
            if was_collecting:
                if not gc.get_freeze_count():
                    gc.freeze()  # Thawed objects are in the oldest generation, so no scan is needed to move them there.
                    gc.unfreeze()
                gc.enable()


class ScalarCompiler(KernelCompiler):
    """The pipeline of a kernel whose loops are not to be vectorised or unrolled."""

    library_class = _ScalarLibrary


class ClosureCompiler(ScalarCompiler):
    """The pipeline of a function that native code calls by its address."""

    lowering_pass = _LowerClosure


class HelperCompiler(KernelCompiler):
    """The pipeline of a function that only `call_helper` calls."""

    library_class, lowering_pass = _HelperLibrary, _LowerHelper


def function_compiler(function: Callable[..., Any], pipeline: type[KernelCompiler]) -> Any:
    """Its `compile` takes the types of the arguments, and that of the result or None."""
    return _FunctionCompiler(function, cpu_target, _OPTIONS, {}, pipeline)
