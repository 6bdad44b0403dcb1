import json
import shlex

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from typer.testing import CliRunner

import genesift
from genesift.cli.app import app
from genesift.engine.io import training as data
from genesift.engine.reporting.page import Paragraph
from tests import clinics, datasets
from tests.engine import pages, studies
from tests.reference.clinical import looped_ols

ADJUSTED = {"trait": "fev1", "covariates": "age,sex,smoking"}


def remarks(result):
    return " ".join([*result.summary["notes"], *result.summary["cautions"]])


def headlines(result):
    return [block.text for block in result.report() if isinstance(block, Paragraph) and block.style == "headline"]


def assert_uniform(p):
    assert p.notna().all()
    assert stats.kstest(p, "uniform").pvalue > 0.001
    assert 0.035 < (p < 0.05).mean() < 0.065


@pytest.fixture(scope="module")
def signature():
    training = {"training": clinics.clinic(11, 120, 30, prefix="a")}
    return genesift.find(training, case="ill", strategy="ttest", size=3, validate="none", panels=0).signature


@pytest.mark.parametrize("trait", ["fev1", "stage", "label"])
def test_noise_gives_uniform_p_though_cohorts_and_age_go_with_both(trait):
    cohorts = {
        name: clinics.clinic(seed, 40, 3000, prefix=name, gaps=0.03, shift=shift, signal=0)
        for seed, (name, shift) in enumerate({"a": 0, "b": 30}.items())
    }
    result = genesift.associate(cohorts, trait=trait, covariates="age,sex")
    table = result.associations
    assert_uniform(table["p"])
    assert_uniform(table.drop_duplicates("gene")["trait_p"])
    assert ((table["low"] < 0) & (table["high"] > 0)).mean() == pytest.approx(0.95, abs=0.015)
    assert all(entry["modified"] < 0.06 * 3000 for entry in result.summary["traits"][0]["modifiers"])


@pytest.mark.parametrize("trait", ["fev1", "dose"])
def test_repeated_samples_do_not_inflate_the_evidence(trait):
    data = clinics.revisited(3, genes=3000, signal=0)
    assert_uniform(genesift.associate(data, trait=trait, covariates="age,sex").associations["p"])
    if trait == "fev1":
        assert (
            genesift.associate(data, trait=trait, covariates="age", patient="none").associations["p"] < 0.05
        ).mean() > 0.1


def test_the_label_as_a_trait_of_paired_samples_is_the_paired_t_test():
    values, sheet = clinics.clinic(1, 40)
    sheet = sheet.assign(label=["ill", "well"] * 20, patient=np.arange(40) // 2)
    result = genesift.associate((values, sheet), case="ill", trait="label")
    table = result.associations.sort_values("gene")
    assert set(table["term"]) == {"label=ill"}
    assert_allclose(table["t"], stats.ttest_rel(values[::2], values[1::2]).statistic)
    assert "Both classes hold samples of 20 patients" in remarks(result)


def test_the_order_of_rows_columns_and_cohorts_does_not_matter():
    cohorts = clinics.two_clinics()
    shuffled = {
        name: tuple(
            table.sample(frac=1, random_state=k).sample(frac=1, axis=1, random_state=k) for k, table in enumerate(pair)
        )
        for name, pair in reversed(cohorts.items())
    }
    options = {"case": "ill", "trait": "fev1,stage", "covariates": "age,sex,smoking"}
    first, second = (genesift.associate(data, **options) for data in (cohorts, shuffled))
    for name, table in first.tables.items():
        pd.testing.assert_frame_equal(table, second.tables[name])


def test_planted_genes_lead_and_the_report_opens_with_them():
    result = genesift.associate(clinics.clinic(2, 150, 200), **ADJUSTED)
    assert set(result.summary["genes"][:2]) == {"G000", "G001"}
    assert result.strata["gene"].iloc[0] == "G001"
    assert result.report()[1].text.startswith("fev1, adjusted for age, sex and smoking: ")
    assert f"The strongest is {result.summary['genes'][0]}, which rises with fev1" in result.report()[1].text


def test_adjusted_values_have_the_fitted_slope():
    result = genesift.associate(clinics.two_clinics(), **ADJUSTED)
    coefficients = result.associations.set_index("gene")["coefficient"]
    assert result.plots["genes_1"].table["gene"].nunique() == 4
    for gene, own in result.plots["genes_1"].table.groupby("gene"):
        line = np.polyfit(own["value"], own["adjusted"], 1)
        assert line[0] == pytest.approx(coefficients[gene])
        assert_allclose(np.polyval(line, own["value"]), own["fitted"])


def test_genes_that_cannot_be_tested_say_why_and_do_not_count_in_q():
    values, sheet = clinics.clinic(3)
    odd = {"flat": 7.1, "sparse": values["G0"].where(np.arange(60) < 3), "copy": sheet["fev1"] / 10}
    odd["one_level"] = values["G5"].where(sheet["stage"] == "I")
    result = genesift.associate((values.assign(**odd), sheet), trait="fev1,stage", covariates="age", separate=True)
    reasons = result.associations.set_index(["trait", "gene"])["untested"].groupby(level=[0, 1]).first()
    assert list(reasons["fev1"][["flat", "sparse", "copy"]]) == ["constant", "too few values", "fitted exactly"]
    assert reasons["stage", "one_level"] == "aliased"
    table = result.associations[result.associations["trait"] == "fev1"]
    assert table[["coefficient", "p", "q"]][-3:].isna().all(axis=None)
    assert_allclose(table["q"][:-3], stats.false_discovery_control(table["p"][:-3]))


def test_covariates_that_restate_each_other_do_no_harm():
    values, sheet = clinics.clinic(4)
    sheet = sheet.assign(months=12 * sheet["age"], gender=sheet["sex"].str[0])
    plain = genesift.associate((values, sheet), trait="fev1", covariates="age,sex")
    doubled = genesift.associate((values, sheet), trait="fev1", covariates="age,sex,months,gender")
    pd.testing.assert_frame_equal(plain.associations, doubled.associations)
    assert "collinear with other terms" in remarks(doubled)
    assert np.isinf(doubled.vif["vif"][1:]).all()


def test_traits_from_different_cohorts_get_their_own_models():
    cohorts = clinics.two_clinics()
    cohorts["north"][1].pop("bmi")
    cohorts["south"][1].pop("fev1")
    result = genesift.associate(cohorts, trait="fev1,bmi")
    assert [record["samples"] for record in result.summary["traits"]] == [70, 50]
    assert "too few samples have all of them" in remarks(result)
    assert "no sample of 'south' is left" in remarks(result)


def test_cohorts_on_unlike_scales_get_a_caution():
    cohorts = clinics.two_clinics()
    assert not genesift.associate(cohorts, **ADJUSTED).summary["cautions"]
    cohorts["south"] = cohorts["south"][0] / 5, cohorts["south"][1]
    assert "times as much in 'north'" in remarks(genesift.associate(cohorts, **ADJUSTED))


def test_labels_are_optional():
    values, sheet = clinics.clinic(5)
    result = genesift.associate((values, sheet.drop(columns="label")), **ADJUSTED)
    pd.testing.assert_frame_equal(result.associations, genesift.associate((values, sheet), **ADJUSTED).associations)
    assert set(result.cohort_table["group"]) == {"all"}
    assert result.cohort_table["p"].isna().all()
    assert "Nothing was compared" in headlines(genesift.associate((values, None)))[0]


def test_the_cohort_table_counts_patients_once_and_shows_gaps():
    values, sheet = clinics.revisited(6)
    sheet.loc[sheet["patient"] == "s000", ["age", "smoking"]] = None
    result = genesift.associate((values, sheet.assign(remark=sheet.index + "x")), case="ill")
    people = sheet.drop_duplicates("patient").set_index("label")
    table = result.cohort_table.set_index(["variable", "group"]).sort_index()
    for group, own in people.groupby("label"):
        age, smoking = table.loc[[("age", group)]].iloc[0], table.loc[[("smoking", group)]]
        assert_allclose(list(age[["mean", "sd"]]), [own["age"].mean(), own["age"].std()])
        assert (age["patients"], age["missing"]) == (len(own), own["age"].isna().sum())
        assert dict(zip(smoking["level"], smoking["count"], strict=True)) == own["smoking"].value_counts().to_dict()
    assert "Not in the cohort table: 'remark'" in remarks(result)
    assert "fev1" in headlines(result)[0]
    with pytest.raises(genesift.InputError, match="Give associate a trait"):
        _ = result.associations


def test_a_signature_is_scored_as_predict_does_and_regressed_as_a_gene(signature):
    values, sheet = clinics.clinic(12, 90, 30)
    result = genesift.associate((values, sheet), signature=signature, **ADJUSTED)
    scores = genesift.predict(signature, (values, sheet)).predictions["score"].to_numpy()
    assert sorted(result.associations["gene"]) == list(signature.genes)
    assert_allclose(result.tables["scores.csv"]["score"], scores)
    as_gene = genesift.associate((values.assign(S=scores), sheet), genes=["S"], scale="log", **ADJUSTED).associations
    assert_allclose(result.score_associations[["coefficient", "se", "p"]], as_gene[["coefficient", "se", "p"]])
    ill, test = (sheet["label"] == "ill").to_numpy(), result.score_tests.iloc[0]
    expected = stats.mannwhitneyu(scores[ill], scores[~ill], method="exact")
    assert test["test"] == "Mann-Whitney"
    assert_allclose([test["statistic"], test["p"]], [expected.statistic, expected.pvalue])
    assert headlines(result)[0].startswith("The score is higher in ill than in well")


def test_directions_are_held_against_training(signature):
    kept, turned, lacking = (clinics.clinic(seed, 80, 30, prefix=f"c{seed}") for seed in (13, 14, 15))
    cohorts = {"kept": kept, "lacking": (lacking[0].drop(columns="G03"), lacking[1])}
    cohorts["turned"] = turned[0].assign(G03=16 - turned[0]["G03"]), turned[1]
    result = genesift.associate(cohorts, signature=signature, scaling="cohort")
    own = result.directions[result.directions["gene"] == "G03"]
    assert list(own["agrees"]) == [True, pd.NA, False]
    means = kept[0]["G03"].groupby(kept[1]["label"]).mean()
    assert own["log2_fold_change"].iloc[0] == pytest.approx(means["ill"] - means["well"])
    assert len(result.score_tests) == 3


def test_a_signature_needs_no_labels_and_a_sample_without_its_genes_has_no_score(signature):
    values, sheet = clinics.clinic(16, 60, 30)
    values.loc["s000", list(signature.genes)] = np.nan
    result = genesift.associate((values, sheet.drop(columns="label")), signature=signature, trait="fev1")
    assert result.score_tests.empty
    assert result.directions.empty
    assert result.score_associations["n"].item() == 59
    assert "No score for 's000'" in remarks(result)
    assert headlines(result)[0].startswith("The score falls as fev1 rises")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"trait": "fev"}, "Did you mean 'fev1'"),
        ({"trait": ","}, "names no column"),
        ({"covariates": "age"}, "--covariates .* needs --trait"),
        ({"trait": "age", "covariates": "Age"}, "in both --trait and --covariates"),
        ({"trait": "age", "covariates": "cohort"}, "cohort is always adjusted for"),
        ({"trait": "site"}, "differs only between cohorts"),
        ({"trait": "age", "covariates": "months"}, "'age' is perfectly collinear with 'months' and the cohort"),
        ({"trait": "odd", "covariates": "even"}, "has 0 samples of 120, since 'even' is missing"),
        ({"trait": "sex", "covariates": "prostate"}, "'sex' has a single level among"),
        ({"trait": "fev1", "genes": "X,Y"}, "none of the data's genes"),
        ({"trait": "fev1", "scaling": "cohort"}, "needs --signature"),
        ({"signature": "nowhere.json"}, "cannot be read"),
    ],
)
def test_a_model_that_cannot_answer_is_refused(options, message):
    cohorts = {}
    for name, (values, sheet) in clinics.two_clinics().items():
        odd, men = np.arange(len(sheet)) % 2 == 1, sheet["sex"] == "male"
        more = {"odd": sheet["bmi"].where(odd), "even": sheet["bmi"].mask(odd), "prostate": sheet["bmi"].where(men)}
        cohorts[name] = values, sheet.assign(site=name, months=12 * sheet["age"], **more)
    with pytest.raises(genesift.InputError, match=message):
        genesift.associate(cohorts, **options)


def test_figures_and_methods_follow_the_run(signature):
    result = genesift.associate(clinics.clinic(12, 90, 30), signature=signature, trait="fev1,stage", covariates="age")
    assert list(result.plots) == ["score_1", "score_2", "genes_1", "genes_2"]
    assert [axes.get_ylabel() for axes in result.plot("genes_1").axes] == list(result.associations["gene"][:3])
    assert [tick.get_text() for tick in result.plot("score_2").axes[0].get_xticklabels()] == ["I", "II", "III"]
    for words in ("fev1 (90 samples), adjusted for stage and age", "Lilliefors", "Fisher", "statsmodels"):
        assert words in result.methods()
    plain = genesift.associate(clinics.clinic(12), case="ill")
    assert not plain.plots
    assert "least squares" not in plain.methods()


@pytest.mark.figures
def test_the_command_writes_its_files_and_users_text_stays_text(tmp_path):
    values, sheet = clinics.clinic(8)
    trait, category = "=1/0 + <b>FEV</b> ~ x", "C(`sex`) $a_$"
    sheet = sheet.rename(columns={"fev1": trait, "sex": category}).assign(stage=np.arange(60) % 3)
    (folder,) = studies.write(tmp_path, {"one": (values.rename(columns={"G0": "@<i>G0"}), sheet)})
    (tmp_path / "genes.txt").write_text("@<i>G0\ng1\nG99\n")
    options = ["--trait", trait, "--covariates", f"age,{category}", "--covariates", "stage", "--categorical", "stage"]
    options += ["--genes", str(tmp_path / "genes.txt"), "--case", "ill", "--out", str(out := tmp_path / "out")]
    done = CliRunner().invoke(app, ["associate", str(folder), *options])
    assert done.exit_code == 0, done.output
    table = pd.read_csv(out / "associations.csv")
    assert set(table["gene"]) == {"'@<i>G0", "G1"}
    assert set(table["trait"]) == {f"'{trait}"}
    assert list(pd.read_csv(out / "vif.csv")["df"]) == [1, 1, 1, 2]
    page = (out / "report.html").read_text(encoding="utf-8")
    assert "&lt;b&gt;FEV" in page
    assert "<b>FEV" not in page
    summary = json.loads((out / "summary.json").read_text())
    assert "Of --genes, the data lacks 1 gene: 'G99'." in summary["notes"]
    assert str(tmp_path / "genes.txt") in [file["path"] for file in summary["inputs"]]
    assert summary["failed_figures"] == {}
    assert "figures/genes_1.svg" in summary["files"]
    assert CliRunner().invoke(app, ["associate", str(folder), *options]).exit_code == 2
    again = CliRunner().invoke(app, [*shlex.split(pages.command(out))[1:], "--out", str(tmp_path / "again")])
    assert again.exit_code == 0, again.output
    assert (tmp_path / "again" / "associations.csv").read_text() == (out / "associations.csv").read_text()


@pytest.mark.skipif(not datasets.data_folder(), reason="needs GENESIFT_DATA")
@pytest.mark.parametrize(("name", "trait"), [("mirna", "fev1_pct"), ("mirna", "emphysema_pct"), ("mrna", "fev1_pct")])
def test_copd_cohorts_match_a_loop_over_statsmodels(name, trait):
    folder, columns = datasets.data_folder() / "copd" / name, [trait, "age", "sex", "smoking"]
    table = genesift.associate(folder, trait=trait, covariates=columns[1:], platform="none").associations[::10]
    sheet = pd.read_csv(folder / "samples.csv", dtype={"sample": str}).set_index("sample")[columns].dropna()
    values = pd.read_csv(folder / "expression.csv.gz", index_col=0).rename(index=str).loc[table["gene"], sheet.index]
    expected = looped_ols(values.to_numpy().T, pd.get_dummies(sheet, drop_first=True).to_numpy(float))
    assert_allclose(table[["coefficient", "se", "p"]], expected, 1e-8)


@pytest.mark.parametrize("seed", range(12))
def test_small_and_ragged_studies_give_a_result_or_one_message(seed):
    """Few samples, repeats, gaps, and columns named as our own are."""
    random = np.random.default_rng(seed)
    names = {"fev1": "group", "sex": "cohort", "stage": "gene", "age": "value", "bmi": "all traits", "smoking": "n"}
    cohorts = {}
    for name in "abc"[: random.integers(1, 4)]:
        size = random.choice([3, 12, 30])
        values, sheet = clinics.clinic(random.integers(1000), size, 4, prefix=name, gaps=random.choice([0, 0.5]))
        sheet = sheet.mask(random.random(sheet.shape) < 0.06).rename(columns=names)
        cohorts[name] = values, sheet.assign(patient=random.integers(size * random.choice([1, 50]), size=size))
    chosen = random.permutation(list(names.values())).tolist()
    options = {"trait": chosen[: random.integers(1, 4)], "covariates": chosen[3 : random.integers(3, 6)]}
    try:
        result = genesift.associate(cohorts, case=random.choice(["ill", None]), **options)
    except genesift.InputError as error:
        message = str(error)
    else:
        message = headlines(result)[0]
        table = result.associations
        assert (table["p"].between(0, 1) != (table["untested"] != "")).all()
        assert all(plot.figure().axes for plot in result.plots.values())
    assert any(name in message for name in chosen)


def test_a_signature_that_is_scaled_on_references_needs_none_here():
    training = {"training": clinics.clinic(11, 120, 30, prefix="a")}
    options = {"strategy": "ttest", "size": 3, "validate": "none", "panels": 0, "scaling": "reference"}
    signature = genesift.find(training, case="ill", **options).signature
    result = genesift.associate(clinics.clinic(12, 90, 30), signature=signature, trait="fev1")
    assert result.summary["settings"]["scaling"] == "cohort"
    assert headlines(result)[0].startswith("The score is higher in ill")


def test_a_signatures_data_is_read_once_and_its_reference_is_an_input(signature, tmp_path, monkeypatch):
    values, sheet = clinics.clinic(12, 90, 30)
    values[(sheet["label"] != "ill").to_numpy()][:8].T.to_csv(tmp_path / "controls.csv")
    (folder,) = studies.write(tmp_path, {"new": (values, sheet)})
    paths, read = [], data.study_from_files
    monkeypatch.setattr(data, "study_from_files", lambda given, *rest: paths.extend(given) or read(given, *rest))
    result = genesift.associate(folder, signature=signature, reference=tmp_path / "controls.csv")
    assert paths == [folder, tmp_path / "controls.csv"]
    assert str(tmp_path / "controls.csv") in [file["path"] for file in result.summary["inputs"]]


def test_the_answer_counts_the_patients_of_repeated_samples():
    values, sheet = clinics.revisited(3)
    answer = headlines(genesift.associate((values, sheet), trait="fev1"))[0]
    assert f"in {len(sheet)} samples from {sheet['patient'].nunique()} patients." in answer
