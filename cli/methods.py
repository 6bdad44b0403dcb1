"""The options of the strategies and of their stages. One that is not given keeps the engine's default."""

from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Option

_rdfs = partial(Option, rich_help_panel="The rdfs strategy")
_forests = partial(Option, rich_help_panel="Forests")
_stages = partial(Option, rich_help_panel="The stages before the forests, each optional")

Candidates = Annotated[
    int | None,
    Option(
        help="The most genes that a search starts from.", show_default="1000 for rdfs, 50 for forest without a network"
    ),
]

Runs = Annotated[int | None, _rdfs(help="Searches, each on 90% of the samples.", show_default="10")]
Branches = Annotated[int | None, _rdfs(help="Descents in each run.", show_default="200")]
Keep = Annotated[
    str | None,
    _rdfs(
        metavar="majority|persistent",
        help="Keep the genes of at least half of the runs, or of all.",
        show_default="majority",
    ),
]

Criterion = Annotated[
    str | None,
    _forests(help="What stepwise selection raises: accuracy, balanced-accuracy, mcc or auc.", show_default="auc"),
]
Trees = Annotated[int | None, _forests(help="Trees in each forest.", show_default="500")]
Engine = Annotated[
    str | None, _forests(help="What grows the forests: genesift, sklearn or cuml.", show_default="genesift")
]
Repeats = Annotated[
    int | None,
    _forests(help="Repeats of the final genes' five-fold search score. The paper has 2000.", show_default="10"),
]

Methylation = Annotated[Path | None, _stages(help="A cohort folder of beta values, of the same patients.")]
ProbeMap = Annotated[
    Path | None, _stages(help="Each methylation probe's genes.", show_default="probe_to_gene.* in that folder")
]
Mirna = Annotated[Path | None, _stages(help="A cohort folder of log2 miRNA values, of the same patients.")]
MirnaTargets = Annotated[Path | None, _stages(help="Each miRNA's target genes.")]
Network = Annotated[
    list[Path] | None, _stages(help="An edge list: CSV, TSV, SIF, STRING or GeneMANIA. Repeat it for several.")
]
TimeCourse = Annotated[Path | None, _stages(help="A cohort folder whose sheet has a column of times.")]
KeepUnlinked = Annotated[
    bool | None,
    _stages("--keep-unlinked", help="Methylation and miRNA patients who are not in the study are other people."),
]
FoldChange = Annotated[float | None, _stages(help="The |log2 fold change| that a diff-gene exceeds.", show_default="1")]
BetaChange = Annotated[float | None, _stages(help="The change in beta that a probe exceeds.", show_default="0.35")]
Fdr = Annotated[float | None, _stages(help="The false discovery rate of those tests.", show_default="0.01")]
Hubs = Annotated[int | None, _stages(help="How many genes of highest degree go on.", show_default="148")]
MinDegree = Annotated[int | None, _stages(help="Instead, take every gene of at least this degree.")]
Lag = Annotated[int | None, _stages(help="The lag of the time-series tests, in steps.", show_default="1")]
