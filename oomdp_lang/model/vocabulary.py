"""The names that an `experiment` block may use."""

from collections.abc import Callable, Mapping
from typing import NamedTuple


class Vocabulary(NamedTuple):
    """What the registry of methods gives to the checker."""

    methods: tuple[str, ...]
    words: Mapping[str, tuple[str, ...]]
    """The values of `learner` and of `source_method`."""
    parameters: tuple[str, ...]
    parameter_error: Callable[[str, object], str | None]
