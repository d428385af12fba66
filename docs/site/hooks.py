"""Fits pages that are written for the repository into the site.

The README becomes the home page, a file outside docs/ that a page links to becomes a page of its own, and api.md gets
the reference.
"""

import re
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files
from mkdocs.structure.pages import Page

import oomdp_lang
from oomdp_lang import view

ROOT = Path(__file__).parents[2]
OUTWARD_LINK = re.compile(r"(?<=\]\()\.\./([^)#]+)")
RETURNED = [
    "runtime.actions.ActionSpace",
    "values.policy.TaskPolicy",
    "experiment.results.Results",
    "experiment.measures.MethodResults",
]
"""Classes that users get from functions and never name."""


def site_path(path: str) -> str:
    """The page of a file outside docs/."""
    return "index.md" if path == "README.md" else f"source/{path}.md"


def on_files(files: Files, config: MkDocsConfig) -> None:
    """Adds those pages. A file that is missing gets none, so that MkDocs reports the link."""
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    readme = re.sub(r"\]\((?!docs/|https?:|#)", "](../", readme).replace("](docs/", "](").replace('"docs/', '"')
    files.append(File.generated(config, site_path("README.md"), content=readme))
    linked = {path for page in files.documentation_pages() for path in OUTWARD_LINK.findall(page.content_string)}
    for path in sorted(linked - {"README.md"}):
        if (file := ROOT / path).is_file():
            page = f"# {path}\n\n````{file.suffix[1:]}\n{file.read_text(encoding='utf-8')}````\n"
            files.append(File.generated(config, site_path(path), content=page))


def on_page_markdown(markdown: str, page: Page, **_: object) -> str:
    """Turns links that leave docs/ to those pages, and appends the reference: functions, classes, then `view`."""
    if page.file.src_uri == "api.md":
        names = sorted([*oomdp_lang.__all__, *RETURNED], key=lambda name: name.rpartition(".")[2].swapcase())
        names += [f"view.{name}" for name in view.__all__]
        markdown += "".join(f"\n::: oomdp_lang.{name}\n" for name in names)
    return OUTWARD_LINK.sub(lambda link: site_path(link[1]), markdown)
