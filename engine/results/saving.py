"""Saves a result in two steps: a complete folder without figures, and then the figures."""

import logging
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from genesift.engine.errors import DrawingInterrupted, InputError
from genesift.engine.plots.plot import Plot
from genesift.engine.reports.blocks import Block, Paragraph, without_plots
from genesift.engine.reports.page import as_page
from genesift.engine.results.drawing import draw_all
from genesift.engine.results.folder import PAGE, SUMMARY, Content, add_files, write_folder
from genesift.engine.results.texts import as_json

_log = logging.getLogger("genesift")


def save_result(
    out: Path,
    summary: dict[str, Any],
    files: Mapping[str, Content],
    report: Callable[[], list[Block]],
    *,
    overwrite: bool,
    figures: bool,
    studies: Iterable[str],
) -> None:
    inputs = [Path(file["path"]) for file in summary["inputs"]]

    def closing(page: str, added: Iterable[str] = (), **more: Any) -> dict[str, Content]:
        return {PAGE: page, SUMMARY: as_json(summary | more | {"files": sorted([*files, *added, PAGE, SUMMARY])})}

    try:
        blocks = report()
        plots = [block for block in blocks if isinstance(block, Plot)]
        unfinished = {plot.name: "the run ended before the figures were saved" for plot in plots}
        page = as_page(summary, blocks if figures else without_plots(blocks), {}, unfinished)
    except Exception as error:
        lost = Paragraph(f"The report could not be written ({error!r}). The other files are complete.", "caution")
        write_folder(out, {**files, **closing(as_page(summary, [lost], {}, {}))}, overwrite, inputs, studies)
        raise
    write_folder(out, {**files, **closing(page)}, overwrite, inputs, studies)
    if not (figures and plots):
        return

    drawn = draw_all(plots)
    faults = []
    for cause in dict.fromkeys(drawn.failed.values()):
        names = [name for name, own in drawn.failed.items() if own == cause]
        subject = f"figure {names[0]} was" if len(names) == 1 else f"figures {', '.join(names)} were"
        faults.append(f"The {subject} not drawn: {cause}.")
    try:
        page = as_page(summary, blocks, drawn.pictures, drawn.failed)
        add_files(out, drawn.files, closing(page, drawn.files, failed_figures=drawn.failed), overwrite, inputs)
    except (InputError, MemoryError) as error:
        faults.append(f"The figures were not saved. {error}".strip())
    message = " ".join([*faults, f"The results in {out} are complete."])
    if drawn.interrupted:
        raise DrawingInterrupted(message)
    if faults:
        _log.warning(message)
