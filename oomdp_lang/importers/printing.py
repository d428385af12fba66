"""Writes terms as .oomdp text, with the parentheses that precedence or a reader needs."""

from collections.abc import Sequence

from oomdp_lang.importers.layout import SPACE, Group, Part, bracketed, laid_out, separated
from oomdp_lang.importers.terms import COMPARISONS, FOLDS, TRUE, Term

_OPEN, _NOT, _COMPARISON, _SUM, _PRODUCT, _NEGATIVE, _POWER, _ATOM = 0, 4, 5, 6, 7, 8, 9, 10
_LEVELS = {
    **dict.fromkeys(("if", "let", "exists", "forall"), _OPEN),
    **{"implies": 1, "or": 2, "and": 3, "not": _NOT, "+": _SUM, "-": _SUM, "neg": _NEGATIVE, "**": _POWER},
    **dict.fromkeys((*COMPARISONS, "in"), _COMPARISON),
    **dict.fromkeys(("*", "/", "//", "%"), _PRODUCT),
}


def literal(value: bool | float | str) -> str:
    """The text of a bool, a number or a name. A real reads back as the same double."""
    return str(value).lower() if isinstance(value, bool) else str(value)


def text(term: Term) -> str:
    """The text of a term that is known to be short."""
    return " ".join(laid_out(printed(term)).split())


def binders(variables: Sequence[Term]) -> str:
    """As in `x in A, y in B`."""
    return ", ".join(f"{variable.label} in {variable.type.name}" for variable in variables)


def signature(head: str, parameters: Sequence[str]) -> str:
    """The words with their parameters, if there are any."""
    return laid_out(bracketed(f"{head}(", Group(*separated(parameters, ",", SPACE)), ")")) if parameters else head


def hanging(head: str, term: Term) -> Group:
    """A term after some words. A long one starts on the next line, unless it has a head of its own to end the line."""
    if term.op in ("call", "draw", "list", *FOLDS):
        return Group(f"{head} ", printed(term))
    return Group(head, SPACE, printed(term), indent=2)


def assignment(place: Term, value: Term, indent: int) -> list[str]:
    """The lines of an assignment. A long conditional becomes an `if` statement."""
    line = laid_out(hanging(f"{text(place)} =", value), indent)
    if value.op != "if" or "\n" not in line:
        return [line]
    lines: list[str] = []
    while value.op == "if":
        condition, then, value = value.args
        lines.append(laid_out(Group("} else if " if lines else "if ", printed(condition, 1), " {"), indent))
        lines += assignment(place, then, indent + 2)
    return [*lines, *(["} else {", *assignment(place, value, indent + 2)] if value != place else []), "}"]


def printed(term: Term, level: int = _OPEN) -> Part:
    """The term where the grammar wants one of at least this level."""
    is_negative = term.op == "const" and term.type.is_number and literal(term.label).startswith("-")
    own = _NEGATIVE if is_negative else _LEVELS.get(term.op, _ATOM)
    return bracketed("(", _bare(term), ")") if own < level else _bare(term)


def conjunct(term: Term) -> Part:
    """The term as an operand of `and`."""
    return printed(term, _NOT)


def _bare(term: Term) -> Part:
    op, args = term.op, term.args
    match op:
        case "const" | "var":
            return literal(term.label)
        case "attribute" | "fixed":
            return Group(printed(args[0], _ATOM), f".{term.label}", *_indexes(args[1:]))
        case "index":
            return Group(printed(args[0], _ATOM), *_indexes(args[1:]))
        case "call" | "draw" | "old":
            return bracketed(f"{term.label or op}(", _listed(args), ")")
        case "list":
            return bracketed("[", _listed(args), "]")
        case "not":
            return Group("not ", printed(args[0], _SUM))
        case "neg":
            return Group("-", printed(args[0], _ATOM))
        case "and" | "or":
            # An `and` within an `or` gets parentheses too.
            return Group(*separated((printed(arg, _NOT) for arg in args), SPACE, f"{op} "), indent=2)
        case "if":
            return _conditional(term)
        case "let":
            return Group(hanging(f"let {term.binders[0].label} =", args[0]), ":", SPACE, printed(args[1]))
        case "exists" | "forall":
            body = args[1] if args[0] == TRUE else Term("implies", term.type, args)
            return Group(f"{op} {binders(term.binders)}:", SPACE, printed(body), indent=2)
    return _aggregate(term) if op in FOLDS else _operation(term)


def _operation(term: Term) -> Part:
    level = _LEVELS[term.op]
    if level not in (_SUM, _PRODUCT):
        left, right = (printed(arg, level + 1) for arg in term.args)
        return Group(left, SPACE, f"{term.op} ", right, indent=2)
    parts: list[Part] = []
    while _LEVELS.get(term.op) == level:
        parts[:0] = (SPACE, f"{term.op} ", printed(term.args[1], level + 1))
        term = term.args[0]
    return Group(printed(term, level), *parts, indent=2)


def _conditional(term: Term) -> Part:
    parts: list[Part] = []
    while term.op == "if":
        condition, then, term = term.args
        # The formatter puts an `else` under its `if`, so a chain stays level only if each `if` starts a line.
        link = (" else", SPACE) if term.op == "if" else (SPACE, "else ")
        parts += [Group("if ", printed(condition, 1), SPACE, "then ", printed(then, 1)), *link]
    return Group(*parts, printed(term))


def _aggregate(term: Term) -> Part:
    (condition, element), names = term.args, [binder.label for binder in term.binders]
    if term.op == "count" and condition == TRUE and len(names) == 1:
        return f"count({term.binders[0].type.name})"
    bound = names[0] if len(names) == 1 else f"({', '.join(names)})"
    parts = [bound if term.op in ("count", "the", "choose") else printed(element, 1), SPACE]
    parts.append(f"for {binders(term.binders)}")
    parts += () if condition == TRUE else (SPACE, "if ", printed(condition, 1))
    parts += (SPACE, "weighted ", printed(element, 1)) if term.op == "choose" else ()
    opening, closing = "[]" if term.op == "array" else (f"{term.op}(", ")")
    return bracketed(opening, Group(*parts, indent=2), closing)


def _indexes(args: Sequence[Term]) -> list[Part]:
    return ["[", *separated(map(printed, args), ", "), "]"] if args else []


def _listed(args: Sequence[Term]) -> Group:
    return Group(*separated(map(printed, args), ",", SPACE))
