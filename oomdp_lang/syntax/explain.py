"""Words for syntax errors."""

import re
import unicodedata

from lark import Lark, UnexpectedInput, UnexpectedToken

from oomdp_lang.syntax.diagnostics import Diagnostic, suggestion
from oomdp_lang.syntax.source import Source, Span

DECLARATION_KEYWORDS = (
    *("domain", "import", "const", "enum", "class", "task", "prop", "def", "effect", "action", "after"),
    *("object", "init", "goal", "terminal", "reward", "discount", "horizon"),
)
SOFT_KEYWORDS = ("option", "features", "experiment", "view")
"""They start declarations, and are names anywhere else."""
STATEMENT_KEYWORDS = ("let", "if", "else", "for", "while", "random", "reward", "require")

_LEXEME = re.compile(r'"""[\s\S]*?"""|"[^"\n]*"|#[^\n]*|\w+|\S')
_CLOSERS = {"{": "}", "(": ")", "[": "]"}
_HABITS = {
    "elif": "write `else if`, not `elif`",
    "return": "there is no `return`; write `def f(x: int) = expression`",
    "&&": "write `and`, not `&&`",
    "||": "write `or`, not `||`",
    "!": "write `not`, not `!`",
    "^": "write `**` for a power, not `^`",
    "//": "comments start with `#`, not `//`",
    "/*": "comments start with `#`, not `/*`",
    "++": "write `+= 1`, not `++`",
    "*=": "there is no `*=`; write `o.x = o.x * e`",
    "/=": "there is no `/=`; write `o.x = o.x / e`",
    **dict.fromkeys("'‘’“”", 'write text in straight double quotes, like "A"'),
    '"': "this text has no closing quote",
}
_OPERATORS = {
    *("IMPLIES", "OR", "AND", "NOT", "PLUS", "MINUS", "STAR", "SLASH", "FLOOR_SLASH", "PERCENT", "POWER", "IN"),
    *("DOT", "LSQB", "LPAR", "LESSTHAN", "MORETHAN", "SEMICOLON"),
}
_TERMINAL_WORDS = {"NAME": "a name", "STRING": "a quoted path", "_AT_MOST": "`at most`", "$END": "the end"}


def explain(error: UnexpectedInput, text: str, source: Source, parser: Lark) -> tuple[Diagnostic, int]:
    """The diagnostic, and a position within the declaration that is at fault."""
    at_end = isinstance(error, UnexpectedToken) and error.token.type == "$END"
    position = len(text) if at_end else error.pos_in_stream or 0
    lexemes = [match for match in _LEXEME.finditer(text) if not match[0].startswith("#")]
    before = [match for match in lexemes if match.end() <= position]
    found = lexemes[len(before)] if len(before) < len(lexemes) else None
    previous = before[-1] if before else None

    def at(match: re.Match[str] | None, message: str) -> tuple[Diagnostic, int]:
        start, end = match.span() if match else (0, 0)
        return Diagnostic(Span(source, start, end), message), start

    if previous and previous[0] in ("elif", "return"):
        return at(previous, _HABITS[previous[0]])
    if text.startswith('"""', position):
        return at(found, 'a grid is written `grid """`, then its rows, then `"""`')
    for start, length in ((position, 2), (position - 1, 2), (position, 1)):
        if habit := _HABITS.get(text[start : start + length]):
            return at(found, habit)
    starts_declaration = found is None or found[0] in DECLARATION_KEYWORDS
    if starts_declaration and (opener := _unclosed(before, lexemes)):
        return at(opener, f"this `{opener[0]}` is never closed")

    accepted = error.interactive_parser.accepts()
    if "NAME" in accepted:
        accepted -= {word.upper() for word in SOFT_KEYWORDS}
    expected = _describe(accepted, parser)
    if found is None or (starts_declaration and previous and "\n" in text[previous.end() : position]):
        return at(previous, f"expected {expected}" + (f" after `{previous[0][:40]}`" if previous else ""))
    if found[0] == "=" and "OR" in accepted:
        return at(found, "found `=`, which assigns; write `==` to compare")
    if "PLUS" not in accepted and "EQUAL" in accepted and previous and previous[0].isidentifier():
        near = suggestion(previous[0], STATEMENT_KEYWORDS)
        if near and found[0] not in "=+-":
            return at(previous, f"a statement cannot start with `{previous[0]}`{near}")
    word = found[0][:40]
    shown = f"`{word}`" if word.isascii() or word.isalnum() else f"the character {unicodedata.name(word[0], word)}"
    keywords = [terminal.lower() for terminal in accepted if terminal.isalpha() and terminal not in _TERMINAL_WORDS]
    near = suggestion(word, (keyword for keyword in keywords if f'"{keyword}"' in parser.source_grammar))
    return at(found, f"expected {expected}, found {shown}{near}")


def _unclosed(before: list[re.Match[str]], lexemes: list[re.Match[str]]) -> re.Match[str] | None:
    """The innermost bracket that is open here, if the file has too few of its closers."""
    opened: list[re.Match[str]] = []
    for match in before:
        if match[0] in _CLOSERS:
            opened.append(match)
        elif opened and match[0] == _CLOSERS[opened[-1][0]]:
            opened.pop()
    words = [match[0] for match in lexemes]
    return opened[-1] if opened and words.count(opened[-1][0]) > words.count(_CLOSERS[opened[-1][0]]) else None


def _describe(accepted: set[str], parser: Lark) -> str:
    if "INTEGER" in accepted:
        return "an expression"
    if "LET" in accepted:
        return "a statement or `}`"
    if "ENUM" in accepted and "$END" in accepted:
        return "a declaration"
    if "ENUM" in accepted:
        return "an attribute or `}`" if "RBRACE" in accepted else "`:` and a type"
    if "HORIZON" in accepted:
        return "a setting or `}`"
    if "PLUS" in accepted:
        accepted = {name for name in accepted - _OPERATORS if not name.startswith("__")}
    words = sorted(_TERMINAL_WORDS.get(name) or f"`{parser.get_terminal(name).pattern.value}`" for name in accepted)
    return " or ".join(words) or "an operator"
