"""The function by which Python calls a kernel.

Numba's own checks each array for errors that the dispatcher has ruled out, and passes it on as seven scalars. For a
tuple of sixty arrays that takes longer to compile than most kernels.
"""

from collections.abc import Callable
from typing import Any

from numba.core import cgutils, types
from numba.core.callwrapper import PyCallWrapper


class KernelWrapper(PyCallWrapper):
    """Unboxes the arguments, and calls the kernel without the interpreter lock."""

    def __init__(self, lowering: Any, module: Any, call: Callable[[Any, list[Any]], tuple[Any, Any]]) -> None:
        """`call` emits the call with these values, and gives its status and result."""
        super().__init__(lowering.context, module, None, lowering.fndesc, lowering.env, None, release_gil=True)
        self._call, self._cleanups = call, list[Callable[[], None]]()

    def build_wrapper(self, api: Any, builder: Any, closure: Any, arguments: Any, keywords: Any) -> None:
        environment = self.get_env(api, builder)
        values = self._items(api, self.fndesc.argtypes, arguments)
        with cgutils.if_unlikely(builder, api.c_api_error()):  # An int may be too large for its word.
            self._clean_up()
            builder.ret(api.get_null_object())
        thread = api.save_thread()
        status, result = self._call(builder, values)
        api.restore_thread(thread)
        self._clean_up()
        with builder.if_then(status.is_ok, likely=True):
            with builder.if_then(status.is_none):
                api.return_none()
            builder.ret(api.from_native_return(self._simplified_return_type(), result, environment))
        self.context.call_conv.raise_error(builder, api, status)
        builder.ret(api.get_null_object())

    def _items(self, api: Any, item_types: Any, python_tuple: Any) -> list[Any]:
        return [self._unboxed(api, kind, api.tuple_getitem(python_tuple, at)) for at, kind in enumerate(item_types)]

    def _unboxed(self, api: Any, type_: Any, value: Any) -> Any:
        if isinstance(type_, types.BaseTuple):
            return self.context.make_tuple(api.builder, type_, self._items(api, type_, value))
        if isinstance(type_, types.Array):
            array = cgutils.alloca_once(api.builder, self.context.get_value_type(type_))
            api.numba_array_adaptor(value, api.builder.bitcast(array, api.voidptr))
            return api.builder.load(array)
        if isinstance(type_, types.Omitted):
            return None
        native = api.to_native_value(type_, value)
        self._cleanups += filter(None, [native.cleanup])
        return native.value

    def _clean_up(self) -> None:
        for cleanup in self._cleanups:
            cleanup()
