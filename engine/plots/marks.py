"""What many figures draw alike: names, points, legends and axes. Each takes few artists, however large the data."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from rich.cells import cell_len, set_cell_size

from genesift.engine.plots.style import GREY, INK, SMALL, WIDTH, Mark
from genesift.kernels.arrays import Floats, Ints

if TYPE_CHECKING:
    import matplotlib.axes
    import matplotlib.figure

Axes: TypeAlias = "matplotlib.axes.Axes"
Figure: TypeAlias = "matplotlib.figure.Figure"

DENSE = 400
"""A layer of more marks than this becomes a picture inside the SVG, whose size then stays bounded."""
MOST_NAMED = 60
"""More rows than this are too thin for names."""
ROW_INCHES = 0.16
_LETTER_INCHES = 0.068
_GOLDEN = (5**0.5 - 1) / 2


def label(text: object, width: int = 24) -> str:
    """Users' text, fit to be drawn. Both ends of a long name are kept, and XML has no way to hold control codes."""
    shown = "".join(letter if letter.isprintable() else "?" for letter in str(text))
    if cell_len(shown) <= width:
        return shown
    return f"{set_cell_size(shown, width // 2).rstrip()}…{set_cell_size(shown[::-1], (width - 1) // 2).rstrip()[::-1]}"


def spaced(count: int, most: int) -> Ints:
    """At most so many indices, evenly from the first to the last."""
    return np.unique(np.linspace(0, count - 1, most).round().astype(np.int64))


def jitter(indices: ArrayLike) -> Floats:
    """From 0 to 1. Multiples of the golden ratio fill a strip evenly, so neighbours never cover each other."""
    return np.asarray(indices, np.float64) * _GOLDEN % 1


def grow(figure: Figure, inches: float) -> None:
    figure.set_figheight(figure.get_figheight() + inches)


def fit_rows(figure: Figure, rows: int, other_inches: float = 0.7, row_inches: float = ROW_INCHES) -> None:
    """Make the figure as high as its rows need, and as high as ``other_inches`` for its axis and titles."""
    figure.set_figheight(other_inches + row_inches * min(max(rows, 3), MOST_NAMED))


def name_rows(axes: Axes, names: Sequence[object], width: int = 24, most: int = MOST_NAMED) -> None:
    """Row k lies at y = k, the first on top."""
    named = names if len(names) <= most else []
    axes.set_yticks(range(len(named)), [label(name, width) for name in named])
    axes.set_ylim(len(names) - 0.5, -0.5)
    axes.tick_params(axis="y", length=0)


def row_axes(figure: Figure, names: Sequence[object], xlabel: str, row_inches: float, width: int = 24) -> Axes:
    """Axes with a named row for each item, in a figure that is as high as they need."""
    fit_rows(figure, len(names), row_inches=row_inches)
    axes = figure.add_subplot(xlabel=xlabel)
    axes.grid(axis="x")
    name_rows(axes, names, width)
    return axes


def count_axes(figure: Figure, inches: float, **settings: Any) -> Axes:
    """Axes whose x is a whole number, in a figure of this height."""
    figure.set_figheight(inches)
    axes: Axes = figure.add_subplot(**settings)
    axes.grid(axis="y")
    whole_numbers(axes.xaxis)
    return axes


def name_columns(axes: Axes, names: Sequence[object], width: int = 20, most: int = 32) -> None:
    """Column k lies at x = k. Names stand upright if they must, and the figure grows to hold them."""
    shown = [label(name, width) for name in names] if len(names) <= most else []
    longest = _LETTER_INCHES * max(map(cell_len, shown), default=0)
    upright = longest * len(shown) > WIDTH / 2
    turned: dict[str, Any] = {"rotation": 90, "rotation_mode": "anchor", "ha": "right", "va": "center"}
    axes.set_xticks(range(len(shown)), shown, fontsize=SMALL, **(turned if upright else {}))
    axes.set_xlim(-0.5, len(names) - 0.5)
    axes.tick_params(axis="x", length=0)
    if upright:
        grow(axes.figure.figure, longest)


def point_size(count: int) -> float:
    """Smaller as a panel gets fuller."""
    return float(np.clip(14 / max(count, 1) ** 0.22, 2, 5.5))


def points(axes: Axes, x: ArrayLike, y: ArrayLike, mark: Mark, among: int | None = None, **more: Any) -> None:
    """``among`` counts the points of all groups in the panel, so that the groups look alike."""
    count = among or np.size(x)
    look: dict[str, Any] = {"markersize": point_size(count), "markeredgewidth": 0, "alpha": 0.8}
    look |= {"rasterized": count > DENSE} | more
    axes.plot(x, y, linestyle="", marker=mark.marker, color=mark.colour, **look)


def guide(axes: Axes, *, x: float | None = None, y: float | None = None) -> None:
    """A thin dashed line for a threshold, or for chance."""
    for draw, position in ((axes.axvline, x), (axes.axhline, y)):
        if position is not None:
            draw(position, color=GREY, linewidth=0.7, linestyle=(0, (4, 3)), zorder=1)


def legend(figure: Figure, marks: Mapping[Any, Mark], *, lines: bool = False, width: int = 30) -> None:
    """Under the figure, which grows to hold it. A mark without a marker stands for a filled area, or for a line."""
    from matplotlib.lines import Line2D

    if not marks:
        return
    names = [label(name, width) for name in marks]
    handles = [
        Line2D([], [], color=colour, marker=marker or ("" if lines else "s"), ls=line if lines else "", ms=5.5)
        for colour, marker, line in marks.values()
    ]
    inches = [_LETTER_INCHES * cell_len(name) + 0.38 for name in names]
    columns = len(names) if sum(inches) < WIDTH else max(1, int(WIDTH / max(inches)))
    # matplotlib drops an entry whose label starts with an underscore, so the names go in afterwards.
    drawn = figure.legend(handles, ["-"] * len(names), loc="outside lower center", ncols=columns)
    for text, name in zip(drawn.get_texts(), names, strict=True):
        text.set_text(name)
    grow(figure, 0.1 + ROW_INCHES * -(-len(names) // columns))


def name_points(axes: Axes, named: Iterable[tuple[object, float, float]], most: int = 10) -> None:
    """Name points, given as (name, x, y), in their order. A name that would cover an earlier one is left out."""
    axes.autoscale_view()
    inches = axes.figure.figure.get_size_inches() * axes.get_position().size
    to_share, taken = axes.transScale + axes.transLimits, list[tuple[float, float, float]]()
    for name, x, y in named:
        text, (across, up) = label(name, 16), to_share.transform((x, y)) * inches
        length = _LETTER_INCHES * cell_len(text) * 1.15 + 0.08
        for side in (1, -1) if across > inches[0] / 2 else (-1, 1):
            left, right = sorted((across, across + side * length))
            free = all(right < start or left > end or abs(up - level) > 0.13 for start, end, level in taken)
            if free and left > 0 and right < inches[0]:
                align = "left" if side > 0 else "right"
                anchor: dict[str, Any] = {"textcoords": "offset points", "ha": align, "va": "center"}
                axes.annotate(text, (x, y), (4 * side, 0), fontsize=SMALL, color=INK, in_layout=False, **anchor)
                points(axes, [x], [y], Mark(INK), markersize=2.8, alpha=1, scalex=False, scaley=False)
                taken.append((left, right, up))
                break
        if len(taken) == most:
            return


def whole_numbers(axis: Any) -> None:
    """For an axis of counts, such as ``axes.xaxis``."""
    from matplotlib.ticker import MaxNLocator

    axis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10], min_n_ticks=1))
    axis.set_major_formatter(lambda value, _: f"{abs(value):,.0f}")


def log_axis(axes: Axes, which: str, ticks: Sequence[float] | None = None) -> None:
    """With plain numbers. matplotlib's own are mathtext, which is turned off for the sake of users' names."""
    axes.set(**{f"{which}scale": "log"})
    axis = axes.xaxis if which == "x" else axes.yaxis
    axis.set_ticks([], minor=True)
    if ticks is not None:
        axis.set_ticks(ticks)
    axis.set_major_formatter("{x:,g}")


def auc_ticks(axes: Axes, which: str, chance: float = 0.5) -> None:
    """Once all is drawn: no tick beyond 1, and a span of at least 0.1, so that noise does not look large."""
    low, high = axes.get_xlim() if which == "x" else axes.get_ylim()
    high = min(max(high, (low + high + 0.1) / 2), 1 + 0.03 * max(high - low, 0.1))
    low = min(low, high - 0.1)
    if low < chance < high:
        guide(axes, **{which: chance})
    axes.set(**{f"{which}lim": (low, high)})
