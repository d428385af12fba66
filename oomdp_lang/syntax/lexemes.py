"""The words of a text, found without parsing it: for syntax errors, the formatter and editors."""

import re

DECLARATION_KEYWORDS = (
    *("domain", "import", "const", "enum", "class", "task", "prop", "def", "effect", "action", "after"),
    *("object", "init", "goal", "terminal", "reward", "discount", "horizon"),
)
SOFT_KEYWORDS = ("option", "features", "experiment", "view", "policy", "objective", "capacity")
"""They start declarations, and are names anywhere else."""
STATEMENT_KEYWORDS = ("let", "if", "else", "for", "while", "random", "reward", "require")
CLOSERS = {"{": "}", "(": ")", "[": "]"}

NAME = r"[^\W\d][\w\u0300-\u036f\u0591-\u05c7\u064b-\u065f\u0900-\u0eff]*"
"""`\\w` leaves out the vowel signs of Hebrew, Arabic, Indic and Thai words."""
LEXEME = re.compile(rf'"""([\s\S]*?""")?|"[^"\n]*"|#[^\n]*|{NAME}|\w+|\S')

Lexeme = re.Match[str]


def lexemes(text: str) -> list[Lexeme]:
    """All but comments."""
    return [match for match in LEXEME.finditer(text) if not match[0].startswith("#")]
