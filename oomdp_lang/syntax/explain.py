"""Words for syntax errors."""

import re
import unicodedata

from lark import Lark, UnexpectedInput, UnexpectedToken

from oomdp_lang.errors import suggestion
from oomdp_lang.syntax import habits
from oomdp_lang.syntax.diagnostics import Diagnostic
from oomdp_lang.syntax.lexemes import CLOSERS, DECLARATION_KEYWORDS, SOFT_KEYWORDS, STATEMENT_KEYWORDS, Lexeme, lexemes
from oomdp_lang.syntax.source import Source, Span

_OPERATORS = {
    *("IMPLIES", "OR", "AND", "NOT", "PLUS", "MINUS", "STAR", "SLASH", "FLOOR_SLASH", "PERCENT", "POWER", "IN"),
    *("DOT", "LSQB", "LPAR", "LESSTHAN", "MORETHAN", "SEMICOLON"),
}
_TERMINAL_WORDS = {"NAME": "a name", "STRING": "a quoted path", "_AT_MOST": "`at most`", "$END": "the end"}
_BEFORE_CONDITIONS = (
    "if",
    "while",
    "goal",
    "terminal",
    "require",
    "requires",
    "prop",
    "def",
    "and",
    "or",
    "in",
    "when",
)
_FORM_OF_A_RULE = "a rule is `action(x) for x in C if condition best score`, in that order; it needs only the action"
_LONGEST_LINE = 300
_WORDY_COMMENT = re.compile(r"// *[^\W\d]\w* +(?!(and|or|in|not|if|then|else|for|at|implies)\b)\w")


def explain(error: UnexpectedInput, text: str, source: Source, parser: Lark) -> tuple[Diagnostic, int]:
    """The diagnostic, and a position within the declaration that is at fault."""
    at_end = isinstance(error, UnexpectedToken) and error.token.type == "$END"
    position = len(text) if at_end else error.pos_in_stream or 0
    words = lexemes(text)
    before = [match for match in words if match.end() <= position]
    found = words[len(before)] if len(before) < len(words) else None
    previous = before[-1] if before else None
    starts_line = found is None or previous is None or "\n" in text[previous.end() : position]

    def at(match: Lexeme | None, message: str, *notes: str) -> tuple[Diagnostic, int]:
        start, end = match.span() if match else (0, 0)
        return Diagnostic(Span(source, start, end), message, notes), start

    if text.startswith('"""', position):
        is_open = text.count('"""') % 2
        return at(found, 'this `"""` is never closed' if is_open else 'write `grid` before the `"""` of a grid')
    if habit := _number(text, position, before) or _habit(text, found, before):
        return Diagnostic(Span(source, habit[0], habit[1]), habit[2]), habit[0]
    is_outside = found is None or found[0] in (*DECLARATION_KEYWORDS, *SOFT_KEYWORDS, *CLOSERS.values(), "{")
    if (is_outside or starts_line) and (opener := _unclosed(before, words, text)):
        reached = f"line {Span(source, position, position).line}" if found else "the end of the file"
        return at(opener, f"this `{opener[0]}` is never closed", f"add `{CLOSERS[opener[0]]}` before {reached}")

    accepted = error.interactive_parser.accepts()
    open_words = [getattr(value, "type", "") for value in error.interactive_parser.parser_state.value_stack]
    starts_rule = "POLICY" in open_words and "ENUM" in accepted
    if "NAME" in accepted:
        accepted -= {word.upper() for word in (*SOFT_KEYWORDS, "best", "new", "delete")}
    if starts_rule and found:
        return at(found, f"expected a rule or `}}`, found `{found[0][:40]}`", _FORM_OF_A_RULE)
    expected = _describe(accepted, parser)
    if found is None or (found[0] in DECLARATION_KEYWORDS and previous and starts_line):
        return at(previous, f"expected {expected}" + (f" after `{previous[0][:40]}`" if previous else ""))
    opener = previous if "EQUAL" in accepted and "PLUS" not in accepted else found if "REWARD" in accepted else None
    if opener and opener[0] in habits.OPENERS and ("REWARD" in accepted or "DOT" in accepted):
        return at(opener, f"there is no `{opener[0]}`; {habits.OPENERS[opener[0]]}")
    if found[0] == "{" and "INTEGER" in accepted and previous and previous[0] in ("=", "in"):
        return at(found, "there are no dicts or sets; write a list such as `[1, 2]`, which an enum can index too")
    if found[0] == "}" and "$END" in accepted:
        return at(found, "this `}` closes nothing")
    if found[0] == "=" and "INTEGER" not in accepted and _is_in_condition(before):
        return at(found, "found `=`, which assigns; write `==` to compare")
    if "PLUS" not in accepted and "EQUAL" in accepted and text.startswith("==", position):
        return at(found, "found `==`, which compares; write `=` to assign")
    if "PLUS" not in accepted and "EQUAL" in accepted and previous and previous[0].isidentifier():
        near = suggestion(previous[0], STATEMENT_KEYWORDS)
        if near and found[0] not in "=+-":
            return at(previous, f"a statement cannot start with `{previous[0]}`{near}")
    word = found[0][:40]
    shown = f"`{word}`" if word.isascii() or word[0].isalnum() else f"the character {unicodedata.name(word[0], word)}"
    keywords = [name.lower() for name in accepted - {"$END"} if parser.get_terminal(name).pattern.value == name.lower()]
    return at(found, f"expected {expected}, found {shown}{suggestion(word, keywords)}")


def _number(text: str, position: int, before: list[Lexeme]) -> tuple[int, int, str] | None:
    """The extent of a number in a foreign spelling at or just before the error, and the advice."""
    ends = [word.end() for word in before[-2:]]  # After `%` the next line's keyword reads as a name.
    for pattern, advise in habits.NUMBERS:
        for match in pattern.finditer(text, max(0, position - _LONGEST_LINE), position + _LONGEST_LINE):
            if match.start() < position < match.end() or (match[0].endswith("%") and match.end() in ends):
                return *match.span(), advise(match[0])
    return None


def _habit(text: str, found: Lexeme | None, before: list[Lexeme]) -> tuple[int, int, str] | None:
    """The extent of a habit of another language at or just before the error, and the advice."""
    near = [*before[-1:], *([found] if found else [])]
    if not near:
        return None
    line_start = text.rfind("\n", 0, near[-1].start()) + 1
    line = text[line_start : line_start + _LONGEST_LINE].partition("\n")[0].partition("#")[0]
    # `// words` after a value reads as a division, so the error comes a few words on.
    start = text.rfind("\n", 0, near[0].start()) + 1
    if (comment := _WORDY_COMMENT.search(text, start, start + _LONGEST_LINE)) and comment.start() <= near[0].start():
        return comment.start(), comment.start() + 2, habits.COMMENT
    for match in near:
        if match[0] in habits.WORDS:
            return *match.span(), habits.WORDS[match[0]]
    position = near[-1].start()
    for length in (3, 2, 1):
        for start in range(position, max(-1, position - length), -1):
            if len(sign := text[start : start + length]) == length and sign in habits.SIGNS:
                return start, start + length, habits.SIGNS[sign]
    return next(((*near[-1].span(), message) for pattern, message in habits.LINES if re.search(pattern, line)), None)


def _is_in_condition(before: list[Lexeme]) -> bool:
    ends = ("{", "}", ";", *DECLARATION_KEYWORDS, *STATEMENT_KEYWORDS, *_BEFORE_CONDITIONS)
    return next((match[0] for match in reversed(before) if match[0] in ends), "") in _BEFORE_CONDITIONS


def _unclosed(before: list[Lexeme], words: list[Lexeme], text: str) -> Lexeme | None:
    """The bracket that is left open before here, if the file has too few of its closers."""
    opened: list[Lexeme] = []
    misaligned: list[Lexeme] = []
    for match in before:
        if match[0] in CLOSERS:
            opened.append(match)
        elif opened and match[0] == CLOSERS[opened[-1][0]]:
            opener = opened.pop()
            # A `}` further left than the line of its `{` was meant for an outer block.
            if not misaligned and match[0] == "}" and _indent(text, match) < _indent(text, opener):
                misaligned.append(opener)
    signs = [match[0] for match in words]
    if not opened or signs.count(opened[-1][0]) <= signs.count(CLOSERS[opened[-1][0]]):
        return None
    return misaligned[0] if misaligned and misaligned[0].start() > opened[-1].start() else opened[-1]


def _indent(text: str, match: Lexeme) -> int:
    line = text[max(0, match.start() - _LONGEST_LINE) : match.end()].rpartition("\n")[2]
    return len(line) - len(line.lstrip())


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
