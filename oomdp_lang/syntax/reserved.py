"""Names that programs cannot declare."""

from oomdp_lang.syntax.lexemes import DECLARATION_KEYWORDS, STATEMENT_KEYWORDS

KEYWORDS = frozenset(
    (*DECLARATION_KEYWORDS, *STATEMENT_KEYWORDS, "extends", "requires", "then", "in", "implies", "or", "and", "not")
    + ("forall", "exists", "weighted", "true", "false", "none", "pi", "stuck")
)
SETTINGS = ("goal", "terminal", "reward", "discount", "horizon", "objective")
OBJECTIVES = ("discounted", "finite", "average", "goal_chance", "goal_cost")
DEFAULT_HORIZON = 1000
_RESERVED_MATHS = {"sqrt": 1, "exp": 1, "log": 1, "sin": 1, "cos": 1, "tan": 1, "hypot": 2, "atan2": 2}
FREE_MATHS = ("asin", "acos", "atan", "sinh", "cosh", "tanh", "lgamma")
REAL_FUNCTIONS = _RESERVED_MATHS | dict.fromkeys(FREE_MATHS, 1)
INT_FUNCTIONS = ("sign", "floor", "ceil", "round", "int")
DRAWS = {
    "bernoulli": ("p",),
    "binomial": ("n", "p"),
    "poisson": ("rate", "cap"),
    "uniform": ("a", "b"),
    "normal": ("mean", "sd"),
}
FREE_DRAWS = {
    "categorical": ("row",),
    "geometric": ("p",),
    "exponential": ("scale",),
    "gamma": ("shape", "scale"),
    "beta": ("a", "b"),
    "weibull": ("a",),
}
FREE_FUNCTIONS = (*FREE_DRAWS, *FREE_MATHS, "index")
"""Built in, but not reserved: a program's own name hides them, as it does `steps` and `char`."""
AGGREGATES = ("sum", "product", "min", "max", "distinct", "count", "the", "choose")
BUILT_IN_FUNCTIONS = frozenset(
    (*_RESERVED_MATHS, *INT_FUNCTIONS, *DRAWS, *AGGREGATES, "abs", "clamp", "len", "cells", "old")
)
RESERVED = KEYWORDS | BUILT_IN_FUNCTIONS | {"bool", "real", "grid"}
