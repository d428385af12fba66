"""What people type who are used to Python, C or PDDL, or who paste from a paper, and what to tell them."""

import re

from oomdp_lang.syntax.source import Span

COMMENT = "comments start with `#`, not `//`"
_TYPESET = {"≤": "<=", "≥": ">=", "∈": "in", "∀": "forall", "∃": "exists"}

NAMES = {
    **dict.fromkeys(("float", "double"), "real"),
    **dict.fromkeys(("null", "nil", "NULL", "nullptr"), "none"),
    **{"boolean": "bool", "integer": "int", "long": "int", "ln": "log", "π": "pi", "rand": "uniform(0, 1)"},
    **{"range": "0..n - 1", "any": "exists x in D: …", "all": "forall x in D: …", "pow": "a ** b"},
    **{"randint": "choose(a..b)", "choice": "choose", "prod": "product", "size": "len"},
}
"""Names that parse, and what stands for them here."""

GRID = 'a map is a grid: write `grid """`, then each row on its own line without quotes, then `"""`'
_FINITE = "every number is finite; write a large one such as `1e9`, or rule the move out with `requires`"
ADVICE = {
    **dict.fromkeys(("inf", "Inf", "INF", "infinity", "Infinity", "infty", "oo"), _FINITE),
    **dict.fromkeys(("nan", "NaN", "NAN"), "every number is finite; write 0 or another number for a missing one"),
    "grid": GRID,
    "new": "an object is made by `new Class(x = 1)`, as a statement or on the right of `=`",
}
"""Names that parse, and have no equal here."""

OPENERS = {
    **dict.fromkeys(("cost", "costs", "penalty"), "a cost is a negative reward: write `reward -1`"),
    **dict.fromkeys(("gamma", "γ", "discount_factor"), "write `discount 0.9`"),
    **dict.fromkeys(("steps", "max_steps", "max_episode_steps", "timeout"), "write `horizon 100`"),
    **dict.fromkeys(("done", "terminated", "end", "until"), "write `terminal` or `goal`, and a condition"),
    **dict.fromkeys(("start", "initial", "reset"), "write `init { … }`, or give values in the `object` line"),
    **dict.fromkeys(("state", "variable", "variables"), "the state is in attributes: write `class C { x: int = 0 }`"),
}
"""Words that are taken to start a setting or a statement."""

WORDS = {
    **{word: f"write `else if`, not `{word}`" for word in ("elif", "elsif", "elseif")},
    **{word: f"write `let`, not `{word}`" for word in ("var", "auto")},
    **{word: f"write `def`, or `effect` for statements, not `{word}`" for word in ("function", "fn", "void", "func")},
    **{word: f"there is no `{word}`; filter the loop, as in `for x in D if …`" for word in ("break", "continue")},
    **{word: f"write `requires` before the action's block, not `{word}`" for word in ("precondition", "when")},
    "return": "there is no `return`; write `def f(x: int) = expression`",
    "pass": "there is no `pass`; an empty block is `{}`",
    **{word: f"write `delete`, not `{word}`" for word in ("del", "destroy")},
    "struct": "write `class`, not `struct`",
    "is": "write `==` or `!=`, not `is`",
    "mod": "write `%`, not `mod`",
    "switch": "there is no `switch`; write `if … else if …`",
    **{word: f"keywords are in lower case: write `{word.lower()}`" for word in ("AND", "OR", "NOT")},
}
"""Words at or just before an error."""

SIGNS = {
    **{sign: f"write `and`, not `{sign}`" for sign in ("&&", "&", "∧")},
    **{sign: f"write `or`, not `{sign}`" for sign in ("||", "|", "∨")},
    **{sign: f"write `not`, not `{sign}`" for sign in "!~¬"},
    **{sign: f"write `implies`, not `{sign}`" for sign in ("=>", "⇒", "→")},
    **{sign: f"write `!=`, not `{sign}`" for sign in ("<>", "~=", "≠")},
    **{sign: f"write `=`, not `{sign}`" for sign in (":=", "←")},
    **{sign: f"write `-`, not the typeset dash `{sign}`" for sign in "−–—"},
    **{sign: f"write `*`, not `{sign}`" for sign in "×·∗"},
    **{sign: f"write `..`, not `{sign}`; a range includes both ends" for sign in ("...", "…", "..=", "..<")},
    **{sign: f"write `{ours}`, not `{sign}`" for sign, ours in _TYPESET.items()},
    **dict.fromkeys("'‘’“”„`", 'write text in straight double quotes, like "A"'),
    "===": "write `==`, not `===`",
    "=<": "write `<=`, not `=<`",
    "->": "write `.` for an attribute and `implies` for a condition; a `def` declares no result type",
    "^": "write `**` for a power, not `^`",
    "//": COMMENT,
    "/*": "comments start with `#`, not `/*`",
    "++": "write `+= 1`, not `++`",
    "--": "write `-= 1`, not `--`",
    "*=": "there is no `*=`; write `o.x = o.x * e`",
    "/=": "there is no `/=`; write `o.x = o.x / e`",
    "\\": "a line goes on by itself; drop the `\\`",
    "∞": _FINITE,
    '"': "this text has no closing quote",
}
"""Signs at an error."""

LINES = [
    (r"^\s*\((define\b|:)", "this looks like PDDL, which `oomdp import` translates from a file named *.pddl"),
    (
        r"^\s*(domain|instance|non-fluents)\s+[\w-]+\s*\{",
        "`domain Name` takes no braces; RDDL goes in a file named *.rddl, which `oomdp import` translates",
    ),
    (r"^\s*:(parameters|precondition|effect)\b", "this looks like PDDL; write `action f(a: C) requires e { … }`"),
    (r"^\s*;+ *\w", "comments start with `#`, not `;`"),
    (r"[(,]\s*\?\w", "a parameter has no `?`; write `name: Class`"),
    (r"\bfor\s*\([^)]*[;:]", "write `for i in 0..n - 1 { … }`, or `for x in Class { … }`"),
    (r"\bfor\s+\w+\s*,\s*\w+\s+in\b", "put the names in parentheses: `for (x, y) in …`"),
    (r"\bwhile\b(?!.*\bat\s+most\b).*[{:]", "a `while` needs a limit: `while condition at most 100 { … }`"),
    (r"^\s*class\s+\w+\s*(\(\s*\w|:\s*\w+\s*\{)", "write `class Child extends Parent { … }`"),
    (r"^\s*(def|prop)\s+\w+\s*\([^()]*\)\s*[{:]", "a function is one expression: `def f(x: int) = …`"),
    (
        r"^\s*(if|else|for|class|action|effect|enum|task|init|after)\b(?!.*\b(forall|exists)\b)[^{]*:\s*$",
        "a block stands in braces, not after a colon: `{ … }`",
    ),
    (r"^\s*(goal|terminal|reward|discount|horizon|objective)\s*[=:]", "a setting takes no `=` or `:`: `discount 0.9`"),
    (r"^\s*(let|const)\s+\w+\s*:", "the type is inferred: write `name = value`"),
    (r"(^|[{;,(])\s*(int|real|bool|float|double)\s+\w+\s*[;=,)}]", "write `name: type`, or `let name = value`"),
    (r"\bobject\s+\w+\s*=", "write `object name: Class(x = 1)`"),
    (r"\bfor\s+\w+\s+in\s+[\w.]+\s+for\b", "several binders share one `for`: `for a in A, b in B`"),
    (r"\bnew\s+\w+\s*\((?!\s*(\)|\w+\s*=))", "`new` takes its values by name: `new Class(x = 1)`"),
    (
        r"([(,<>]|[=!]=|\bif)\s*new\s+\w+\s*\(",
        "`new` is a statement, or the whole right side of a `let` or an assignment",
    ),
    (r"(^|[{;])\s*(new|delete)\s*[;}]", "write `new Class(x = 1)`, or `delete object`"),
    (r"(^|[{;])\s*remove\s+\w", "write `delete`, not `remove`"),
    (r"(^|[{;])\s*[A-Z]\w*\(\w+\s*=(?!=)", "an object is made by `new Class(x = 1)`; a call takes no names"),
    (r"\blet\s+\w+\s*=[^,=:]*,\s*\w+\s*=(?!=)", "write `let a, b = 1, 2`, or one `let` after another"),
    (r"^\s*(goal|terminal|reward|def|prop)\b[^{:]*\blet\b[^{:]*$", "in an expression, write `let name = value: …`"),
    (r"^\s*capacity\b(?!\s+\w+\s*=)", "write `capacity Class = 10`"),
    (r"\s\?\s.*\s:\s", "write `if condition then a else b`, not `? :`"),
    (r"=\s*(?!if\b)[\w.]+\s+if\b(?!.*\bthen\b)[^{]*\belse\b", "write `if condition then a else b`"),
    (
        r"\{[^}]*\bthen\b(?!.*\belse\b)|^\s*if\b.*\bthen\b(?!.*\belse\b)",
        "a statement is `if c { … }`, and a value `if c then a else b`",
    ),
]
"""Patterns of the line with an error."""


def comma_advice(number: str) -> str:
    """What to write for digits with commas, or other marks between their groups."""
    plain, ways = re.sub(r"\D", "", number), []
    if re.fullmatch(r"[1-9]\d{0,2}(\D\d{3})+", number):
        ways.append(f"`{plain}`")
    if number.count(",") == 1 and not (ways and number.endswith("000")):
        ways.append(f"`{number.replace('.', '').replace(',', '.')}`")
    return f"`{number}` is not one number; write {' or '.join(ways) or 'it without marks between its digits'}"


def comma_notes(span: Span, may_be_inside: bool = False) -> tuple[str, ...]:
    """A note for an error in a part of something like `0,25`, or in a list of values that has such a part."""
    for match in WITH_COMMA.finditer(span.source.text, max(0, span.start - 30), span.end + 30):
        around = Span(span.source, *match.span())
        if around.contains(span) or (may_be_inside and span.contains(around)):
            return (comma_advice(match[0]),)
    return ()


def _percent_advice(number: str) -> str:
    fraction = float(number.rstrip("% \t").replace(",", ".")) / 100
    return f"`%` is the remainder; for `{number}` write `{fraction:.12g}`"


WITH_COMMA = re.compile(r"(?<![\w,])(?<!\d\.)\d+,\d+(?![\w.]|,\d)")
NUMBERS = [
    (re.compile(r"\b\d+([.,]\d+)?[ \t]?%(?=[ \t]*([\n:),;}\]#]|\Z))"), _percent_advice),
    (re.compile(r"\b\d{1,3}((\.\d{3})+,\d+|(\.\d{3}){2,}|([,'’ \xa0\u202f]\d{3})+)\b"), comma_advice),
    (WITH_COMMA, comma_advice),
]
"""Numbers as other places write them, each with the function that gives the advice."""
