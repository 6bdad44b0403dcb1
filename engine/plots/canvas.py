"""The matplotlib figure that plots are drawn on. Importing this imports matplotlib, but never pyplot."""

import io
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib.style
from matplotlib.figure import Figure

from genesift.engine.plots.style import RC

_settings_lock = threading.RLock()


@contextmanager
def styled() -> Iterator[None]:
    """Our settings in place of the user's, which then come back."""
    with _settings_lock, matplotlib.style.context(["default", RC]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not support")
        yield


class Canvas(Figure):
    """Keeps its style whenever it is rendered, since matplotlib makes ticks late. It shows itself in a notebook."""

    def draw(self, renderer: Any) -> None:
        with styled():
            super().draw(renderer)

    def get_tightbbox(self, *arguments: Any, **options: Any) -> Any:
        with styled():
            return super().get_tightbbox(*arguments, **options)

    def savefig(self, *arguments: Any, **options: Any) -> None:
        with styled():
            super().savefig(*arguments, **options)

    def svg(self) -> str:
        """The same bytes each time. The layout is fixed from here on, which saves drawing everything twice."""
        text = io.StringIO()
        with styled():
            if engine := self.get_layout_engine():
                engine.execute(self)
            with matplotlib.rc_context({"figure.constrained_layout.use": False}):
                self.set_layout_engine(None)
                self.savefig(text, format="svg", metadata={"Date": None, "Creator": None})
        # Browsers otherwise round each letter's width, and a long name outgrows the room that it was given.
        return text.getvalue().replace("<svg ", '<svg text-rendering="geometricPrecision" ', 1)

    def _repr_svg_(self) -> str:
        return self.svg()

    def _repr_png_(self) -> bytes:
        picture = io.BytesIO()
        self.savefig(picture, format="png")
        return picture.getvalue()
