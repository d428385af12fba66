"""Drives `oomdp lsp` over its standard streams, as an editor does."""

import json
import re
import subprocess
import sys
from itertools import count

import pytest
from helpers import ROOT

from oomdp_lang.editor.analysis import Analysis, completions
from oomdp_lang.syntax.program import read_source
from oomdp_lang.syntax.source import Source

TEXT = """domain Demo
const size = 3
enum Color { red, green }
class Robot { x: int[0..size] = 0, hue: Color = red }
class Door { x: bool = false }
object robot: Robot(x = 1)
object door: Door
def half(r: Robot) = r.x / 2
action go(by: int[1..2]) {
  let far = robot.x + by
  if "😀" != "a" and door.x { robot.x = min(far, size) }
}
reward sum(half(size) for size in Robot)
task usual {} task big { const size = 5 }
experiment e { target big; set size = 4 }
"""


class Client:
    def __init__(self, process):
        self._process, self._numbers = process, count(1)
        self.capabilities = self.ask("initialize", processId=None, capabilities={})["capabilities"]
        self.tell("initialized")

    def _send(self, **message):
        body = json.dumps({"jsonrpc": "2.0", **message}).encode()
        self._process.stdin.write(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))
        self._process.stdin.flush()

    def _until(self, is_wanted):
        while True:
            headers = dict(line.split(b": ") for line in iter(self._process.stdout.readline, b"\r\n"))
            message = json.loads(self._process.stdout.read(int(headers[b"Content-Length"])))
            assert message.get("method") != "window/showMessage" or re.search("clashes|not a file", str(message)), (
                message
            )
            if is_wanted(message):
                return message

    def tell(self, method, **params):
        self._send(method=method, params=params)

    def ask(self, method, **params):
        self._send(id=(number := next(self._numbers)), method=method, params=params or None)
        answer = self._until(lambda message: message.get("id") == number)
        return answer.get("error") or answer["result"]

    def show(self, path, text, method="didOpen", scheme="file"):
        """Opens or changes a document, and gives its errors."""
        self.uri, self.text, version = path.as_uri().replace("file", scheme, 1), text, next(self._numbers)
        document = {"uri": self.uri, "version": version, "languageId": "oomdp", "text": text}
        self.tell(f"textDocument/{method}", textDocument=document, contentChanges=[{"text": text}])
        return self._until(lambda m: m.get("params", {}).get("version") == version)["params"]["diagnostics"]

    def at(self, method, marked, **more):
        """Asks about the place of the `|` in a piece of the text."""
        lines = self.text[: self.text.index(marked.replace("|", "")) + marked.index("|")].split("\n")
        position = {"line": len(lines) - 1, "character": len(lines[-1].encode("utf-16-le")) // 2}
        return self.ask(f"textDocument/{method}", textDocument={"uri": self.uri}, position=position, **more)


def edited(text, edits):
    lines = [line.encode("utf-16-le") for line in text.splitlines(keepends=True)]

    def offset(position):
        return sum(map(len, lines[: position["line"]])) + 2 * position["character"]

    data = b"".join(lines)
    for edit in sorted(edits, key=lambda edit: -offset(edit["range"]["start"])):
        start, end = offset(edit["range"]["start"]), offset(edit["range"]["end"])
        data = data[:start] + edit["newText"].encode("utf-16-le") + data[end:]
    return data.decode("utf-16-le")


@pytest.fixture(scope="module")
def connection():
    words = [sys.executable, "-m", "oomdp_lang", "lsp", "--stdio"]
    with subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        client = Client(process)
        yield client
        client.ask("shutdown")
        client.tell("exit")
        assert process.wait(20) == 0


@pytest.fixture
def path(tmp_path):
    return tmp_path / "my démo.oomdp"


@pytest.fixture
def client(connection, path):
    assert connection.show(path, TEXT) == []
    return connection


def test_errors_come_and_go_as_you_type(client, path):
    (error,) = client.show(path, TEXT.replace("door.x", "door.xx"), "didChange")
    assert "did you mean `x`" in error["message"]
    assert error["range"] == {"start": {"line": 10, "character": 26}, "end": {"line": 10, "character": 28}}
    assert client.show(path, "", "didChange")[0]["message"].startswith("a file starts with")
    assert client.show(path, TEXT, "didChange") == []


@pytest.mark.parametrize(
    ("marked", "shown"),
    [
        ("robot.|x +", "Robot.x: int[0..3]"),
        ("door.|x", "Door.x: bool"),
        ("min(f|ar", "far: int"),
        ("+ b|y", "by: int[1..2]"),
        ("sum(ha|lf", "def half(r: Robot): real"),
        ("half(si|ze)", "size: Robot"),
        ("far, si|ze", "const size: int = 3"),
        ("= r|ed", "red: Color"),
        ("let far = ro|bot", "object robot: Robot(x = 1)"),
    ],
)
def test_hover_shows_the_type(client, marked, shown):
    assert client.at("hover", marked)["contents"]["value"] == f"```oomdp\n{shown}\n```"


def test_definition_and_references(client):
    lines = {"door.|x": 4, "r.|x / 2": 3, "min(|far": 9, "const |size = 5": 1, "half(|size": 12, "target |big": 13}
    assert {marked: client.at("definition", marked)["range"]["start"]["line"] for marked in lines} == lines
    assert client.at("definition", "m|in") is None
    assert len(client.at("references", "let f|ar", context={"includeDeclaration": False})) == 1


@pytest.mark.parametrize(
    ("line", "offered", "left_out"),
    [
        ("robot.|", {"x", "hue"}, "robot"),
        ("if half(robot.h|", {"x", "hue"}, "far"),
        ("reward count(d for d in Door if d.|)", {"x"}, "hue"),
        ("robot.x = f|", {"far", "by", "half", "floor", "red"}, "r"),
    ],
)
def test_completion_in_an_unfinished_line(client, path, line, offered, left_out):
    client.show(path, TEXT.replace("+ by\n", f"+ by\n {line.replace('|', '')} \n"), "didChange")
    labels = {item["label"] for item in client.at("completion", f"by\n {line}")}
    assert offered <= labels and left_out not in labels


@pytest.mark.parametrize("text", [TEXT, "\ufeff" + TEXT.replace("\n", "\r\n").replace("door", "do\u0308r")])
def test_rename_follows_types_and_scopes(client, path, text):
    def renamed(marked, name):
        return edited(text, client.at("rename", marked, newName=name)["changes"][client.uri])

    client.show(path, text, "didChange")
    wanted = text.replace("x: int", "at: int").replace("(x =", "(at =").replace("robot.x", "robot.at")
    assert renamed("{ robot.|x", "at") == wanted.replace("r.x /", "r.at /")
    assert renamed("const |size", "n") == text.replace("size", "n").replace("(n) for n", "(size) for size")
    for clash in ("door" if "door" in text else "dör", "far"):
        assert "clashes" in client.at("rename", "const |size", newName=clash)["message"]


def test_imports_see_unsaved_text_and_are_renamed_too(client, path):
    path.write_text("domain Stale")
    other = 'import "my démo.oomdp"\ntask small { const size = 2 }\n'
    assert client.show(path.with_name("other.oomdp"), other) == []
    assert client.at("definition", "|size")["uri"] == path.as_uri()
    changes = client.at("rename", "|size", newName="n")["changes"]
    assert (len(changes[path.as_uri()]), edited(other, changes[client.uri])) == (5, other.replace("size", "n"))
    client.tell("textDocument/didClose", textDocument={"uri": client.uri})


def test_an_import_is_renamed_as_it_is_on_disk_now(connection, path):
    imported = path.with_name("base.oomdp")
    imported.write_text("domain D const size = 1")
    assert connection.show(path, 'import "base.oomdp"\nconst more = size + 1') == []
    for text in ("domain D\n\n# Moved.\nconst size = 1\nconst twice = 2 * size\n", "domain D; const size = 1"):
        imported.write_text(text, encoding="utf-8-sig")  # Editors do not count the byte-order mark.
        changes = connection.at("rename", "= |size", newName="n")["changes"]
        assert edited(text, changes[imported.as_uri()]) == text.replace("size", "n")
    imported.unlink()
    connection.tell("workspace/didChangeWatchedFiles", changes=[{"uri": imported.as_uri(), "type": 3}])
    (error,) = connection._until(lambda m: m.get("params", {}).get("diagnostics"))["params"]["diagnostics"]
    assert "there is no file" in error["message"]


def test_a_revision_is_not_taken_for_its_file(connection, path):
    imported, text = path.with_name("base.oomdp"), "domain D\nconst size = 1\n"
    imported.write_text(text)
    user = 'import "base.oomdp"\nconst more = size + 1'
    assert connection.show(imported, "domain D\n\n\nconst past = 1", scheme="git") == []
    assert list(connection.at("rename", "|past", newName="n")["changes"]) == [connection.uri]
    assert connection.show(path, "\n" + user, scheme="git") == []
    assert "not a file" in connection.at("rename", "= |size", newName="n")["message"]
    assert connection.show(path, user) == []
    changes = connection.at("rename", "= |size", newName="n")["changes"]
    assert changes.keys() == {path.as_uri(), imported.as_uri()}
    assert edited(text, changes[imported.as_uri()]) == text.replace("size", "n")
    assert edited(user, changes[path.as_uri()]) == user.replace("size", "n")


def test_formatting(client, path):
    for text, wanted in ((TEXT.replace(" = ", "="), TEXT), ("domain  {", "domain  {")):
        client.show(path, text, "didChange")
        options = {"tabSize": 4, "insertSpaces": True}
        assert (
            edited(text, client.ask("textDocument/formatting", textDocument={"uri": client.uri}, options=options))
            == wanted
        )


@pytest.mark.parametrize("name", ["lander", "tireworld", "vault"])
def test_every_name_of_a_bundled_domain_has_a_hover_and_can_be_renamed(name):
    analysis = Analysis(read_source(ROOT / f"domains/{name}.oomdp"), read_source)
    assert all(mention.name.text in analysis.hover(mention) for mention in analysis.mentions)
    # Views find the place of an object by these names.
    for mention in (m for m in analysis.mentions if m.name is m.declared and m.name.text not in ("x", "y", "pos")):
        assert {span.text for span in analysis.renamed(mention, "fresh")} == {mention.name.text}


NEWER = """domain Newer
class Plank { size: int = 0 }
capacity Plank = 2
enum Hue { red, green }
const L = [k * j for k in 0..2, j in 0..k]
action saw(q[Hue]: bool) {
  let made = new Plank(size = let k = steps: k + 1)
  for a in Plank, b in Plank if a.size < b.size and q[red] { delete a }
}
objective finite
"""


@pytest.mark.parametrize(
    ("at", "count"), [("Plank {", 5), ("size:", 4), ("Hue {", 2), ("k in", 3), ("k = s", 2), ("a in", 3), ("q[Hue", 2)]
)
def test_rename_reaches_into_the_newer_forms(at, count):
    analysis = Analysis(Source.of("newer.oomdp", NEWER), read_source)
    assert len(analysis.renamed(analysis.mention_at(NEWER.index(at)), "other")) == count


@pytest.mark.parametrize(
    ("after", "word"),
    [("new ", "Plank"), ("capacity ", "Plank"), ("Plank(", "size"), ("objective ", "goal_cost"), ("steps: ", "k")],
)
def test_completion_in_the_newer_forms(after, word):
    assert word in completions(Source.of("newer.oomdp", NEWER), NEWER.index(after) + len(after), read_source)
