"""The language server: it turns the protocol's places into offsets, and leaves the answers to `analysis`."""

import unicodedata
from bisect import bisect_left
from contextlib import suppress
from pathlib import Path
from zlib import crc32

from lsprotocol import types as lsp
from pygls.exceptions import JsonRpcInvalidParams
from pygls.lsp.server import LanguageServer
from pygls.uris import from_fs_path, uri_scheme
from pygls.workspace import TextDocument

from oomdp_lang.editor.analysis import Analysis, Mention, completions
from oomdp_lang.editor.formatter import formatted
from oomdp_lang.errors import OomdpError
from oomdp_lang.syntax.diagnostics import CheckError, Diagnostic
from oomdp_lang.syntax.program import read_source
from oomdp_lang.syntax.source import Source, Span
from oomdp_lang.version import __version__

_KINDS = {
    "keyword": lsp.CompletionItemKind.Keyword,
    "function": lsp.CompletionItemKind.Function,
    "effect": lsp.CompletionItemKind.Function,
    "class": lsp.CompletionItemKind.Class,
    "enum": lsp.CompletionItemKind.Enum,
    "const": lsp.CompletionItemKind.Constant,
}

server = LanguageServer("oomdp", __version__, lsp.TextDocumentSyncKind.Full)
_analyses: dict[str, Analysis] = {}
"""Those of the open documents, by their addresses."""
_Place = lsp.HoverParams | lsp.DefinitionParams | lsp.ReferenceParams | lsp.RenameParams | lsp.CompletionParams


def _is_file(uri: str) -> bool:
    return uri_scheme(uri) == "file"


def _name(document: TextDocument) -> str:
    """A document such as a `git:` revision has a file's path, and imports from its folder, but is not that file."""
    return document.path if _is_file(document.uri) else f"{document.path} (copy {crc32(document.uri.encode()):x})"


def _open_documents() -> dict[str, TextDocument]:
    return {document.uri: document for document in server.workspace.text_documents.values()}


def _open_document(name: str) -> TextDocument | None:
    """The one of that name, or else one that reaches the same file by another path."""
    named = {_name(document): document for document in _open_documents().values()}
    return named.get(name) or next((named[n] for n in named if Path(n).resolve() == Path(name).resolve()), None)


def _read(path: Path) -> Source:
    """What the editor holds goes before what is saved."""
    document = _open_document(str(path))
    return Source.of(str(path), document.source) if document else read_source(path)


def _raw_line(source: Source, number: int) -> str:
    """The line as the editor has it: perhaps with a byte-order mark, or accents apart from their letters."""
    document = _open_document(source.name)
    text = document.source if document else Path(source.name).read_text(encoding="utf-8-sig")
    lines = text.replace("\r\n", "\n").replace("\r", "\n").split("\n")
    return lines[min(number, len(lines) - 1)]


def _normal_length(text: str) -> int:
    return len(unicodedata.normalize("NFC", text.removeprefix("\ufeff")))


def _position(source: Source, offset: int) -> lsp.Position:
    place = Span(source, offset, offset)
    line = _raw_line(source, place.line - 1)
    column = bisect_left(range(len(line) + 1), place.column, key=lambda end: _normal_length(line[:end])) - 1
    return lsp.Position(place.line - 1, server.workspace.position_codec.client_num_units(line[:column]))


def _offset(source: Source, position: lsp.Position) -> int:
    line, units = _raw_line(source, position.line), server.workspace.position_codec.client_num_units
    column = bisect_left(range(len(line)), position.character, key=lambda end: units(line[:end]))
    earlier = source.text.split("\n")[: position.line]
    return min(sum(map(len, earlier)) + len(earlier) + _normal_length(line[:column]), len(source.text))


def _range(span: Span) -> lsp.Range:
    return lsp.Range(_position(span.source, span.start), _position(span.source, span.end))


def _location(span: Span) -> lsp.Location:
    document = _open_document(span.source.name)
    return lsp.Location(
        document.uri if document else from_fs_path(str(Path(span.source.name).resolve())) or "", _range(span)
    )


def _analysis(uri: str) -> Analysis:
    """That of an open document. It is made anew if an import has changed on disk, which no editor has to report."""
    analysis, document = _analyses[uri], _open_documents()[uri]
    with suppress(OomdpError):
        is_missing_a_file = not analysis.program.files
        if not is_missing_a_file and all(_read(Path(old.name)) == old for old in analysis.program.sources[1:]):
            return analysis
    return _analyse(document)


def _mention(params: _Place) -> tuple[Analysis, Mention | None]:
    analysis = _analysis(params.text_document.uri)
    return analysis, analysis.mention_at(_offset(analysis.source, params.position))


def _published(found: Diagnostic, source: Source) -> lsp.Diagnostic:
    """An error in an imported file is shown at the top of this one."""
    is_here, text = found.span.source is source, "\n".join([found.message, *found.notes])
    place = _range(found.span if is_here else Span(source, 0, 0))
    return lsp.Diagnostic(
        place, text if is_here else f"{found.span}: {text}", lsp.DiagnosticSeverity.Error, source="oomdp"
    )


def _analyse(document: TextDocument) -> Analysis:
    analysis = _analyses[document.uri] = Analysis(Source.of(_name(document), document.source), _read)
    errors = [_published(found, analysis.source) for found in analysis.diagnostics]
    server.text_document_publish_diagnostics(lsp.PublishDiagnosticsParams(document.uri, errors, document.version))
    return analysis


@server.feature(lsp.WORKSPACE_DID_CHANGE_WATCHED_FILES)
def _check_imports(_: lsp.DidChangeWatchedFilesParams) -> None:
    for uri in _open_documents():
        _analysis(uri)


@server.feature(lsp.TEXT_DOCUMENT_DID_OPEN)
@server.feature(lsp.TEXT_DOCUMENT_DID_CHANGE)
@server.feature(lsp.TEXT_DOCUMENT_DID_SAVE)
@server.feature(lsp.TEXT_DOCUMENT_DID_CLOSE)
def _check(params: lsp.DidChangeTextDocumentParams) -> None:
    """Checks the document again, and every open one with an import."""
    changed, documents = params.text_document.uri, _open_documents()
    if changed not in documents:
        _analyses.pop(changed, None)
        server.text_document_publish_diagnostics(lsp.PublishDiagnosticsParams(changed, []))
    for uri, document in documents.items():
        if uri == changed or "import" in document.source:
            _analyse(document)


@server.feature(lsp.TEXT_DOCUMENT_HOVER)
def _hover(params: lsp.HoverParams) -> lsp.Hover | None:
    analysis, mention = _mention(params)
    if mention is None:
        return None
    text = f"```oomdp\n{analysis.hover(mention)}\n```"
    return lsp.Hover(lsp.MarkupContent(lsp.MarkupKind.Markdown, text), _range(mention.name.span))


@server.feature(lsp.TEXT_DOCUMENT_DEFINITION)
def _definition(params: lsp.DefinitionParams) -> lsp.Location | None:
    _, mention = _mention(params)
    return _location(mention.declared.span) if mention else None


@server.feature(lsp.TEXT_DOCUMENT_REFERENCES)
def _references(params: lsp.ReferenceParams) -> list[lsp.Location]:
    analysis, mention = _mention(params)
    names = [other.name for other in analysis.mentions if mention and other.declared is mention.declared]
    left_out = mention.declared if mention and not params.context.include_declaration else None
    return [_location(name.span) for name in names if name is not left_out]


@server.feature(lsp.TEXT_DOCUMENT_COMPLETION, lsp.CompletionOptions(trigger_characters=["."]))
def _completion(params: lsp.CompletionParams) -> list[lsp.CompletionItem]:
    source = _analyses[params.text_document.uri].source
    return [
        lsp.CompletionItem(word, kind=_KINDS.get(detail, lsp.CompletionItemKind.Variable), detail=detail)
        for word, detail in completions(source, _offset(source, params.position), _read).items()
    ]


@server.feature(lsp.TEXT_DOCUMENT_RENAME)
def _rename(params: lsp.RenameParams) -> lsp.WorkspaceEdit | None:
    """Renames in every open file that sees the declaration, and in what those import."""
    _, mention = _mention(params)
    if mention is None:
        return None
    home, edits = _location(mention.declared.span), dict[str, list[lsp.TextEdit]]()
    asking = params.text_document.uri
    if not _is_file(asking) and home.uri != asking:
        raise JsonRpcInvalidParams("this document is not a file, so it cannot rename what it imports")
    for analysis in [_analysis(uri) for uri in _open_documents() if uri == asking or _is_file(uri)]:
        alike = (m for m in analysis.mentions if m.name is m.declared and m.name.text == mention.name.text)
        same = next((other for other in alike if _location(other.name.span) == home), None)
        try:
            places = [_location(span) for span in (analysis.renamed(same, params.new_name) if same else ())]
        except OomdpError as error:
            raise JsonRpcInvalidParams(str(error)) from None
        for place in places:
            if (edit := lsp.TextEdit(place.range, params.new_name)) not in edits.setdefault(place.uri, []):
                edits[place.uri].append(edit)
    return lsp.WorkspaceEdit(edits)


@server.feature(lsp.TEXT_DOCUMENT_FORMATTING)
def _format(params: lsp.DocumentFormattingParams) -> list[lsp.TextEdit]:
    source = _analyses[params.text_document.uri].source
    with suppress(CheckError):
        if (text := formatted(source)) != source.text:
            return [lsp.TextEdit(_range(Span(source, 0, len(source.text))), text)]
    return []
