"""What all Matplotlib figures share."""

import io
import warnings
from typing import Any

from matplotlib import rc_context
from matplotlib.figure import Figure

STYLE: Any = {
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "pdf.fonttype": 42,
    "text.parse_math": False,
    "axes.axisbelow": True,
    "grid.color": "#e6e6e6",
}


def render(figure: Figure, form: str) -> bytes:
    """The figure as a file of that format, the same on every run."""
    buffer = io.BytesIO()
    with rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")
        figure.savefig(buffer, format=form, dpi=200, metadata={"CreationDate": None} if form == "pdf" else None)
    return buffer.getvalue()
