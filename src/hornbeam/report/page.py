"""A report's page: a document's answer, its sections with their pictures, and how to repeat it."""

import base64
import io
import platform
import warnings
from collections.abc import Callable, Mapping, Sequence
from importlib.metadata import version
from importlib.resources import files
from typing import Any, NamedTuple, cast

import jinja2
import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.figure import Figure

import hornbeam
from hornbeam.display import printable
from hornbeam.document import Document
from hornbeam.files import FilePath, atomic_write
from hornbeam.plot.canvas import detached_axes

# Figure widths in inches. A phone gets a picture of its own, because a shrunken one cannot be read.
FULL, HALF, _PHONE = 7.6, 3.7, 3.5
_PIXELS_PER_INCH = 96
# Text stays text, so the browser can supply the letters that Matplotlib's font lacks.
_SVG_STYLE = {"svg.fonttype": "none", "svg.hashsalt": "hornbeam"}


class Picture(NamedTuple):
    description: str  # for those who cannot see it
    draw: Callable[..., Axes]  # takes `ax`
    width: float | None = FULL  # None if the picture chooses its own, as a network does


class _Image(NamedTuple):
    address: str
    width: int
    height: int


def write_page(
    path: FilePath,
    document: Document,
    pictures: Mapping[str, Sequence[Picture]],
    *,
    source: str | None,
    command: str | None,
) -> None:
    """Render everything first, so that a failure leaves no file and spoils no earlier one."""
    environment = jinja2.Environment(
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=printable,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    template = environment.from_string(files("hornbeam.report").joinpath("page.html").read_text("utf-8"))
    settings = {name: _setting_text(value) for name, value in document.settings.items()}
    software = (
        f"Hornbeam {hornbeam.__version__}, Python {platform.python_version()}, NumPy {version('numpy')}"
    )
    html = template.render(
        document=document,
        pictures=pictures,
        source=source,
        command=command,
        settings=settings,
        software=software,
        images=_images,
        half=HALF,
    )
    with atomic_write(path) as file:
        file.write(html.encode())


def _images(picture: Picture) -> tuple[_Image, _Image | None]:
    """The picture for a desktop, and for a phone if that differs."""
    wide = _render(picture, picture.width or FULL)
    return wide, _render(picture, _PHONE) if picture.width == FULL else None


def _render(picture: Picture, inches: float) -> _Image:
    # The user's own Matplotlib settings, such as a dark style, would not suit the page.
    with matplotlib.style.context(["default", _SVG_STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure, svg = cast(Figure, picture.draw(ax=detached_axes(inches)).figure), io.BytesIO()
        _lay_out(figure)
        figure.savefig(svg, format="svg", metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"]))
    width, height = (figure.get_size_inches() * _PIXELS_PER_INCH).round().astype(int).tolist()
    return _Image("data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode(), width, height)


def _lay_out(figure: Figure) -> None:
    """Place the axes for good. With a layout engine, `savefig` would draw the whole picture twice."""
    FigureCanvasSVG(figure)  # The engine measures text as the figure's canvas will draw it.
    if engine := figure.get_layout_engine():
        engine.execute(figure)
    figure.set_layout_engine(None)


def _setting_text(value: Any) -> str:
    if isinstance(value, Mapping):
        parts = (
            str(name) if each is None else f"{name}: {_setting_text(each)}" for name, each in value.items()
        )
        return "; ".join(parts) or "none"
    if isinstance(value, list | tuple):
        return ", ".join(map(str, value)) or "none"
    return "none" if value is None else str(value)
