"""What reports say of a search and its model.

A built-in strategy's words are made here, from its typed summary. A plug-in gives its own through the hooks of
``Strategy`` and the fields of ``Findings``.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from genesift.engine.data.classes import Classes
from genesift.engine.data.outcome import Categorical, Outcome, TwoClasses
from genesift.engine.data.study import Study
from genesift.engine.data.survival import Survival
from genesift.engine.data.trait import Trait
from genesift.engine.methods.baselines import Forward, Mrmr, Random, Ttest
from genesift.engine.methods.fixed_panel import FixedPanel, PanelSummary
from genesift.engine.methods.forest.engines import OWN
from genesift.engine.methods.forest.strategy import ADDITIONS_TRIED, BAG_FACTOR, MAX_GENES, Forest, ForestSummary
from genesift.engine.methods.lasso import Lasso, response_of
from genesift.engine.methods.one_against_rest import JoinedSummary
from genesift.engine.methods.probit import Probit, ProbitSummary
from genesift.engine.methods.ranking import Ranking, RankingSummary
from genesift.engine.methods.rdfs import FALLBACK_CANDIDATES, Rdfs, RdfsSummary
from genesift.engine.methods.shortlist import SHORTLIST
from genesift.engine.methods.sift import NEIGHBOURS, PARTNERS, Sift
from genesift.engine.methods.stable import Stable, StableSummary
from genesift.engine.methods.tsp import Tsp, TspSummary
from genesift.engine.model.strategy import Findings, Strategy
from genesift.engine.names import counted
from genesift.engine.records import as_record
from genesift.engine.reporting.network import stage_account, stage_cautions, stage_sentences
from genesift.engine.reporting.stable import stable_account, stable_sentences
from genesift.engine.reporting.wording import agreement_words, consistency_sentences
from genesift.engine.stats.differential import ALPHA, agreement_rule
from genesift.kernels.lasso.ridge import ridge_strength


class _Words(NamedTuple):
    """How one kind of outcome enters the built-in strategies."""

    statistic: str
    """By which genes are ranked."""
    higher: str
    """What a higher score stands for."""
    lower: str
    """Which genes have a minus."""
    regression: str
    score: str
    loss: str


_WORDS: dict[type[Outcome], _Words] = {
    TwoClasses: _Words(
        "pooled-variance |t| between the classes",
        "the cases",
        "were lower in cases",
        "logistic regression",
        "the log-odds",
        "mean log-loss",
    ),
    Classes: _Words(
        "one-way F statistic between the classes",
        "",
        "",
        "multinomial regression",
        "each class's linear predictor",
        "mean log-loss",
    ),
    Trait: _Words(
        "|t| for correlation with the trait (winsorised, and centred within cohorts)",
        "higher values of the trait",
        "fell as the trait rose",
        "linear regression of the standardised trait",
        "the linear predictor",
        "mean of half the squared error",
    ),
    Survival: _Words(
        "|t| for correlation with the martingale residuals of each cohort's Nelson–Aalen estimate",
        "higher risk",
        "were associated with lower risk",
        "Cox model (stratified by cohort, with Breslow's ties)",
        "the log hazard ratio",
        "negative log partial likelihood per sample",
    ),
}
_CENTROIDS = (
    "Each class was scored by the squared distance from the sample to the class centroid, over the genes' scaled "
    "values."
)


def search_sentences(strategy: Strategy, study: Study, findings: Findings) -> list[str]:
    """How the genes were chosen, for a methods paragraph."""
    built_in = type(strategy).search_sentences is Strategy.search_sentences
    if built_in and (own := _search_sentences(strategy, study.outcome, findings)):
        return own
    plain = findings._replace(
        summary=as_record(findings.summary, study.outcome.metric_key), account=search_account(findings)
    )
    return strategy.search_sentences(study, plain)


def _search_sentences(strategy: Strategy, outcome: Outcome, findings: Findings) -> list[str]:
    words = _WORDS[type(outcome)]
    by_statistic = f"Genes were ranked by their {words.statistic}."
    match strategy, findings.summary:
        case Rdfs() as rdfs, RdfsSummary() as summary:
            return _rdfs_sentences(rdfs, summary)
        case Rdfs() as rdfs, JoinedSummary(searches=searches):
            return _joined_sentences(rdfs, {label: own.summary for label, own in searches.items()})
        case Probit(), ProbitSummary() if len(sizes := findings.tables["sizes.csv"]["size"]) > 1:
            return [
                by_statistic,
                f"Each of {len(sizes):,} sizes from {sizes.min():,} to {sizes.max():,} genes was scored with each "
                "patient left out in turn and the genes chosen anew. The size of highest AUC was taken, and among ties "
                "that with the least sum of |score − label|.",
            ]
        case Forest(paper=paper), ForestSummary(filters=filters, criterion=criterion):
            tried = f"Each addition was one of the {ADDITIONS_TRIED} strongest that were not yet in the set."
            return [
                *stage_sentences(filters),
                f"Stepwise selection then added the candidate that gave a random forest the highest {criterion} "
                "in five-fold cross-validation, and dropped any gene whose removal raised it, until no addition helped "
                f"or {MAX_GENES} genes had been gathered.",
                *[_evidence_sentence("Of the candidates"), tried] * (not paper),
            ]
        case Ttest() | Probit(), _:
            return [by_statistic]
        case Sift(), _:
            turns = " The classes took turns, each against the rest." * bool(outcome.score_shape)
            return [
                "Genes were ranked by the mean of two correlations with the outcome within cohorts, of their values "
                f"and of their ranks, plus a term for their co-expression with the {NEIGHBOURS} closest of the "
                f"{PARTNERS} strongest genes.{turns} Unless a size was given, it was the smallest within one standard "
                "error of the best in an inner cross-validation."
            ]
        case Stable() as stable, StableSummary() as summary:
            return stable_sentences(stable, summary, words.regression)
        case Random(), _:
            return ["Genes were drawn at random."]
        case Lasso(), _:
            grouped = ", with a gene's coefficients for all classes penalised as a group" * bool(outcome.score_shape)
            return [f"Genes were ranked by their entry into the path of an L1-penalised {words.regression}{grouped}."]
        case Mrmr(), _:
            return [
                "Genes were added one at a time by minimum redundancy and maximum relevance: the largest F statistic "
                "over the mean |r| with the genes already selected.",
                *[f"F was the square of a gene's {words.statistic}."] * (not isinstance(outcome, Categorical)),
            ]
        case Forward(candidates=candidates), _:
            statistic = "|t|" if outcome.has_controls else words.statistic
            score = "nearest-centroid scores" if outcome.score_shape else "signed mean"
            return [
                f"From the {candidates:,} genes of largest {statistic}, a forward search added in turn the one that "
                f"gave the {score} the highest {outcome.metric_name}, taken within cohorts and weighted by their sizes."
            ]
        case Tsp(), TspSummary(candidates=candidates):
            return [
                f"Among {counted(candidates, 'gene')}, half of highest t and half of lowest, disjoint pairs were "
                "ranked by how much the order of their two z-scores differed between the classes."
            ]
        case FixedPanel(gene_list=genes), PanelSummary(listed_genes=listed):
            name = f" ({genes})" if genes.inputs else ""
            return [
                f"No genes were searched for: a panel{name} was given, and {listed:,} of its genes were in the data."
            ]
    return []


def _rdfs_sentences(rdfs: Rdfs, summary: RdfsSummary) -> list[str]:
    passed, cohorts = summary.consistent_genes, len(summary.cohorts)
    searched = "strongest of all genes" if passed < 2 else "strongest" if passed > rdfs.most_candidates else None
    count = min(summary.candidates, rdfs.most_candidates, passed if passed >= 2 else FALLBACK_CANDIDATES)
    return [
        _filter_sentences(summary.outcome, cohorts),
        f"That gave {counted(passed, 'gene')}, against {summary.expected_by_chance:,.1f} expected by chance, and "
        f"{f'the {count:,} {searched}' if searched else 'all'} were candidates for a random depth-first search (RDFS).",
        *[_evidence_sentence(f"Of up to {max(SHORTLIST, count):,} genes of largest |z|")] * (not rdfs.paper),
        *_descent_sentences(rdfs, summary),
    ]


def _evidence_sentence(among: str) -> str:
    return (
        f"{among}, the strongest were those of best rank by the correlation of their values and ranks with the outcome "
        "within cohorts, plus a term for their co-expression with other strong genes."
    )


def _filter_sentences(outcome: Outcome, cohorts: int) -> str:
    if outcome.has_controls:
        return consistency_sentences(cohorts, "pooled-variance")
    test = f"each gene's log2 values were tested by their {_WORDS[type(outcome)].statistic}."
    if cohorts == 1:
        return f"To find candidates, {test} Genes with p < {ALPHA} passed."
    return (
        f"Within each cohort, {test} A gene passed if it had p < {ALPHA} with one sign "
        f"{agreement_words(cohorts, 'with the other sign')}, and those were ranked by Stouffer's z, with each cohort "
        "weighted by the square root of its size."
    )


def _descent_sentences(rdfs: Rdfs, summary: RdfsSummary) -> list[str]:
    return [
        "A descent tried the remaining genes in random order, and removed the first whose removal raised the first "
        f"principal component's {_WORDS[type(summary.outcome)].statistic}, until no removal did.",
        f"The search made {counted(rdfs.runs, 'run')}, each on a stratified 90% of the patients, and kept the best "
        f"of {counted(summary.branches, 'descent')} in each.",
    ]


def _joined_sentences(rdfs: Rdfs, summaries: dict[str, RdfsSummary]) -> list[str]:
    counts = ", ".join(f"{own.candidates:,} for {label}" for label, own in summaries.items())
    return [
        "Each class was compared with the rest, in the cohorts that had it, by a random depth-first search (RDFS) of "
        "its own, and the classes' genes were joined.",
        f"The candidates ({counts}) were the strongest of the genes whose pooled-variance t-tests, combined by "
        f"Stouffer's z, agreed between cohorts at p < {ALPHA}; or of all genes, where fewer than two did.",
        *[_evidence_sentence(f"Of up to {max(SHORTLIST, rdfs.most_candidates):,} such genes")] * (not rdfs.paper),
        *_descent_sentences(rdfs, next(iter(summaries.values()))),
    ]


def model_sentences(strategy: Strategy, study: Study) -> list[str]:
    """How the genes become a score, for a methods paragraph."""
    if type(strategy).model_sentences is not Strategy.model_sentences:
        return strategy.model_sentences()
    outcome, words = study.outcome, _WORDS[type(study.outcome)]
    match strategy:
        case Rdfs() | Sift() if outcome.score_shape:
            return [_CENTROIDS]
        case Sift():
            return [
                "The score was the mean of the genes' scaled values, weighted by their correlations with the outcome."
            ]
        case Rdfs():
            return [
                f"The score was the first principal component of the signature's genes, pointing toward {words.higher}."
            ]
        case Probit():
            return [
                "A Bayesian probit regression with independent N(0, 5²) priors was fitted on an intercept and the "
                "first two principal components of the signature's genes, each scaled to unit standard deviation, and "
                "was sampled by Markov chain Monte Carlo.",
                "The score was the posterior mean probability of being a case, with a 95% credible interval.",
                "Leave-one-out scores of the training samples served to set the threshold, and to calibrate the "
                "reported probability by Platt's method, with its slope shrunk where the evidence was weak.",
            ]
        case Forest(trees=trees, engine=engine, paper=paper):
            bags = "" if paper else f" of {BAG_FACTOR}√n of the n samples"
            grown = "" if engine == OWN else f", grown by {engine}"
            return [
                f"The score was the share of votes for a case in a random forest of {counted(trees, 'tree')}{grown} "
                f"(bootstrap samples{bags}, ⌊√p⌋ of the p genes tried at each split, Gini impurity, grown to purity).",
                "Out-of-fold votes of the training samples served to set the threshold.",
            ]
        case Lasso() | Stable():
            ridge = ridge_strength(response_of(study, study.design.target))
            return [
                f"The score was {words.score} of a ridge {words.regression} on the signature's genes, which minimised "
                f"the {words.loss} plus {ridge / 2:.3g} times the sum of the squared coefficients."
            ]
        case Ranking() if type(strategy).fit is Ranking.fit:
            signed = (
                "The score was the mean of the genes' scaled values, with a negative sign for those that "
                f"{words.lower}."
            )
            return [_CENTROIDS if outcome.score_shape else signed]
        case Tsp():
            return ["The score was the fraction of the pairs whose order was that of the cases."]
        case FixedPanel():
            if not (published := strategy.published(outcome)):
                return model_sentences(strategy.fitter, study)
            if not published.signs_only:
                return ["The score was the sum of the genes' log2 values, each times its given weight."]
            return [
                "The score was the mean log2 value of the panel's up-regulated genes minus that of its "
                "down-regulated genes, as given."
            ]
    return strategy.model_sentences()


def search_account(findings: Findings) -> list[str]:
    """The report's paragraphs on the search, which are also ``account`` in summary.json."""
    tables, own = findings.tables, []
    match summary := findings.summary:
        case JoinedSummary():
            own = _by_class(summary, search_account)
        case RdfsSummary():
            sizes = tables["runs.csv"]["genes"]
            inside, outside = (
                "none" if np.isnan(x) else f"{x:.2f}" for x in (summary.search_metric_90, summary.search_metric_10)
            )
            own = [
                f"{counted(summary.consistent_genes, 'gene')} {_differ(summary, past=True)} "
                f"({summary.expected_by_chance:,.1f} expected by chance), and {summary.candidates:,} were searched in "
                f"{counted(len(sizes), 'run')} of {counted(summary.branches, 'descent')}. A run kept {sizes.min()} to "
                f"{sizes.max()} genes.",
                "The number of genes kept by all runs so far, after each run: "
                f"{', '.join(map(str, summary.persistent_by_runs[:30]))}.",
                f"Mean {summary.outcome.metric_name} of a run's genes: {inside} on the 90% of samples that it "
                f"searched, {outside} on the other 10%. Candidate genes were filtered on all samples, so both values "
                "are optimistic.",
            ]
        case ProbitSummary(capped_at=cap):
            aucs = tables["sizes.csv"]["search_auc"]
            capped = f" Sizes stop at the {counted(cap, 'usable gene')}." if cap else ""
            own = [
                f"Each patient was left out in turn at {counted(len(aucs), 'size')}, with the genes chosen anew."
                f"{capped} At {counted(summary.size, 'gene')}, the AUC was {summary.search_auc:.2f} and the sum of "
                f"|score − label| {summary.deviance:.1f}. The lowest AUC of any size was {aucs.min():.2f}."
            ]
        case ForestSummary(repeated=means):
            own = [
                *stage_account(summary.filters),
                f"Stepwise selection scored {counted(summary.sets_scored, 'set')} of "
                f"{counted(summary.searched, 'candidate')} by five-fold {summary.criterion}, and took "
                f"{counted(len(tables['steps.csv']), 'step')}. The chosen genes scored {summary.search_score:.3f}.",
                f"Over {counted(len(tables['repeats.csv']), 'repeat')} on new folds, they had accuracy "
                f"{means['accuracy']:.3f}, sensitivity {means['sensitivity']:.3f}, specificity "
                f"{means['specificity']:.3f}, MCC {means['mcc']:.3f} and AUC {means['auc']:.3f}. The genes were "
                "selected on the same samples, so these metrics are optimistic.",
            ]
        case StableSummary():
            own = stable_account(summary)
        case RankingSummary():
            own = [f"Of {counted(summary.usable_genes, 'usable gene')}, {summary.strategy} chose {summary.size:,}."]
        case TspSummary():
            own = [f"Of {counted(summary.candidates, 'candidate')}, tsp kept {counted(summary.pairs, 'pair')}."]
        case PanelSummary():
            own = [f"Nothing was searched. The data has {counted(summary.listed_genes, 'gene')} of the panel."]
    return [*own, *findings.account]


def _by_class(summary: JoinedSummary, words: Callable[[Findings], list[str]]) -> list[str]:
    said = {label: " ".join(words(own)) for label, own in summary.searches.items()}
    return [f"{label} against the rest: {text}" for label, text in said.items() if text]


def _differ(summary: RdfsSummary, *, past: bool = False) -> str:
    cohorts, verbs = len(summary.cohorts), ("differ", "differed")
    verbs = (
        verbs
        if summary.outcome.has_controls
        else ("are associated with the outcome", "were associated with the outcome")
    )
    rule = (
        "at p < 0.05" if cohorts == 1 else f"in the same direction in at least {agreement_rule(cohorts).needed} cohorts"
    )
    return f"{verbs[past]} {rule}"


def search_cautions(findings: Findings) -> list[str]:
    own = []
    match summary := findings.summary:
        case JoinedSummary():
            own = _by_class(summary, search_cautions)
        case RdfsSummary(consistent_genes=0 | 1, candidates=count):
            own = [f"Fewer than two genes {_differ(summary)}, so the search used the {count} strongest."]
        case RdfsSummary(consistent_genes=passed, expected_by_chance=chance) if passed < 2 * chance:
            own = [f"{passed:,} genes {_differ(summary)}, and {chance:,.0f} are expected by chance."]
        case ForestSummary():
            own = [*stage_cautions(summary.filters)]
        case PanelSummary() if summary.unusable:
            own = [f"Left out {counted(summary.unusable, 'gene')} of the panel for being constant or often missing."]
    return [*own, *findings.cautions]
