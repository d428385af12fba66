"""Highlighting for Pygments, and so for Sphinx, MkDocs and Jupyter."""

from pygments.lexer import RegexLexer, bygroups, words
from pygments.token import Comment, Keyword, Name, Number, Operator, Punctuation, String, Whitespace

from oomdp_lang.syntax.lexemes import NAME, SOFT_KEYWORDS
from oomdp_lang.syntax.reserved import BUILT_IN_FUNCTIONS, FREE_FUNCTIONS, KEYWORDS, OBJECTIVES

_NO_OPERATOR = r"(?! +(and|or|implies|in|not|then|else|for|requires|extends)\b)"
"""After a word that is a name, and no keyword, one of these may follow."""


class OomdpLexer(RegexLexer):
    name = "OOMDP"
    aliases = ["oomdp"]
    filenames = ["*.oomdp"]
    tokens = {
        "root": [
            (r"\s+", Whitespace),
            (r"#.*", Comment.Single),
            (r'"""[\s\S]*?"""|"[^"\n]*"', String),
            (r"\.\.", Operator),
            (r"(\d[\d_]*(\.(?!\.)\d*)?|\.\d+)([eE][+-]?\d+)?", Number),
            (rf"(\.)({NAME})", bygroups(Punctuation, Name.Attribute)),
            (rf"(domain|class|enum|extends)(\s+)({NAME})", bygroups(Keyword, Whitespace, Name.Class)),
            (rf"(def|prop|effect|action)(\s+)({NAME})", bygroups(Keyword, Whitespace, Name.Function)),
            (words(("true", "false", "none", "pi"), suffix=r"\b"), Keyword.Constant),
            (r"(bool|real|grid|int(?!\())\b|(?<=: )char\b", Keyword.Type),
            (words(sorted(KEYWORDS), suffix=r"\b"), Keyword),
            (r"at\s+most\b", Keyword),
            (words(SOFT_KEYWORDS, suffix=r"\b(?=\s*(\{|\w+\s*(\{|extends\b)))"), Keyword),
            (rf"best(?= +(-?[\w(])){_NO_OPERATOR}", Keyword),
            (rf"(objective)(\s+)({'|'.join(OBJECTIVES)})\b", bygroups(Keyword, Whitespace, Keyword.Constant)),
            (r"capacity(?=\s+\w+\s*=)", Keyword),
            (rf"(new|delete)(?= +[^\W\d]){_NO_OPERATOR}", Keyword),
            (r"steps\b(?!\s*[:=][^=])", Name.Builtin.Pseudo),
            (words(sorted((*BUILT_IN_FUNCTIONS, *FREE_FUNCTIONS)), suffix=r"(?=\()"), Name.Builtin),
            (NAME, Name),
            (r"[-+*/%=!<>?]", Operator),
            (r"[{}()\[\],;:.]", Punctuation),
        ]
    }
