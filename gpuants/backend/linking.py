"""Compiling a helper only as far as its callers need.

numba optimises each function, and makes machine code of it, before it links a copy into each
caller, where all that is done again. A helper here stays LLVM code until a twin takes it in.
"""

from typing import Any

from numba.core import codegen, compiler, registry, types
from numba.core.imputils import impl_ret_borrowed
from numba.extending import lower_builtin


class _HelperLibrary(codegen.JITCodeLibrary):
    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class HelperPipeline(compiler.Compiler):
    def compile_extra(self, function: Any) -> Any:
        self.state.flags.no_compile = True
        self.state.library = _HelperLibrary(self.state.targetctx.codegen(), function.__qualname__)
        return super().compile_extra(function)


class Helper(registry.CPUDispatcher):
    """A function that only compiled code can call."""

    def get_call_template(self, args: Any, keywords: Any) -> Any:
        """Constants count as their types, or each value would be compiled on its own."""
        keywords = {name: types.unliteral(kind) for name, kind in keywords.items()}
        return super().get_call_template(tuple(map(types.unliteral, args)), keywords)

    def add_overload(self, compiled: Any) -> None:
        counts_references = self.targetoptions["_nrt"]
        returned = compiled.signature.return_type

        def call(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            context.add_linking_libs([compiled.library])
            result = context.call_internal(builder, compiled.fndesc, signature, args)
            if not counts_references:
                return impl_ret_borrowed(context, builder, returned, result)
            is_array = context.data_model_manager[returned].contains_nrt_meminfo()
            if is_array and not context.enable_nrt:
                raise TypeError(f"allocates=False would never free the array of {self.__name__}")
            return result

        lower_builtin(call, *compiled.signature.args)(call)
        self.overloads[tuple(compiled.signature.args)] = compiled._replace(entry_point=call)
