"""A signature's report for several classes: the AUC of each pair, the calls, and each class's probability."""

import pandas as pd

from genesift.engine.data.classes import Classes
from genesift.engine.data.study import SAMPLE, Study
from genesift.engine.data.thresholds import ThresholdRule
from genesift.engine.model.signature import Signature
from genesift.engine.names import counted, listing
from genesift.engine.plots.plot import Plot
from genesift.engine.plots.style import PALE, Mark, group_mark
from genesift.engine.reporting.outcomes import class_plots
from genesift.engine.reporting.outcomes.base import (
    Columns,
    OutcomeReport,
    averaging,
    call_cells,
    call_tally,
    column_table,
    held_out,
    label_columns,
    reason,
)
from genesift.engine.reporting.page import Block, Paragraph
from genesift.engine.reporting.performance import Group, Scored, contingency
from genesift.engine.reporting.sections import interval, some_names
from genesift.engine.reporting.subgroups import metric_forest
from genesift.engine.reporting.wording import MOST_NAMED, in_words, number, share, with_span
from genesift.engine.stats.class_metrics import ClassesValidation
from genesift.engine.stats.probabilities import MIN_JUDGED

MOST_IN_TITLE = 5
"""More classes than this are counted in a title, and not counted in the table of cohorts."""
_TRAINING_SHARES = "the training class frequencies"


class ClassesReport(OutcomeReport[Classes, ClassesValidation]):
    last_step = "the probabilities"
    centre = "at an even mix of the classes within each training cohort"
    regressions = "multinomial regressions"
    baseline = "a nearest-centroid classifier on as many genes of largest F statistic"
    baseline_test = " (an F-test of each gene)"
    contrast = "two classes"
    inversion = (
        "samples score lower for their own class than for others, so do not use these calls. Likely causes are "
        "swapped labels",
        "another meaning of the classes than in training",
    )
    written = "call and probabilities"

    @property
    def subject(self) -> str:
        labels = self.outcome.labels
        return in_words(labels) if len(labels) <= MOST_IN_TITLE else f"{len(labels)} classes"

    @property
    def groups(self) -> dict[str, Group]:
        classes = {label: Group(label, group_mark(k)) for k, label in enumerate(self.outcome.labels)}
        return classes | {"": Group("No class", Mark(PALE, "s"))}

    def group_of(self, predictions: pd.DataFrame) -> list[str]:
        return self.outcome.decode(predictions["y"].to_numpy())

    def score_plots(self, scored: Scored, which: str, remark: str) -> list[Block]:
        lead = remark if which == "Training" else f"They assume {_TRAINING_SHARES}."
        return [*class_plots.probabilities(scored, self.outcome, f"{which} probabilities".strip(), lead)]

    def answer(self, predictions: pd.DataFrame) -> tuple[str, str]:
        first = predictions.iloc[0]
        if len(predictions) > 1:
            answer = call_tally(predictions)
        elif first["call"]:
            answer = f"{first['sample']} is called {first['call']}, with a probability of {share(first['score'])}."
        else:
            answer = f"{first['sample']} has no call{reason(first)}."
        return answer, f"The call is the most probable class. The probabilities assume {_TRAINING_SHARES}."

    def sample_columns(self, predictions: pd.DataFrame) -> Columns:
        each = {f"P({label})": list(map(share, predictions[f"probability_{label}"])) for label in self.outcome.labels}
        return {"Call": call_cells(predictions), **label_columns(predictions), **each}

    @property
    def _changes(self) -> dict[str, str]:
        """Each class's column of genes.csv."""
        return {label: f"log2_fold_change_{label}" for label in self.outcome.labels}

    def effect_columns(self, signature: Signature, scored: Scored) -> pd.DataFrame:
        changes = dict(zip(self._changes.values(), signature.fold_changes, strict=True))
        return pd.DataFrame({"direction": signature.directions, **changes})

    def effect_sizes(self, genes: pd.DataFrame) -> pd.Series:
        return genes[list(self._changes.values())].abs().max(axis=1)

    @property
    def directions(self) -> dict[str, str]:
        return {label: f"Highest in {label}" for label in self.outcome.labels}

    def effect_cells(self, genes: pd.DataFrame) -> Columns:
        changes = {f"{label} vs rest": [f"{x:+z.2f}" for x in genes[name]] for label, name in self._changes.items()}
        return {"Highest in": genes["direction"].tolist(), **changes}

    def effect_remarks(self) -> list[str]:
        return [
            "Each class's column is its log2 fold change against all other samples, within cohorts. The genes were "
            "selected on these samples, so the fold changes are overestimated."
        ]

    def effect_plots(self, scored: Scored, cohorts: int, remark: str = "") -> list[Plot]:
        return [class_plots.class_effects(scored, self.outcome, remark)]

    def has_metrics(self, validation: ClassesValidation) -> bool:
        return validation.metric.defined or validation.called > 1

    def headline(self, validation: ClassesValidation) -> list[Block]:
        pairs, sentences = [pair for pair in validation.pairwise if pair.auc.defined], []
        if len(pairs) > 1:
            worst, best = (
                f"{share(pair.auc.value)} ({pair.first} against {pair.second})"
                for pair in (pick(pairs, key=lambda pair: pair.auc.value) for pick in (min, max))
            )
            sentences.append(f"The AUC is the mean of the pairwise AUCs, which range from {worst} to {best}.")
        if validation.called:
            sentences.append(
                f"{held_out(validation, 'calls')}: accuracy {with_span(*validation.accuracy)}, against a "
                f"majority-class baseline of {share(validation.majority_accuracy)}; balanced accuracy "
                f"{with_span(*validation.balanced_accuracy)}."
            )
        return [Paragraph(" ".join(sentences))] if sentences else []

    def details(self, validation: ClassesValidation, scored: Scored, scores: list[Block]) -> list[Block]:
        blocks = [*self.cohort_table(validation), *metric_forest(validation, self.outcome, {})]
        if validation.metric.defined:
            blocks += [*_pair_table(validation), class_plots.pairwise_roc(scored, self.outcome)]
        if validation.called:
            blocks += [*_class_table(validation), contingency(validation.confusion_matrix, scored)]
        blocks += scores
        if validation.called >= MIN_JUDGED and validation.null_brier_score > 0:
            brier = (
                f"The multiclass Brier score is {validation.brier_score:.3f}; predicting the class frequencies for "
                f"every sample would score {validation.null_brier_score:.3f}, and lower is better."
            )
            blocks += [Paragraph(brier), class_plots.calibration(scored, self.outcome)]
        return blocks

    def cohort_columns(self, validation: ClassesValidation) -> Columns:
        cohorts, labels = validation.cohorts, self.outcome.labels
        counts = {
            " / ".join(labels): [" / ".join(f"{count:,}" for count in one.class_samples.values()) for one in cohorts]
        }
        accuracy = {"Accuracy": [share(one.accuracy) for one in cohorts]}
        return counts | accuracy if len(labels) <= MOST_IN_TITLE else accuracy

    def cautions(self, validation: ClassesValidation, rule: ThresholdRule) -> list[str]:
        if validation.metric.low <= self.outcome.chance:
            return []
        unclear = [f"{pair.first} against {pair.second}" for pair in validation.pairwise if pair.auc.low <= 0.5]
        missed = [one.label for one in validation.classes if one.sensitivity.value == 0]
        return [
            *[f"The held-out AUC is not clearly above 0.5 for {some_names(unclear, MOST_IN_TITLE)}."] * bool(unclear),
            *[f"No held-out sample of {listing(missed)} was called as its own class."] * bool(missed),
        ]

    def _counts(self, study: Study) -> str:
        counts = self.outcome.target(study.y).sum(axis=0)
        classes = [f"{label} ({count:,})" for label, count in zip(self.outcome.labels, counts, strict=True)]
        return in_words(classes) if len(classes) <= MOST_NAMED else some_names(classes, MOST_NAMED)

    def study_sentences(self, study: Study) -> list[str]:
        return [f"The classes were {self._counts(study)}."]

    def decision_sentence(self, rule: ThresholdRule, scaling: str, *, held_out: bool) -> str:
        shifts = " and the shifts between cohorts added as noise" * (scaling == SAMPLE)
        return (
            f"The scores were converted to probabilities by linear discriminant analysis at {_TRAINING_SHARES}, with "
            f"the genes' class differences shrunk by empirical Bayes{shifts}, and the most probable class was called."
        )

    def locked_sentences(self, signature: Signature, study: Study) -> list[str]:
        labels = f"The labels were {self._counts(study)}, and were not used in scoring."
        return [
            f"Each sample was called as its most probable class, at {_TRAINING_SHARES}.",
            *[labels] * bool(self.outcome.known(study.y).any()),
        ]

    def metric_sentences(self, validation: ClassesValidation) -> list[str]:
        auc = (
            "The AUC of a pair of classes was that of their log-odds among the samples of the two, and the mean over "
            f"the pairs was computed {averaging(validation)}."
        )
        pooled = "The confusion matrix, the accuracy and the multiclass Brier score were pooled over all samples."
        tempered = ["Probabilities were calibrated on held-out scores by temperature scaling."] * bool(
            validation.scheme
        )
        return [*[auc] * validation.metric.defined, *[pooled] * bool(validation.called), *tempered]


def _pair_table(validation: ClassesValidation) -> list[Block]:
    pairs = validation.pairwise
    columns = {
        "Pair of classes": [f"{pair.first} against {pair.second}" for pair in pairs],
        "AUC": [share(pair.auc.value) for pair in pairs],
        "95% interval": [interval(pair.auc) for pair in pairs],
    }
    if len(validation.cohorts) > 1:
        columns["Cohorts"] = [number(pair.cohorts, ",") for pair in pairs]
    return column_table(columns, "summary.json")


def _class_table(validation: ClassesValidation) -> list[Block]:
    classes = validation.classes
    columns = {
        f"Calls on {counted(validation.called, 'sample')}": [one.label for one in classes],
        "Samples": [f"{one.samples:,}" for one in classes],
        "Sensitivity (95%)": [with_span(*one.sensitivity) for one in classes],
        "PPV (95%)": [with_span(*one.ppv) for one in classes],
    }
    return column_table(columns, "summary.json")
