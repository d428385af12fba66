"""Checks the settings of a task, `init`, `after`, and options."""

from typing import TYPE_CHECKING

from oomdp_lang.check.actions import check_stuck
from oomdp_lang.check.statements import check_block
from oomdp_lang.check.steps import counting
from oomdp_lang.check.usage import OF_ONE_STATE, Usage, Use, Write
from oomdp_lang.errors import suggestion
from oomdp_lang.model import ir, types
from oomdp_lang.syntax import tree
from oomdp_lang.syntax.reserved import DEFAULT_HORIZON, OBJECTIVES
from oomdp_lang.syntax.source import Span

if TYPE_CHECKING:
    from oomdp_lang.check.symbols import SymbolTable

_NUMBER_SETTINGS = {
    "discount": (types.Number(True, (0, 1)), 0.99),
    "horizon": (types.Number(False, (1, 10**18)), DEFAULT_HORIZON),
}


def check_predicate(name: str, span: Span, symbols: "SymbolTable") -> tuple[ir.Function, Usage]:
    """`goal`, `terminal` or `stuck` as a function of the state."""
    setting = symbols.declarations.settings.get(name)
    with symbols.body(f"`{name}`", OF_ONE_STATE, surely_runs=name != "stuck") as scope:
        if name == "stuck":
            body = check_stuck(span, scope)
        else:
            body = scope.condition(setting.value) if setting else ir.Const(symbols.origin, types.BOOL, False)
    symbols.rules.append(scope.usage)
    return ir.Function(setting.span if setting else span, name, (), body), scope.usage


def check_inits(symbols: "SymbolTable") -> tuple[ir.Block, list[Write]]:
    """All `init` blocks as one, and what they may write."""
    statements, writes = list[ir.Statement](), list[Write]()
    for init in symbols.declarations.inits:
        with symbols.body("`init`", (Use.OLD, Use.REWARD)) as scope:
            statements += check_block(init.body, scope)
        writes += scope.usage.writes
    return tuple(statements), writes


def check_end_of_step(symbols: "SymbolTable") -> tuple[ir.Block, ir.Expr]:
    """`after` and `reward`."""
    after, reward = symbols.declarations.after, symbols.declarations.settings.get("reward")
    with symbols.body("a step", (Use.REQUIRE,)) as scope:
        block = check_block(after.body, scope) if after else ()
        amount = scope.real(reward.value, "a reward") if reward else ir.Const(symbols.origin, types.REAL, 0.0)
    symbols.rules.append(scope.usage)
    return (*block, *counting(symbols)), amount


def check_number(name: str, symbols: "SymbolTable") -> float:
    """`discount` or `horizon`, or its default."""
    type_, default = _NUMBER_SETTINGS[name]
    setting = symbols.declarations.settings.get(name)
    return symbols.evaluate(setting.value, f"`{name}`", type_).value if setting else default


def check_objective(symbols: "SymbolTable") -> str:
    """The name of the objective. Those of the program's own cannot hide it, as only a name can stand here."""
    setting = symbols.declarations.settings.get("objective")
    if setting is None:
        return OBJECTIVES[0]
    word = setting.value.span.text
    if word not in OBJECTIVES:
        message = f"there is no objective {setting.value.span.quoted}{suggestion(word, OBJECTIVES)}"
        symbols.report(setting.value.span, message, f"the objectives are {', '.join(OBJECTIVES)}")
    return word


def check_option(node: tree.Option, symbols: "SymbolTable") -> ir.Function:
    """An option's goal as a function of the state."""
    with symbols.body("an option's goal", OF_ONE_STATE) as scope:
        goal = scope.condition(node.goal)
    symbols.rules.append(scope.usage)
    return ir.Function(node.span, node.name.text, (), goal)
