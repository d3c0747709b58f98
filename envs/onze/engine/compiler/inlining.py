"""Compiles helpers only as far as LLVM's intermediate code, for kernels to take in.

Left to itself, numba optimises every function together with all that it calls and makes machine
code of it, at each level of calls, and again for each width of integer that it is given. Nothing
runs that machine code, since Python calls only kernels, and making it is most of the wait.

This rests on private parts of numba, so pyproject.toml caps its version. Run tests/engine before
raising the cap.
"""

import functools
import inspect
from collections.abc import Callable
from typing import Any

import llvmlite.binding as llvm
from numba import types
from numba.core import codegen, compiler, errors
from numba.core.registry import cpu_target
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin

_SIGNED = {types.int8, types.int16, types.int32, types.int64}

HELPER_FLAGS = {
    "nrt": False,
    "error_model": "numpy",
    "no_compile": True,
    "no_cpython_wrapper": True,
    "no_cfunc_wrapper": True,
}
# numba's passes for what helpers do not use: array expressions, `with`, inner functions and
# comprehensions, `literal_unroll` and `isinstance`. Each would go through all of their code.
_UNUSED = {
    "nopython_rewrites",
    "with_lifting",
    "inline_closure_likes",
    "make_function_op_code_to_jit_function",
    "inline_inlinables",
    "find_literally",
    "literal_unroll",
    "LiteralPropagation",
    "dump_parfor_diagnostics",
}


def register_helper(function: Callable[..., Any], always_inline: bool) -> None:
    """Let compiled code call a Python function, with all of its arguments."""
    parameters = inspect.signature(function)
    vars(function)["always_inline"] = always_inline  # for the digest of a kernel's code
    versions: dict[tuple[Any, ...], Any] = {}

    def translated(arguments: tuple[Any, ...]) -> Any:
        if arguments not in versions:
            try:
                versions[arguments] = _translate(function, arguments, always_inline)
            except errors.TypingError as error:  # kept too: numba asks twice at each level of calls
                versions[arguments] = error
        if isinstance(versions[arguments], Exception):
            raise versions[arguments]
        return versions[arguments]

    class Typing(AbstractTemplate):
        key = function

        def generic(self, arguments: Any, keywords: Any) -> Any:
            in_order = parameters.bind(*arguments, **keywords).args
            return translated(tuple(map(_widened, in_order))).signature.replace(pysig=parameters)

    infer_global(function, types.Function(Typing))

    def call(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        helper = translated(signature.args)
        context.add_linking_libs([helper.library])
        return context.call_internal(builder, helper.fndesc, signature, values)

    lower_builtin(function, types.VarArg(types.Any))(call)


def _translate(function: Callable[..., Any], arguments: Any, always_inline: bool) -> Any:
    flags = compiler.Flags()
    for name, value in (HELPER_FLAGS | {"forceinline": always_inline}).items():
        setattr(flags, name, value)
    target = cpu_target.target_context
    library = _HelperLibrary(target.codegen(), function.__qualname__)
    pipeline = _HelperCompiler(_TYPING, target, library, arguments, None, flags, {})
    return pipeline.compile_extra(function)


def _widened(kind: Any) -> Any:
    """numba computes with signed integers in 64 bits anyway, so one version serves them all."""
    kind = types.unliteral(kind)
    return types.int64 if kind in _SIGNED else kind


class _HelperCompiler(compiler.Compiler):
    def define_pipelines(self) -> Any:
        [pipeline] = super().define_pipelines()
        pipeline.passes[:] = [each for each in pipeline.passes if each[0].name() not in _UNUSED]
        pipeline.finalize()
        return [pipeline]


class _HelperLibrary(codegen.JITCodeLibrary):
    """A helper's code, simplified enough to be small. The kernel optimises it, once."""

    def _optimize_functions(self, module: Any) -> None:
        passes = llvm.create_new_module_pass_manager()
        passes.add_sroa_pass()
        passes.add_instruction_combine_pass()
        passes.add_simplify_cfg_pass()
        passes.run(module, llvm.create_pass_builder(_machine(), llvm.PipelineTuningOptions()))

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


@functools.cache
def _machine() -> Any:
    return llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine()


class _RememberingContext:
    """numba's typing context, which would search dozens of templates again for every `+`."""

    def __init__(self) -> None:
        self._signatures: dict[Any, Any] = {}

    def __getattr__(self, name: str) -> Any:
        return getattr(cpu_target.typing_context, name)

    def resolve_function_type(self, function: Any, arguments: Any, keywords: Any) -> Any:
        if getattr(function, "typing_key", None) in (min, max, int):  # numba compiles these too
            arguments = tuple(map(_widened, arguments))
        call = function, tuple(arguments), tuple(dict(keywords).items())
        if call not in self._signatures:
            resolve = cpu_target.typing_context.resolve_function_type
            self._signatures[call] = resolve(function, arguments, keywords)
        return self._signatures[call]


_TYPING = _RememberingContext()
