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


@pytest.mark.parametrize(
    ("word", "as_built_in", "as_name"),
    [
        ("new", "let p = new Plank()", "if new and old_one"),
        ("delete", "delete w", "delete.x = 1"),
        ("capacity", "capacity Plank = 6", "const capacity = 6"),
        ("objective", "objective goal_cost", "objective + 1"),
        ("char", "seen: char", "let char = 1"),
        ("steps", "goal steps == 3", "const steps = 3"),
        ("gamma", "gamma(1, 2)", "discount gamma"),
    ],
)
def test_a_free_word_is_coloured_only_where_it_is_built_in(lexer, word, as_built_in, as_name):
    rules = json.loads((ROOT / "grammar/oomdp.tmLanguage.json").read_text())["patterns"]
    patterns = [rule["match"] for rule in rules if word in rule.get("match", "")]
    for text, is_coloured in ((as_built_in, True), (as_name, False)):
        assert ({found: kind for kind, found in lexer.get_tokens(text)}[word] is not Name) == is_coloured
        assert any(re.search(pattern, text) for pattern in patterns) == is_coloured
