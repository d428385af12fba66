"""Packs a user's method for other processes. Such a pickle goes to the caller's own workers, and never into a file."""

import io
import linecache
import marshal
from collections.abc import Callable
from functools import cache, cached_property, lru_cache
from types import CodeType
from typing import Any

import cloudpickle

from oomdp_lang.errors import OomdpError
from oomdp_lang.experiment.fingerprints import own_modules
from oomdp_lang.experiment.user_code import Function

_CACHED = type(cache(len))


def packed(name: str, function: Function) -> bytes:
    """It holds the user's own modules too: a worker may lack them, or have imported an older version."""
    known, file = cloudpickle.list_registry_pickle_by_value(), io.BytesIO()
    modules = [module for module in own_modules(function) if module.__name__ not in known]
    try:
        for module in modules:
            cloudpickle.register_pickle_by_value(module)
        _Pickler(file).dump(function)
        return file.getvalue()
    except Exception as error:
        raise OomdpError(
            f"the method `{name}` cannot be sent to other processes ({error}); "
            "make that object inside the function, or run with one job"
        ) from None
    finally:
        for module in modules:
            cloudpickle.unregister_pickle_by_value(module)


class _Pickler(cloudpickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        """cloudpickle drops the file name that a traceback needs, and sends a cached function only by its name."""
        if isinstance(value, CodeType):
            return _code, (marshal.dumps(value), linecache.getlines(value.co_filename))
        if isinstance(value, _CACHED) and value.__module__ in {
            "__main__",
            *cloudpickle.list_registry_pickle_by_value(),
        }:
            return _cached, (value.__wrapped__, value.cache_parameters())
        if isinstance(value, cached_property):  # Before Python 3.12 it holds a lock.
            return cached_property, (value.func,), {"attrname": value.attrname}
        return super().reducer_override(value)


def _code(data: bytes, lines: list[str]) -> CodeType:
    code = marshal.loads(data)
    linecache.cache[code.co_filename] = (sum(map(len, lines)), None, lines, code.co_filename)
    return code


def _cached(function: Callable[..., Any], settings: dict[str, Any]) -> Callable[..., Any]:
    return lru_cache(**settings)(function)
