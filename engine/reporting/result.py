"""What every command returns: its findings, the run, tables, and the means to show and save them."""

import logging
import os
import platform
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import version
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Generic, TypeVar

import pandas as pd

import genesift
from genesift.engine.data.study import InputFile, Study
from genesift.engine.errors import DrawingInterrupted, InputError, Rank, rank_of
from genesift.engine.model.strategy import Strategy
from genesift.engine.names import listing, quoted
from genesift.engine.options.declaration import Keywords
from genesift.engine.options.groups import CommandOptions
from genesift.engine.plots.plot import Plot
from genesift.engine.records import as_record, unrecorded
from genesift.engine.reporting.folder import (
    FIGURES,
    PAGE,
    SUMMARY,
    Content,
    Overwrite,
    add_files,
    as_csv,
    as_json,
    manifest,
    stamp,
    write_folder,
)
from genesift.engine.reporting.gene_names import RENAMED, renamed_genes, renaming_sentence
from genesift.engine.reporting.page import (
    Block,
    Heading,
    Paragraph,
    answer_of,
    as_notebook_html,
    as_page,
    without_plots,
)
from genesift.engine.reporting.repeat import Call, repeat_blocks, repeat_call
from genesift.engine.reporting.screen import one_screen
from genesift.engine.reporting.wording import StudyDescription, describe_study, study_sentences

if TYPE_CHECKING:
    from matplotlib.figure import Figure
_PLOT_METHOD = "plot_"
LIBRARIES = ("numpy", "scipy", "pandas", "numba", "pyarrow")
Details = TypeVar("Details", covariant=True)
SWITCH = "GENESIFT_FIGURES"
_LONGEST_CAUSE = 200
_INTERRUPTED = "drawing was interrupted"
_log = logging.getLogger("genesift")


@dataclass(frozen=True)
class Run:
    """What is needed to trust a result and to repeat it."""

    command: str
    cautions: tuple[str, ...]
    """By rank: what changes the conclusion comes first."""
    notes: tuple[str, ...]
    study: StudyDescription
    settings: Keywords
    """The options as they took effect, in plain JSON values."""
    device: str
    versions: Mapping[str, str]
    inputs: list[InputFile]
    call: Call = unrecorded()
    renamed: pd.DataFrame = unrecorded()
    """The gene ids that were changed."""
    serious: int = unrecorded()
    """How many of the cautions say that the metrics or calls may be wrong."""


def describe_run(
    options: CommandOptions,
    study: Study,
    settings: Keywords,
    device: str = "CPU",
    inputs: Iterable[InputFile] = (),
    *,
    strategies: Sequence[Strategy] = (),
    libraries: Iterable[str] = LIBRARIES,
) -> Run:
    """The study brings its warnings, and the settings and files that it was read with. These are the others."""
    settings = as_record({**dict(study.settings), **settings})
    versions = {"genesift": genesift.__version__, "python": platform.python_version()}
    return Run(
        options.command,
        tuple(map(str, sorted(study.cautions, key=rank_of))),
        study.notes,
        describe_study(study),
        settings,
        device,
        versions | {name: version(name) for name in libraries},
        [InputFile(path.absolute(), sha256) for path, sha256 in (*study.inputs, *inputs)],
        repeat_call(options, settings, strategies),
        renamed_genes(study),
        sum(rank_of(text) == Rank.INVALID for text in study.cautions),
    )


@dataclass(frozen=True, eq=False, repr=False)
class Result(ABC, Generic[Details]):
    details: Details
    """What the command found."""
    run: Run
    tables: dict[str, pd.DataFrame]
    """The CSV files, by name."""

    _study_folders: ClassVar[tuple[str, ...]] = ()
    """Subfolders that are read as a whole, and so must hold no cohort but this result's."""

    def __post_init__(self) -> None:
        if len(self.run.renamed):
            self.tables[RENAMED] = self.run.renamed

    def __repr__(self) -> str:
        return f"{type(self).__name__}(tables={list(self.tables)}, summary keys={list(self.summary)})"

    @cached_property
    def summary(self) -> dict[str, Any]:
        """The content of summary.json."""
        run = as_record(self.run)
        if not self.run.study.cohorts:
            del run["study"]
        return {"command": self.run.command, **as_record(self.details, self.run.study.outcome.metric_key), **run}

    @abstractmethod
    def report(self) -> list[Block]:
        """The result in words, small tables and plots, the answer first."""

    def terminal_report(self) -> list[Block]:
        """The answer in one screen, which the command line prints unless ``--verbose`` asks for ``report``."""
        return one_screen(self._answer(), self.run.serious)

    def _answer(self) -> list[Block]:
        """What a terminal would show if it had room."""
        return answer_of(self.report())

    def methods(self) -> str:
        """A paragraph for a paper's methods, written from the settings of this run."""
        versions, seed = self.run.versions, self.run.settings.get("seed")
        software = f"The analysis used genesift {versions['genesift']} on Python {versions['python']}"
        sentences = [*self._methods(), *([renaming_sentence()] if len(self.run.renamed) else [])]
        return " ".join([*sentences, f"{software}." if seed is None else f"{software}, with seed {seed}."])

    def _methods(self) -> list[str]:
        """Each command's own sentences."""
        return [study_sentences(self.run.study)]

    def _other_files(self) -> Mapping[str, Content]:
        return {}

    def _page(self) -> list[Block]:
        repeat = repeat_blocks(self.run.call)
        return [*self.report(), Heading("Methods"), Paragraph(self.methods()), Heading("To repeat this run"), *repeat]

    def save(self, out: str | PathLike[str], *, overwrite: Overwrite = False, figures: bool | None = None) -> None:
        """Write the result files into a folder. Those of an earlier run are replaced only with ``overwrite``.

        Figures are drawn once the rest is on disk. By default they are, unless ``GENESIFT_FIGURES`` is 0.
        """
        files = {name: as_csv(table) for name, table in self.tables.items()} | dict(self._other_files())
        if figures is None:
            figures = os.environ.get(SWITCH, "").strip().lower() not in ("0", "no", "off", "false")
        out, command, studies = Path(out), self.run.command, self._study_folders
        inputs = [file.path for file in self.run.inputs]
        try:
            blocks = self._page()
            plots = [block for block in blocks if isinstance(block, Plot)]
            unfinished = {plot.name: "the run ended before the figures were saved" for plot in plots}
            page = as_page(command, blocks if figures else without_plots(blocks), {}, unfinished)
        except Exception as error:
            lost = Paragraph(f"The report could not be written ({error!r}). The other files are complete.", "caution")
            write_folder(out, self._closed(files, as_page(command, [lost], {}, {})), overwrite, inputs, studies)
            raise
        saved = write_folder(out, self._closed(files, page), overwrite, inputs, studies)
        if not (figures and plots):
            return

        pictures, failed, added = _draw_all(plots)
        faults = []
        for cause in dict.fromkeys(failed.values()):
            names = [name for name, own in failed.items() if own == cause]
            subject = f"figure {names[0]} was" if len(names) == 1 else f"figures {', '.join(names)} were"
            faults.append(f"The {subject} not drawn: {cause}.")
        try:
            revised = self._closed(files | added, as_page(command, blocks, pictures, failed), failed_figures=failed)
            saved = add_files(out, saved, {name: revised[name] for name in (*added, PAGE, SUMMARY)}, overwrite, inputs)
        except (InputError, MemoryError) as error:
            faults.append(f"The figures were not saved. {error}".strip())
        if stamp(out / SUMMARY) != saved:
            raise InputError(
                f"Another run replaced the results in {out} before this one finished. Choose another --out."
            )
        message = " ".join([*faults, f"The results in {out} are complete."])
        if _INTERRUPTED in failed.values():
            raise DrawingInterrupted(message)
        if faults:
            _log.warning(message)

    def _closed(self, files: Mapping[str, Content], page: str, **more: object) -> dict[str, Content]:
        """The files with their page, and the summary that lists them."""
        files = {**files, PAGE: page}
        return files | {SUMMARY: as_json({**self.summary, **more, **manifest(self.run.command, files)})}

    @property
    def plots(self) -> dict[str, Plot]:
        """The figures by name. Each has a ``title``, a ``caption`` and the ``table`` of its numbers."""
        return {block.name: block for block in self.report() if isinstance(block, Plot)}

    def plot(self, name: str) -> "Figure":
        """One of ``plots`` as a matplotlib figure. ``plot_volcano()`` is short for ``plot("volcano")``."""
        if name not in (plots := self.plots):
            raise InputError(f"This result has no figure {quoted(name)}. It has {listing(plots, len(plots))}.")
        return plots[name].figure()

    def __getattr__(self, name: str) -> Callable[[], "Figure"]:
        if not name.startswith(_PLOT_METHOD):
            # An attribute that is not there, or a property that failed: this raises what it raised.
            return object.__getattribute__(self, name)  # type: ignore[no-any-return]
        methods = {_PLOT_METHOD + plot.name: plot.figure for plot in self.plots.values()}
        if name not in methods:
            raise AttributeError(f"This result has no method {name}. It has {listing(methods, len(methods))}.")
        return methods[name]

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *(_PLOT_METHOD + name for name in self.plots)]

    def _repr_html_(self) -> str:
        return as_notebook_html(self.report(), list(self.plots))


def _draw_all(plots: Collection[Plot]) -> tuple[dict[str, str], dict[str, str], dict[str, str]]:
    """Each plot's SVG or else why it has none, and the files. Ctrl-C ends the drawing, and keeps what was finished."""
    pictures: dict[str, str] = {}
    failed, files = {plot.name: _INTERRUPTED for plot in plots}, {}
    with suppress(KeyboardInterrupt):
        for plot in plots:
            try:
                # The numbers of a plot are kept even if it cannot be drawn.
                files[f"{FIGURES}/{plot.name}.csv"] = as_csv(plot.table)
                files[f"{FIGURES}/{plot.name}.svg"] = pictures[plot.name] = plot.figure().svg()
                del failed[plot.name]
            except Exception as error:  # Whatever it is, the results are worth more than the figure.
                failed[plot.name] = f"{type(error).__name__}: {error}"[:_LONGEST_CAUSE].rstrip(":. ")
    return pictures, failed, files
