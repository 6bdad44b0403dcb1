"""What a plate or a sex that goes with the label does to a signature, with and without the default adjustment."""

import numpy as np

import genesift
from bench.measure import Figure
from tests.datasets import PLANTED, PLATE_GENES, SEX_GENES, confounded_cohort, data_folder, labelled_by_sex

STUDIES, RELABELLINGS = 40, 10


def _found(data, adjust, **options):
    return genesift.find(data, case="d", adjust=adjust, panels=0, progress=False, **options)


def _simulated(seed, effect, adjust):
    found = _found(confounded_cohort(seed, 100, 1000, effect=effect), adjust, strategy="ttest", size=5)
    values, sheet = confounded_cohort(seed + STUDIES, 200, 1000, effect=effect, overlap=0.5)
    new = genesift.predict(found.signature, (values, sheet[["label"]]), progress=False).details.validation
    genes, (_, low, high) = set(found.genes), found.details.validation.metric
    return found.auc, low <= 0.5 <= high, len(genes & PLATE_GENES), len(genes & PLANTED), new.metric.value


def confounding(setting):
    for adjust, name in ((None, "default"), ("none", "none")):
        seeds, target = range(setting.seed, setting.seed + STUDIES), adjust is None or None
        noise, signal = (np.mean([_simulated(seed, effect, adjust) for seed in seeds], axis=0) for effect in (0, 1.2))
        yield Figure(f"{name}, noise: held-out AUC", noise[0], "", at_most=target and 0.55)
        yield Figure(f"{name}, noise: intervals that hold 0.5", noise[1], "")
        yield Figure(f"{name}, noise: plate genes among 5", noise[2], "", at_most=target and 0.1)
        yield Figure(f"{name}, signal: planted genes among 5", signal[3], "", at_least=target and 4)
        yield Figure(f"{name}, signal: held-out AUC", signal[0], "")
        yield Figure(f"{name}, signal: AUC in new samples without confounding", signal[4], "")
        if folder := data_folder():
            yield from _by_sex(folder / "tb" / "GSE19439_london", adjust, seeds[:RELABELLINGS], name)


def _by_sex(cohort, adjust, seeds, name):
    found = [_found(labelled_by_sex(cohort, seed), adjust, strategy="ttest", size=10) for seed in seeds]
    count = np.mean([len(SEX_GENES.intersection(one.genes)) for one in found])
    yield Figure(f"{name}, labels by sex: sex genes among 10", count, "", at_most=None if adjust else 0.5)
    yield Figure(f"{name}, labels by sex: held-out AUC", np.mean([one.auc for one in found]), "")
