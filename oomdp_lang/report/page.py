"""An experiment's report: one HTML page that needs no other file."""

from base64 import b64encode
from collections.abc import Sequence
from html import escape
from pathlib import Path

from oomdp_lang.experiment.folder import versions
from oomdp_lang.experiment.results import Results
from oomdp_lang.report.tables import method_tables, notes, played_for, source_table

_SOURCE_NOTE = "Each trial gets its sources once, for all methods. They are scored in their own tasks."
_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #1a1a1a; background: white }
body { max-width: 72rem; margin: 2rem auto; padding: 0 1rem }
h1 { margin-bottom: 0 } h2 { margin-top: 2rem; font-size: 1.15rem }
.wide { overflow-x: auto }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; border-block: 2px solid }
th { border-bottom: 1px solid } th, td { padding: .3rem .8rem; text-align: left; vertical-align: top }
.numbers :is(th, td):not(:first-child) { text-align: right; white-space: nowrap }
.figures { display: grid; grid-template-columns: repeat(auto-fit, minmax(min(28rem, 100%), 1fr)); gap: 1.5rem }
figure { margin: 0 } img { width: 100% } figcaption, .note { color: #555; font-size: .9rem }
pre { background: #f5f5f5; padding: 1rem; overflow-x: auto }
"""


def report(results: Results, pictures: Sequence[tuple[str, bytes]]) -> str:
    """The page. The pictures are captions and PNG files."""
    plan, methods = results.plan, results.methods
    sources = [
        [label, use.name, use.reason, f"{own.share_of_steps(use.steps):.1%}"]
        for label, own in methods.items()
        for use in own.sources
    ] + [["", verdict.name, f"dropped: {verdict.reason}", ""] for verdict in plan.verdicts]
    settings = [[label, own.describe_parameters()] for label, own in methods.items()]
    own_flags = "".join(f" --method {name}=MODULE:FUNCTION" for name in plan.user_methods)
    title = escape(results.title + f": {plan.name}" * bool(plan.name))
    return "\n".join(
        [
            '<!doctype html><html lang="en"><meta charset="utf-8">',
            '<meta name="viewport" content="width=device-width, initial-scale=1">',
            f"<title>{title}</title><style>{_STYLE}</style><h1>{title}</h1>",
            f"<p>{plan.size}.</p>",
            f"<h2>Methods</h2>{tables(results)}<p class=note>{escape(' '.join(notes(results)))}</p>",
            '<h2>Figures</h2><div class="figures">',
            *(
                f'<figure><img alt="{escape(caption)}" src="data:image/png;base64,{b64encode(png).decode()}">'
                f"<figcaption>{escape(caption)}</figcaption></figure>"
                for caption, png in pictures
            ),
            "</div>",
            "<h2>Sources</h2>" * bool(sources),
            f"{table(source_table(results), 'numbers')}<p class=note>{_SOURCE_NOTE}</p>" * bool(results.sources),
            table([["method", "source", "use", "share of steps"], *sources]) * bool(sources),
            f"<h2>Settings</h2>{table([['method', 'parameters'], *settings])}",
            f"<p class=note>{escape(', '.join(f'{name} {number}' for name, number in versions().items()))}. "
            f"To run this again: <code>oomdp-run manifest.json{escape(own_flags)}</code></p>",
            *(
                f"<details><summary>{escape(Path(name).name)}</summary><pre>{escape(text)}</pre></details>"
                for name, text in plan.files
            ),
            "</html>",
        ]
    )


def tables(results: Results) -> str:
    """Those of the methods."""
    remarks = "".join(f"<p>{escape(remark)}</p>" for remark in played_for(results))
    return "<br>".join(table(rows, "numbers") for rows in method_tables(results)) + remarks


def table(rows: Sequence[Sequence[str]], kind: str = "") -> str:
    """The first row is the header."""
    lines = (
        "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in row)
        for tag, row in zip(["th", *["td"] * len(rows)], rows, strict=False)
    )
    return f'<div class="wide"><table class="{kind}">{"".join(f"<tr>{line}</tr>" for line in lines)}</table></div>'
