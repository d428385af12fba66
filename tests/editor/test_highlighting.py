"""The Pygments lexer and the TextMate grammar."""

import json
import re

import pytest
from helpers import ROOT
from pygments.lexers import get_lexer_for_filename
from pygments.token import Error, Keyword, Name, Number, String

from oomdp_lang.syntax.lexemes import NAME
from oomdp_lang.syntax.reserved import RESERVED


@pytest.fixture(scope="module")
def lexer():
    return get_lexer_for_filename("any.oomdp")


def test_the_lexer_knows_every_character_of_the_bundled_domains(lexer):
    text = "".join(path.read_text(encoding="utf-8") for path in ROOT.glob("domains/*.oomdp"))
    assert [word for kind, word in lexer.get_tokens(text) if kind is Error] == []


def test_the_lexer_tells_words_apart(lexer):
    kinds = {word: kind for kind, word in lexer.get_tokens('prop größe() = o.reward in 0..2.5 or abs(view) == "#"')}
    words = ["prop", "größe", "reward", "0", "2.5", "abs", "view", '"#"']
    assert [kinds[w] for w in words] == [
        Keyword,
        Name.Function,
        Name.Attribute,
        Number,
        Number,
        Name.Builtin,
        Name,
        String,
    ]


def test_the_textmate_grammar_colours_every_reserved_word_and_no_other():
    rules = json.loads((ROOT / "grammar/oomdp.tmLanguage.json").read_text())["patterns"]
    words = [rule["match"] for rule in rules if "name" in rule and rule.get("match", "").startswith(r"\b")]
    colours = re.compile("|".join(words)).search
    assert [word for word in RESERVED if not colours(f"{word}(")] == []
    assert not colours("iffy my_goal(view) at")


def test_the_grammar_and_the_tools_agree_on_names():
    assert f"NAME: /{NAME}/" in (ROOT / "grammar/oomdp.lark").read_text()
