"""The formatter, the highlighter and the language server."""
