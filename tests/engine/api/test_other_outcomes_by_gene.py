"""``de``, ``associate``, ``explore``, ``inspect`` and ``network`` with survival, a trait or several classes."""

import json
import shlex
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import genesift
from genesift.engine.data.censoring import event_column, looks_censored
from genesift.engine.data.classes import Classes
from genesift.engine.reporting.page import Paragraph
from tests.engine import pages, studies
from tests.reference import limma, survival

COX, LIMMA = (json.loads(module.STORED.read_text()) for module in (survival, limma))
SURVIVAL = {"time": "time", "event": "event"}
CLASSES = {"classes": "a,b,c"}


def followed(design="tied"):
    """Cohort c lacks G4."""
    return {
        name: (own[survival.GENES].dropna(axis=1, how="all"), own[["time", "event", "age", "sex"]])
        for name, own in survival.followed(design).groupby("cohort")
    }


def twice(expression, sheet):
    """Each patient has two samples, whose mean is the original."""
    noise = np.random.default_rng(0).normal(0, 0.5, expression.shape)
    ids = [f"{sample}_{k}" for k in (1, 2) for sample in sheet.index]
    sheet = sheet.assign(patient=sheet.index)
    return pd.concat([expression + noise, expression - noise]).set_axis(ids), pd.concat([sheet, sheet]).set_axis(ids)


def noise(seed, patients=40, visits=1, genes=3000):
    """Skewed genes, some of which differ much between patients, and outcomes that have nothing to do with them."""
    random, owners = np.random.default_rng(seed), np.repeat(np.arange(patients), visits)
    values = random.gamma(2, 1, (patients, genes))[owners] * (np.arange(genes) % 2) + random.gamma(
        2, 0.5, (len(owners), genes)
    )
    ids = [f"s{seed}_{k}" for k in range(len(owners))]
    sheet = {
        "patient": [f"p{seed}_{k}" for k in owners],
        "time": random.exponential(10 + 10 * seed, patients).round()[owners],
        "event": (random.random(patients) < 0.6).astype(int)[owners],
        "dose": random.normal(size=patients)[owners] + random.normal(size=len(owners)),
        "label": random.choice(list("abc"), len(owners)),
    }
    return pd.DataFrame(values + seed, ids, [f"G{k:04}" for k in range(genes)]), pd.DataFrame(sheet, ids)


def assert_cox(table, expected, coefficient):
    table = table.sort_values("gene")
    assert_allclose(table[coefficient], expected["coefficient"], atol=1e-7)
    assert_allclose(table[["se", "wald_p"]].T, [expected["se"], expected["wald_p"]], 2e-3)
    assert_allclose(table["likelihood_ratio_p"], expected["p"], 1e-4)
    assert_allclose(table["p"], np.maximum(table["wald_p"], table["likelihood_ratio_p"]))
    assert_allclose(table["q"], stats.false_discovery_control(table["p"]))


@pytest.mark.parametrize("design", survival.DESIGNS)
def test_cox_models_are_rs(design):
    found = genesift.de(followed(design), **SURVIVAL, adjust="none")
    assert_cox(found.consensus, COX[design]["genes"], "log_hazard_ratio")
    assert_allclose(found.tests.query("gene == 'G0'")["effect_size"], np.array(COX[design]["cohorts"])[:, 0], 1e-6)
    adjusted = genesift.associate(followed(design), **SURVIVAL, covariates="age,sex")
    assert_cox(adjusted.associations, COX[design]["adjusted_genes"], "coefficient")
    assert adjusted.associations["gene"][0] == found.consensus["gene"][0] == "G0"
    assert adjusted.summary["survival"]["events"] == survival.followed(design)["event"].sum()


def test_de_adjusts_each_cohorts_cox_model_for_its_own_columns():
    cohorts = followed()
    cohorts["b"] = cohorts["b"][0], cohorts["b"][1].drop(columns="age")
    table, found = survival.followed("tied"), genesift.de(cohorts, **SURVIVAL, adjust="age")
    ages = table[["age"]].to_numpy() * (table[["cohort"]].to_numpy() == ["a", "c"])
    arrays = (table[names].to_numpy() for names in (["G0", "G1"], "time", "event", "cohort"))
    genes = found.consensus.set_index("gene").loc[["G0", "G1"]]
    assert_allclose(genes[["log_hazard_ratio", "se"]], survival.looped_cox(*arrays, ages), 1e-4)
    assert "stratified by cohort, and adjusted within each for age" in found.methods()


def test_a_patient_with_two_samples_counts_once():
    doubled = {name: twice(*frames) for name, frames in followed().items()}
    found, adjusted = genesift.de(doubled, **SURVIVAL), genesift.associate(doubled, **SURVIVAL, covariates="age,sex")
    assert_cox(found.consensus, COX["tied"]["genes"], "log_hazard_ratio")
    assert_cox(adjusted.associations, COX["tied"]["adjusted_genes"], "coefficient")
    assert all("A patient counted once" in result.methods() for result in (found, adjusted))


@pytest.mark.parametrize("outcome", [SURVIVAL, {"trait": "dose"}, CLASSES])
@pytest.mark.parametrize("visits", [1, 3])
def test_noise_gives_no_discoveries(outcome, visits):
    found = genesift.de(
        {f"c{seed}": noise(seed, visits=visits, genes=1500) for seed in range(2)}, **outcome, scale="log"
    )
    assert 0.03 < (found.tests["p"] < 0.05).mean() < 0.065
    assert (found.consensus["p"] < 0.05).mean() < 0.065
    # One study of noise in twenty may have a gene at q < 0.05, and there are six here.
    assert found.consensus["q"].min() > 0.05 / 6


def test_a_trait_gets_limmas_slopes_and_metafors_pooled_correlations():
    tests = genesift.de(limma.three_classes(), trait="dose", adjust="age").tests
    assert_allclose(tests[["slope", "t", "p"]].T, list(LIMMA["trait"].values()), 1e-6)
    genes = genesift.de({f"c{k}": limma.three_classes(k) for k in range(3)}, trait="dose").consensus
    assert_allclose(genes.sort_values("gene")[list(LIMMA["trait_meta"])].T, list(LIMMA["trait_meta"].values()), 1e-6)


@pytest.mark.parametrize(("name", "patients", "adjust"), [("classes", 15, "age"), ("classes_in_blocks", 5, None)])
def test_several_classes_get_limmas_f(name, patients, adjust):
    found = genesift.de(limma.three_classes(patients=patients), classes="c,b,a", adjust=adjust)
    assert_allclose(found.tests[["f", "p"]].T, [LIMMA[name]["f"], LIMMA[name]["p"]], 1e-6)
    assert_allclose(found.consensus["p"], np.sort(LIMMA[name]["p"]), 1e-6)
    pairs = found.tables["de_pairs.csv"].groupby(["label", "against"])
    assert_allclose(pairs.get_group(("c", "b"))["log2_fold_change"], LIMMA[name]["c_against_b"], 1e-6)
    if adjust:
        assert_allclose(pairs.get_group(("b", "a"))["t"], LIMMA["b_against_a"]["t"], 1e-6)


def test_a_pair_is_compared_in_the_cohorts_that_have_it():
    cohorts = {f"c{k}": limma.three_classes(k) for k in range(2)}
    cohorts["c1"][1]["label"] = cohorts["c1"][1]["label"].replace("c", "other")
    found = genesift.de(cohorts, **CLASSES)
    assert [contrast["cohorts"] for contrast in found.summary["contrasts"]] == [2, 1, 1]
    assert [cohort["classes"] for cohort in found.summary["tests"]] == [3, 2]
    assert "AUC" not in " ".join(found.summary["notes"])
    assert len({f"G{k:04}" for k in range(20, 40)} & set(found.consensus["gene"][:5])) >= 4


@pytest.mark.figures
@pytest.mark.parametrize(
    ("command", "cohorts", "options"),
    [
        ("de", followed(), SURVIVAL),
        ("de", {"a": limma.three_classes()}, {"trait": "dose"}),
        ("de", {f"c{k}": limma.three_classes(k) for k in range(2)}, CLASSES),
        ("associate", followed(), SURVIVAL | {"covariates": "age"}),
    ],
)
def test_reports_are_whole_and_name_their_options(command, cohorts, options, tmp_path):
    result = getattr(genesift, command)(studies.write(tmp_path, cohorts), **options, out=tmp_path / "out")
    pages.assert_whole(tmp_path / "out", result.plots)
    assert "cases" not in pages.words(tmp_path / "out").replace("complete cases", "")
    assert {f"--{name}" for name in options} <= set(shlex.split(pages.command(tmp_path / "out")))


def test_genes_and_covariates_without_an_estimate_are_named():
    expression, sheet = followed()["a"]
    expression = expression.assign(FLAT=1.0, PERFECT=1.0 - sheet["event"])
    found = genesift.associate(
        (expression, sheet.assign(months=12 * sheet["age"])), **SURVIVAL, covariates="age,months"
    )
    assert found.summary["survival"]["untested"] == {"constant values": 1, "no finite estimate": 1}
    assert "collinear with other terms" in " ".join(found.summary["notes"])
    few = genesift.de((expression[:6], sheet[:6].assign(event=[1, 1, 1, 0, 0, 0])), **SURVIVAL)
    assert "fewer than 5 events per term" in " ".join(few.summary["cautions"])
    assert few.report()


@pytest.mark.parametrize(
    ("options", "sheet", "message"),
    [
        ({}, {"event": 0}, "no cohort has a comparable pair"),
        ({"covariates": "age"}, {"event": [1, 0] * 20, "age": np.where(np.arange(40) % 2, range(40), np.nan)}, "fewer"),
        ({"trait": "age"}, {}, "a run has one kind"),
        ({"separate": True}, {}, "needs --trait"),
        ({"covariates": "age,sex"}, {"event": [1, 1] + [0] * 38}, "3 terms.* 2 events"),
    ],
)
def test_associate_says_why_it_cannot_fit_cox_models(options, sheet, message):
    expression, own = followed()["a"]
    with pytest.raises(genesift.InputError, match=message):
        genesift.associate((expression, own.assign(**sheet)), **SURVIVAL, **options)


@pytest.mark.parametrize("command", ["associate", "de", "find"])
def test_a_censored_time_is_no_trait(command):
    expression, sheet = followed()["a"]
    data = expression, sheet.rename(columns={"time": "os_months", "event": "os_event"})
    with pytest.raises(genesift.InputError, match=r"censored.* --time os_months --event os_event .*--uncensored"):
        getattr(genesift, command)(data, trait="os_months")
    if command != "find":
        assert getattr(genesift, command)(data, trait="os_months", uncensored=True).summary["settings"]["uncensored"]


@pytest.mark.parametrize(
    ("name", "other", "values", "event"),
    [
        ("OS_MONTHS", "OS_STATUS", ["1:DECEASED", "0:LIVING"], True),
        ("OS.time", "OS", [1, 0], True),
        ("days_to_death", "vital_status", ["dead", "alive"], True),
        ("t.dmfs", "e.dmfs", [1, 0], True),
        ("time", "status", [2, 1], True),
        ("futime", "fustat", [1, 0], True),
        ("relapse_days", "relapse", ["yes", "no"], True),
        ("overall survival (years)", "censored", [1, 0], True),
        ("pfs_months", "os_event", [1, 0], False),
        ("followUpDays", "sex", [1, 0], False),
        ("time", "status", ["case", "control"], None),
        ("age_years", "event", [1, 0], None),
        ("pack_years", "event", [1, 0], None),
        ("disease_duration", "vital_status", ["dead", "alive"], None),
        ("survival_score", "event", [1, 0], None),
        ("age", "os_event", [1, 0], None),
    ],
)
def test_which_columns_look_like_censored_times(name, other, values, event):
    """``event`` is None for a trait, and else says whether the other column holds its events."""
    sheet = pd.DataFrame({name: np.arange(10.0), other: values * 5})
    assert looks_censored(name, sheet[name], sheet) == (event is not None)
    assert event is None or event_column(name, sheet) == (other if event else None)


def test_a_two_class_signatures_score_gets_a_hazard_ratio():
    expression, sheet = followed("plain")["a"]
    training = expression.fillna(8), sheet.assign(label=np.where(expression["G0"] > 8, "high", "low"))
    signature = genesift.find(training, case="high", strategy="ttest", size=1, validate="none", panels=0).signature
    found = genesift.associate({"b": followed()["b"]}, **SURVIVAL, signature=signature, scaling="cohort")
    assert_allclose(found.score_associations["coefficient"], COX["tied"]["cohorts"][1][0], 1e-6)
    assert "per standard deviation" in found.report()[1].text


def test_a_signature_of_another_outcome_has_a_score_but_no_classes():
    cohorts, quick = followed(), {"strategy": "ttest", "size": 2, "validate": "none", "panels": 0}
    for outcome in (SURVIVAL, {"trait": "age"}):
        signature = genesift.find({"a": cohorts["a"]}, **outcome, **quick).signature
        found = genesift.associate({"b": cohorts["b"]}, **outcome, signature=signature, scaling="cohort")
        assert len(found.score_associations) == 1
        assert found.directions.empty
        assert "locked signature" in found.methods()
    with pytest.raises(genesift.InputError, match="no single score"):
        genesift.associate(cohorts["b"], signature=replace(signature, outcome=Classes(labels=("a", "b", "c"))))


@pytest.mark.parametrize(
    ("options", "strata"), [(SURVIVAL, ["time_event", "time"]), ({"trait": "dose"}, ["dose"]), (CLASSES, [])]
)
def test_explores_split_keeps_the_outcome(options, strata, tmp_path):
    expression, sheet = noise(0, genes=40)
    data = expression, sheet.assign(event=sheet["event"].map({1: "dead", 0: "alive"}))
    result = genesift.explore(data, **options, scale="log", out=tmp_path)
    assert result.summary["settings"]["strata"] == strata
    command = next(
        block.text for block in result.report() if isinstance(block, Paragraph) and "find" in block.text[:13]
    )
    given = [word[2:].split("=") for word in shlex.split(command) if "=" in word]
    read = dict(given) if strata else {"classes": [value for _, value in given]}
    parts = [genesift.read_study(tmp_path / name, **read).samples for name in ("training", "validation")]
    expected = genesift.make_study({"data": data}, **options, scale="log").samples
    assert_allclose(pd.concat(parts).sort_values("sample")["y"], expected["y"])


def test_inspect_suggests_survival_and_network_says_that_it_cannot(tmp_path):
    expression, sheet = followed()["a"]
    (folder,) = studies.write(tmp_path, {"a": (expression, sheet.drop(columns="sex"))})
    assert genesift.inspect(folder).command.endswith("--time time --event event")
    with pytest.raises(genesift.InputError, match="needs cases and controls, and the outcome here is survival"):
        genesift.network(folder, **SURVIVAL)
