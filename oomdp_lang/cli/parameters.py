"""Makes a Click command of a function, from its annotations. Typer would add a fifth to the time of a short command."""

from collections.abc import Callable
from inspect import Parameter, signature
from pathlib import Path
from types import UnionType
from typing import Any, NamedTuple, get_args, get_origin

import click

from oomdp_lang.model.types import INT_MAX


class Argument(NamedTuple):
    metavar: str
    help: str


class Option(NamedTuple):
    flag: str | None = None
    """By default, the parameter's name."""
    metavar: str | None = None
    help: str | None = None
    min: float | None = None
    max: float | None = None
    hidden: bool = False


class Command(click.Command):
    def __init__(self, function: Callable[..., None]) -> None:
        self._function, self._arguments = function, list[Argument]()
        super().__init__(function.__name__, callback=function, help=function.__doc__)

    def get_params(self, ctx: click.Context) -> list[click.Parameter]:
        """Only the command that runs makes them."""
        self.params = self.params or list(map(self._parameter, signature(self._function).parameters.values()))
        return super().get_params(ctx)

    def _parameter(self, parameter: Parameter) -> click.Parameter:
        kind, declared = get_args(parameter.annotation)
        kind = get_args(kind)[0] if isinstance(kind, UnionType) else kind
        is_list, is_required = get_origin(kind) is list, parameter.default is Parameter.empty
        kind = get_args(kind)[0] if is_list else kind
        shared: dict[str, Any] = {"metavar": declared.metavar, "type": _type(kind, declared), "required": is_required}
        if not is_required and parameter.default is not None:
            shared["default"] = parameter.default
        if isinstance(declared, Argument):
            self._arguments.append(declared)
            return click.Argument([parameter.name], nargs=-1 if is_list else 1, **shared)
        return click.Option(
            [declared.flag or f"--{parameter.name.replace('_', '-')}", parameter.name],
            is_flag=kind is bool or None,
            multiple=is_list,
            help=declared.help,
            hidden=declared.hidden,
            show_default=parameter.default != "",
            **shared,
        )

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        if self._arguments:
            with formatter.section("Arguments"):
                formatter.write_dl(self._arguments)
        super().format_options(ctx, formatter)

    def invoke(self, ctx: click.Context) -> None:
        """It refuses any count that compiled code could not hold. A seed may have any size."""
        for name, value in ctx.params.items():
            if isinstance(value, tuple):
                ctx.params[name] = list(value) or None
            elif isinstance(value, int) and name != "seed" and abs(value) > INT_MAX:
                raise click.BadParameter(f"it must be at most {INT_MAX:,}", ctx, None, f"--{name.replace('_', '-')}")
        super().invoke(ctx)


def _type(kind: type, declared: Argument | Option) -> Any:
    if isinstance(declared, Option) and declared.min is not None:
        ranged: Any = click.IntRange if kind is int else click.FloatRange
        return ranged(declared.min, declared.max)
    return click.Path(path_type=Path) if kind is Path else kind
