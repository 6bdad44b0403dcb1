"""The options of the strategies and of their stages."""

from functools import partial
from pathlib import Path

from genesift.cli.options import Group, option

CANDIDATES: Group = {
    "candidates": option(
        int, "The most genes that a search starts from.", shown="1000 for rdfs, 50 for forest without a network"
    )
}

_rdfs = partial(option, rich_help_panel="The rdfs strategy")
RDFS: Group = {
    "runs": _rdfs(int, "Searches, each on 90% of the samples.", shown="10"),
    "branches": _rdfs(int, "Descents in each run.", shown="200"),
    "keep": _rdfs(
        str, "majority keeps the genes of at least half of the runs, persistent those of all.", shown="majority"
    ),
}

PROBIT: Group = {
    "sizes": option(
        str,
        "The numbers of genes to choose among: a range, one with a step (50-2000:10), or a list (5,10,20).",
        shown="50-250",
        rich_help_panel="The probit strategy",
    )
}

_panel = partial(option, rich_help_panel="A fixed panel")


def fixed_panel(*, several: bool) -> Group:
    more = " Repeat it for several." if several else ""
    text = f"Fit and judge this gene list, such as a published one, with no search.{more}"
    return {
        "panel": _panel(list[str] if several else str, text, metavar="FILE|GENES"),
        "model": _panel(str, "Its model: signed-mean, logistic, pc1, probit, forest or pairs.", shown="signed-mean"),
    }


_forests = partial(option, rich_help_panel="Forests")
STEPWISE: Group = {
    "criterion": _forests(
        str, "What stepwise selection raises: accuracy, balanced-accuracy, mcc or auc.", shown="balanced-accuracy"
    )
}
FORESTS: Group = {
    "trees": _forests(int, "Trees in each forest.", shown="500"),
    "engine": _forests(str, "What grows the forests: genesift, sklearn or cuml.", shown="genesift"),
    "repeats": _forests(int, "Repeats of the final genes' five-fold search score. The paper has 2000.", shown="10"),
}

_stages = partial(option, rich_help_panel="The stages before the forests, each optional")
STAGES: Group = {
    "methylation": _stages(Path, "A cohort folder of beta values, of the same patients."),
    "probe_map": _stages(Path, "Each methylation probe's genes.", shown="probe_to_gene.* in that folder"),
    "mirna": _stages(Path, "A cohort folder of log2 miRNA values, of the same patients."),
    "mirna_targets": _stages(Path, "Each miRNA's target genes."),
    "network": _stages(list[Path], "An edge list: CSV, TSV, SIF, STRING or GeneMANIA. Repeat it for several."),
    "time_course": _stages(Path, "A cohort folder whose sheet has a column of times."),
    "keep_unlinked": _stages(
        bool, "Methylation and miRNA patients who are not in the study are other people.", "--keep-unlinked"
    ),
    "fold_change": _stages(float, "The |log2 fold change| that a diff-gene exceeds.", shown="1"),
    "beta_change": _stages(float, "The change in beta that a probe exceeds.", shown="0.35"),
    "fdr": _stages(float, "The false discovery rate of those tests.", shown="0.01"),
    "hubs": _stages(int, "How many genes of highest degree go on.", shown="148"),
    "min_degree": _stages(int, "Instead, take every gene of at least this degree."),
    "lag": _stages(int, "The lag of the time-series tests, in steps.", shown="1"),
}
