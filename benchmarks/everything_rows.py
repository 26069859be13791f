"""What a row of `benchmarks.everything` is, and how its work is timed."""

import functools
import gc
import resource
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import hornbeam as hb

_ENOUGH_SECONDS, _MOST_REPEATS = 0.1, 20
_LONG_SECONDS = 0.5  # Loading modules and kernels is a small part of a run this long.


class Inputs:
    """A subject's inputs of one size. Subclasses make each when a row first asks for it."""

    def __init__(self, data: Path, folder: Path, *, is_large: bool) -> None:
        self.data, self.folder, self.is_large = data, folder, is_large


class Row(NamedTuple):
    """Public names in backticks, our work, and the peer's or a floor's. Each work takes the inputs."""

    label: str
    ours: Callable[[Any], Any]
    against: str
    theirs: "Callable[[Any], Any] | Sampled"


class Sampled(NamedTuple):
    """A slow peer's work, of which `work` is one part in `times`, which may depend on the inputs."""

    work: Callable[[Any], Any]
    times: float | Callable[[Any], float]


def cpu_seconds() -> float:
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


class Clock:
    """CPU time, less that of making inputs."""

    excluded = 0.0

    @classmethod
    def now(cls) -> float:
        return cpu_seconds() - cls.excluded


def made_once(make: Callable[..., Any]) -> Any:
    """Keep an input for later rows, and leave its making out of the time of the row that asked first."""

    @functools.cache
    def untimed(*arguments: Any) -> Any:
        start = Clock.now()
        made = make(*arguments)
        Clock.excluded = cpu_seconds() - start
        return made

    return untimed


def given(make: Callable[..., Any]) -> Any:
    return property(made_once(make))


@functools.cache
def seconds_of(work: Callable[[Any], Any] | Sampled, inputs: Inputs) -> float:
    """The least CPU time of some runs. Small inputs come first, and their first run loads the code."""
    if isinstance(work, Sampled):
        return (work.times(inputs) if callable(work.times) else work.times) * seconds_of(work.work, inputs)
    gc.freeze()  # A collection must not pay for the objects of earlier rows.
    runs: list[float] = []
    while len(runs) < 2 or (sum(runs[1:]) < _ENOUGH_SECONDS and len(runs) < _MOST_REPEATS):
        start = Clock.now()
        work(inputs)
        runs.append(Clock.now() - start)
        if inputs.is_large and runs[0] > _LONG_SECONDS:
            break
    return min(runs)


def drawn(plot: Any, inputs: Inputs) -> None:
    """A plot costs little until it is drawn."""
    from matplotlib import pyplot

    figure = np.ravel(plot(inputs))[0].figure
    figure.savefig(inputs.folder / "plot.png", dpi=100)
    pyplot.close("all")


def bare_plot(inputs: Inputs) -> None:
    from matplotlib import pyplot

    drawn(lambda _: pyplot.subplots(layout="constrained")[1].barh(range(10), range(10))[0], inputs)


def plot_row(name: str, plot: Any) -> Row:
    return Row(f"`plot.{name}`", functools.partial(drawn, plot), "floor: ten bars in Matplotlib", bare_plot)


def report_row(of: str, result: Any) -> Row:
    def write(inputs: Inputs) -> None:
        hb.write_report(result(inputs), inputs.folder / "report.html")

    return Row(f"`write_report` of {of}", write, "floor: ten bars in Matplotlib", bare_plot)
