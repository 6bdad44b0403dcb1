"""``demo``: ``find`` on a simulated study, whose true genes are known."""

from dataclasses import dataclass
from os import PathLike
from typing import Any

from genesift.engine.commands.find import FindResult, find
from genesift.engine.inputs.options import check_out
from genesift.engine.names import counted
from genesift.engine.reports.blocks import Block, Paragraph
from genesift.engine.studies.in_memory import make_study
from genesift.engine.studies.simulation import CASE_LABEL, simulate
from genesift.kernels.devices.base import Device


@dataclass(frozen=True, eq=False, repr=False)
class DemoResult(FindResult):
    def report(self) -> list[Block]:
        planted, recovered = (len(self.summary["demo"][name]) for name in ("planted", "recovered"))
        others = counted(len(self.genes) - recovered, "other gene")
        verdict = f"This study was simulated: {recovered} of the {planted} planted genes came back, with {others}."
        title, *blocks = super().report()
        return [title, Paragraph(verdict, "headline"), *blocks]


def demo(
    *,
    seed: int = 0,
    device: str | Device = "auto",
    out: str | PathLike[str] | None = None,
    overwrite: bool = False,
    progress: bool = True,
) -> DemoResult:
    """Simulate four cohorts with planted genes, and run ``find`` on them with its defaults.

    ``out`` also gets the cohorts, under ``study``, as examples of input. The arguments are as for ``find``.
    """
    check_out(out, overwrite)
    cohorts, planted = simulate(seed)
    found = find(make_study(cohorts, case=CASE_LABEL), seed=seed, device=device, progress=progress)
    tables = found.tables | {"planted.csv": planted.assign(recovered=planted["gene"].isin(found.genes))}
    for name, (expression, sheet) in cohorts.items():
        tables[f"study/{name}/expression.csv"] = expression.T.reset_index()
        tables[f"study/{name}/samples.csv"] = sheet.reset_index()
    genes = planted["gene"].tolist()
    verdict = {"planted": genes, "recovered": [gene for gene in genes if gene in found.genes]}
    parts: dict[str, Any] = {"summary": found.summary | {"command": "demo", "demo": verdict}, "tables": tables}
    result = DemoResult(**vars(found) | parts)
    if out is not None:
        result.save(out, overwrite=overwrite)
    return result
