import json

import numpy as np
import pandas as pd
import pytest

import genesift
from genesift import InputError
from genesift.engine.model import signature_file as files
from tests.engine import studies

STRATEGIES = {"rdfs": studies.QUICK, "ttest": {}, "probit": {"sizes": "5,10"}, "forest": {"trees": 30, "repeats": 1}}


def trained(cohorts, strategy="ttest", **options):
    settings = {"panels": 0, "device": "cpu", "scaling": "reference", "validate": "none"} | options
    return genesift.find(studies.study(cohorts), strategy=strategy, **STRATEGIES[strategy] | settings)


@pytest.fixture(scope="module")
def world():
    """Three training cohorts, and a fourth as eight controls and the other samples."""
    *training, (_, (expression, sheet)) = studies.frames(sizes=(40, 36, 44, 60)).items()
    known = sheet.index[sheet["label"] != "disease"][:8]
    return dict(training), expression.loc[known], (expression.drop(known), sheet.drop(known))


@pytest.fixture(scope="module")
def signature(world):
    return trained(world[0]).signature


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_a_sample_is_called_alike_alone_and_in_any_batch(world, strategy, tmp_path):
    training, controls, (new, sheet) = world
    trained(training, strategy, out=tmp_path)
    whole = genesift.predict(tmp_path, (new, sheet), reference=controls)
    assert whole.summary["validation"]["balanced_accuracy"] > 0.75
    expected = whole.predictions.set_index("sample")
    for rows in (new.index[:1], new.index[-1:], sheet.index[sheet["label"] != "disease"]):
        part = genesift.predict(tmp_path, new.loc[rows], reference=controls).predictions.set_index("sample")
        assert part["call"].tolist() == expected["call"][part.index].tolist()
        np.testing.assert_allclose(part["score"], expected["score"][part.index], atol=1e-12)


def test_scores_follow_the_definition(world, signature):
    training, controls, (new, _) = world

    def standard(values, on):
        return ((values - on.mean()) / on.std())[list(signature.genes)]

    pooled = pd.concat([standard(X, X[sheet["label"] != "disease"]) for X, sheet in training.values()])
    scaled = (standard(new, controls) - pooled.mean()) / pooled.std(ddof=0)
    found = genesift.predict(signature, new, reference=controls).predictions
    np.testing.assert_allclose(found["score"], scaled.sort_index() @ np.sign(signature.fold_changes) / 10)
    intercept, coefficients = signature.equation()
    np.testing.assert_allclose(found["score"], intercept + standard(new, controls).sort_index() @ coefficients)


@pytest.mark.parametrize("scaling", ["reference", "cohort", "frozen"])
def test_a_platform_that_shifts_and_stretches_each_gene_changes_nothing(world, scaling):
    training, controls, (new, sheet) = world
    cohorts = dict(list(training.items())[: 1 if scaling == "frozen" else 3])
    signature, random = trained(cohorts, scaling=scaling).signature, np.random.default_rng(0)
    gain, shift = random.uniform(0.5, 1.5, new.shape[1]), random.normal(0, 2, new.shape[1])
    plain = genesift.predict(signature, (new, sheet), reference=controls)
    moved = genesift.predict(signature, new * gain + shift, reference=controls * gain + shift)
    np.testing.assert_allclose(moved.predictions["score"], plain.predictions["score"], atol=1e-9)
    assert plain.summary["validation"]["balanced_accuracy"] > 0.75


def test_reference_samples_get_no_call_and_count_in_no_figure(world, signature):
    _, controls, (new, sheet) = world
    everyone = (
        pd.concat([new, controls]),
        pd.concat([sheet, pd.DataFrame({"label": signature.control[0]}, controls.index)]),
    )
    apart = genesift.predict(signature, (new, sheet), reference=controls).summary["validation"]
    for given in (controls, controls.rename(index="copy of {}".format), controls.round(2)):
        result = genesift.predict(signature, everyone, reference=given)
        marked = result.predictions[result.predictions["reference"]]
        assert (sorted(marked["sample"]), set(marked["call"])) == (sorted(controls.index), {""})
        assert result.summary["validation"]["samples"] == apart["samples"]
    same_ids = genesift.predict(signature, new[:8].set_axis(controls.index), reference=controls)
    assert not same_ids.predictions["reference"].any()


def test_one_table_can_be_its_own_reference(world, signature, tmp_path):
    _, controls, (new, _) = world
    sheet = pd.DataFrame({"label": [""] * len(new) + [signature.control[0]] * 8}, new.index.append(controls.index))
    (folder,) = studies.write(tmp_path, {"batch": (pd.concat([new, controls]), sheet)})
    file = folder / "expression.csv"
    found = genesift.predict(signature, file, samples=folder / "samples.csv", reference=[file]).predictions
    expected = genesift.predict(signature, new, reference=controls).predictions
    assert found["call"][~found["reference"]].tolist() == expected["call"].tolist()


def test_validation_is_predict_with_a_reference(world):
    training = world[0]
    found = trained(training, validate="auto", panels=20)
    name, (expression, sheet) = next(iter(training.items()))
    own = found.predictions[found.predictions["cohort"] == name]
    assert own["reference"].sum() == 8
    assert found.summary["validation"]["samples"] == 120 - 24
    others = trained({key: value for key, value in training.items() if key != name}).signature
    again = genesift.predict(others, (expression, sheet), reference=expression.loc[own["sample"][own["reference"]]])
    np.testing.assert_allclose(again.predictions["score"], own["score"])
    assert again.predictions["call"].tolist() == own["call"].tolist()


@pytest.mark.parametrize("cohorts", [1, 3])
def test_compare_agrees_with_find(world, cohorts):
    study = studies.study(dict(list(world[0].items())[:cohorts]))
    found = genesift.find(study, strategy="mrmr", scaling="reference", panels=30)
    board = genesift.compare(study, strategy="mrmr", scaling="reference", panels=30, permutations=2).leaderboard
    row = board.set_index("strategy").loc["mrmr"]
    assert [row["auc"], row["auc_low"]] == pytest.approx([found.auc, found.summary["validation"]["auc_interval"][0]])
    assert row["random_auc"] == pytest.approx(found.summary["nulls"]["random_panels"]["median_auc"])
    assert row["difference"] == pytest.approx(found.summary["ttest_panel"]["difference"])


@pytest.mark.parametrize("sizes", [(60,), (40, 40, 40)])
def test_noise_gives_chance(sizes):
    aucs = [trained(studies.frames(seed, sizes, effect=0), validate="auto").auc for seed in range(12)]
    assert np.mean(aucs) == pytest.approx(0.5, abs=0.06)


def test_a_gene_that_is_off_in_all_controls_still_counts():
    ((expression, sheet),) = studies.frames(sizes=(60,), effect=0).values()
    expression["ON"] = np.where(sheet["label"] == "disease", np.linspace(2, 5, 60), 0)
    signature = trained({"a": (expression, sheet)}, size=1).signature
    found = genesift.predict(signature, (expression, sheet), reference=expression[sheet["label"] != "disease"][:8])
    assert (signature.genes, found.summary["validation"]["accuracy"]) == (("ON",), 1)


def test_a_sample_from_another_platform_than_the_reference_gets_no_call(world, signature):
    _, controls, (new, _) = world
    found = genesift.predict(signature, pd.concat([new[:1] + 12, new[1:]]), reference=controls)
    assert found.predictions["sample"][found.predictions["call"] == ""].tolist() == [new.index[0]]
    assert "standard deviations from the reference" in found.summary["cautions"][0]


def test_each_cohort_takes_the_reference_of_its_name(world, signature):
    _, controls, (new, _) = world
    data = {"a": (new, None), "b": (new.rename(index="{}b".format) + 3, None)}
    found = genesift.predict(signature, data, reference={"a": (controls, None), "b": (controls + 3, None)}).predictions
    np.testing.assert_allclose(*(found["score"][found["cohort"] == name] for name in "ab"))
    with pytest.raises(InputError, match="none is named 'b'"):
        genesift.predict(signature, data, reference={"a": (controls, None), "c": (controls + 3, None)})


def test_a_panel_alone_is_read_as_its_reference_is(world, signature):
    _, controls, (new, sheet) = world
    genes, sheet = list(signature.genes), sheet.rename(columns={"label": "dx"}).assign(site="a")
    expected = genesift.predict(signature, new, reference=controls).predictions["call"]
    for given, known in ((new, controls), (new, 2**controls), (2**new, 2**controls)):
        found = genesift.predict(signature, (given[genes], sheet), reference=known[genes], label="dx", cohort="site")
        assert (found.predictions["call"] == expected).mean() > 0.95
        assert "too few to check" in found.summary["cautions"][0]


def test_a_gene_with_few_reference_values_counts_as_missing(world, signature):
    _, controls, (new, _) = world
    gene = signature.genes[0]
    found = genesift.predict(signature, new, reference=controls.assign(**{gene: controls[gene][:3]}))
    assert found.summary["missing_genes"] == {"data": [gene]}


def test_associate_takes_a_reference(world, signature):
    _, controls, new = world
    scores = genesift.associate(new, signature=signature, reference=controls).tables["scores.csv"]["score"]
    np.testing.assert_allclose(scores, genesift.predict(signature, new, reference=controls).predictions["score"])


def test_faults(world, signature):
    training, controls, (new, sheet) = world
    cases = sheet["label"] == "disease"
    for options, message in [
        ({}, "needs --reference"),
        ({"reference": controls[:3]}, "has 3 controls, which is too few"),
        ({"reference": controls, "scaling": "cohort"}, "Leave one of them out"),
        ({"reference": (new[cases], sheet[cases])}, "must be controls"),
        ({"reference": (new[cases], sheet[cases].assign(label="carcinoma"))}, "add their label with --control"),
        ({"reference": (new, sheet.rename(columns={"label": "diagnosis"}))}, "its column 'diagnosis' marks"),
        ({"reference": controls.to_numpy()}, "An array has no names"),
        ({"reference": new[cases]}, "as cases, but they are in the reference"),
        ({"reference": controls.drop(columns=list(signature.genes[:5]))}, "5 of the signature's 10 genes are absent"),
    ]:
        with pytest.raises(InputError, match=message):
            genesift.predict(signature, (new, sheet), **options)
    with pytest.raises(InputError, match="the values are linear, and those of the reference"):
        genesift.predict(signature, 2**new, reference=controls)
    with pytest.raises(InputError, match="none is left to call"):
        genesift.predict(signature, new, reference=new)
    few = cases | (np.cumsum(~cases) <= 5)
    with pytest.raises(InputError, match="controls from 5 patients"):
        trained(training | {"small": (new[few], sheet[few])})
    assert "imprecise scale" in genesift.predict(signature, new, reference=controls[:5]).summary["cautions"][0]


def test_the_file_keeps_the_controls(signature, tmp_path):
    record, path = files.to_record(signature), tmp_path / "signature.json"
    path.write_text(json.dumps(record))
    assert files.to_record(genesift.read_signature(path)) == record
    path.write_text(json.dumps(record | {"controls": None}))
    with pytest.raises(ValueError, match="'scaling' is 'reference'"):
        genesift.read_signature(path)


def test_lung_signature_on_another_platform(data):
    found = genesift.find(data / "luad/tcga", case="tumor", scaling="reference", validate="none", runs=4, branches=20)
    (cohort,) = genesift.read_study(data / "luad/GSE33532").cohorts
    values, labels = cohort.expression, cohort.samples.set_index("sample")["label"]
    controls = values[labels == "normal"][:8]
    others = values.drop(controls.index)
    calls = genesift.predict(found.signature, others, reference=controls).predictions.set_index("sample")["call"]
    for sample in others.index:
        alone = genesift.predict(found.signature, others.loc[[sample]], reference=controls)
        assert alone.predictions["call"].item() == calls[sample]
    right = (calls == labels[calls.index]).groupby(labels).mean()
    assert right["tumor"] >= 0.9
    assert right["normal"] >= 0.8
