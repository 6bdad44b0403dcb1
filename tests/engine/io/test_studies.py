import numpy as np
import pandas as pd
import pytest

import genesift
from genesift import InputError, make_study
from genesift.engine.io.leakage import check_no_duplicates
from tests.engine import studies


def with_sheet(**columns):
    expression, sheet = studies.frames(sizes=(12,))["cohort_1"]
    return {"a": (expression, sheet.assign(**columns))}


def test_samples_are_matched_by_id_and_frames_are_left_alone():
    expression, sheet = studies.frames()["cohort_1"]
    shuffled = sheet.sample(frac=1, random_state=0)
    before = shuffled.copy()
    cohort = studies.study({"a": (expression.iloc[::-1, ::-1], shuffled)}).cohorts[0]
    np.testing.assert_array_equal(cohort.values, expression)
    assert cohort.y.tolist() == (sheet["label"] == "disease").tolist()
    pd.testing.assert_frame_equal(shuffled, before)


@pytest.mark.parametrize("column", ["sample_id", "accession"])
def test_ids_in_a_column_beside_the_default_index(column):
    expression, sheet = with_sheet()["a"]
    study = studies.study({"a": (expression, sheet[::-1].reset_index(names=column))})
    assert study.y.tolist() == (sheet["label"] == "disease").tolist()


def test_frames_must_be_frames():
    expression, sheet = with_sheet()["a"]
    for frames in ((expression.to_numpy(), sheet), expression):
        with pytest.raises(InputError, match="'a' as a pair of DataFrames"):
            make_study({"a": frames})


def test_repeated_gene_ids_keep_the_highest_mean_in_any_order():
    table = pd.DataFrame([[1, 5, 0, 9], [1, np.nan, 10, 9]], ["s1", "s2"], ["A", "A", "A", ""])
    for expression in (table, table.iloc[:, ::-1]):
        study = make_study({"a": (expression, None)})
        assert study.cohorts[0].expression.equals(make_study({"a": (table, None)}).cohorts[0].expression)
        assert np.nanmean(study.cohorts[0].values) == 5
        assert len(study.notes) == 3


def test_a_mean_is_no_sample():
    expression = with_sheet()["a"][0]
    study = make_study({"a": (pd.concat([expression, expression.mean().to_frame("Mean").T]), None)})
    assert len(study) == 12
    assert "'Mean'" in study.notes[0]


def test_a_sample_without_values_is_left_out_once_its_label_is_emptied():
    expression, sheet = with_sheet(status=["", *["disease", "healthy"] * 5, "healthy"])["a"]
    expression.iloc[0] = np.nan
    study = studies.study({"a": (expression, sheet)}, label="status")
    assert study.y.tolist() == [1, 0] * 5 + [0]
    assert "'C1-001'" in study.notes[0]


def test_a_total_row_is_no_gene():
    expression, sheet = with_sheet()["a"]
    study = studies.study({"a": (expression.assign(Total=expression.sum(axis=1)), sheet)})
    assert study.genes.tolist() == expression.columns.tolist()
    assert "'Total'" in study.notes[0]


class TestAnnotationsAmongTheGenes:
    def test_the_sheets_columns_are_no_genes(self):
        expression, sheet = with_sheet(sex=["f", "m", "m"] * 4)["a"]
        extra = {"label": sheet["label"] == "disease", "Age": sheet["age"] * 12, "sex": [1, 2, 2] * 4}
        study = studies.study({"a": (expression.assign(**extra), sheet)})
        assert study.genes.tolist() == expression.columns.tolist()
        assert "'Age', 'label', 'sex'" in study.notes[0]

    def test_a_gene_is_not_its_namesake_in_the_sheet(self):
        assert len(studies.study(with_sheet(GENE001=["mutant", "wild"] * 6, GENE002=np.arange(12))).genes) == 120

    def test_a_code_for_the_class_is_not_learnt_from(self):
        expression, sheet = studies.frames(effect=0)["cohort_1"]
        found = studies.find({"a": (expression.assign(Group=1 + (sheet["label"] == "disease")), sheet)})
        clean = studies.find({"a": (expression, sheet)})
        assert (found.genes, found.auc) == (clean.genes, clean.auc)
        assert "'Group'" in found.summary["notes"][-1]


def test_genes_match_across_cohorts_in_any_letter_case():
    cohorts = studies.frames()
    cohorts["cohort_2"] = cohorts["cohort_2"][0].rename(columns=str.lower), cohorts["cohort_2"][1]
    assert studies.find(cohorts).genes == studies.find().genes


class TestLabels:
    def test_numbers_and_gaps(self):
        study = make_study(with_sheet(label=[1, 0, np.nan] * 4), case=1)
        assert study.y.tolist() == [1, 0, -1] * 4

    def test_accents_however_they_are_encoded(self):
        assert make_study(with_sheet(label=["malade", "t\u00e9moin", "Te\u0301moin"] * 4), case="malade").y.min() == 0

    def test_a_third_label_needs_control(self):
        cohorts = with_sheet(label=["a", "b", "c"] * 4)
        with pytest.raises(InputError, match="--control"):
            make_study(cohorts, case="a")
        assert make_study(cohorts, case="a", control="c").y.tolist() == [1, -1, 0] * 4
        assert make_study(cohorts, case="a", control=["b", "c"]).y.tolist() == [1, 0, 0] * 4

    @pytest.mark.parametrize(
        ("options", "message"),
        [
            ({"case": "ill"}, "no sample has the label 'ill'. The labels are .*'disease'"),
            ({"control": "well"}, "no sample has the label 'well'"),
            ({"control": "disease"}, "both --case and --control"),
            ({"label": "status"}, "no column 'status'. Its columns are 'sample', 'label', 'age'"),
            ({"patient": "person"}, "no column 'person'"),
            ({"cohort": "site"}, "no column 'site'"),
            ({"patient_pattern": "("}, "not a valid regular expression"),
            ({"patient_pattern": "^X"}, "finds no patient in 'C1-001'"),
        ],
    )
    def test_bad_options(self, options, message):
        with pytest.raises(InputError, match=message):
            studies.study(**options)


class TestPatients:
    @staticmethod
    def count(cohorts, **options):
        return studies.study(cohorts, **options).samples["patient"].nunique()

    @pytest.mark.parametrize(
        "column",
        [
            *("patient", "Individual", "subject_id", "DONOR", "patient_no", "Patient #", "patient number", "patients"),
            *("subject_name", "Participant", "patient:ch1", "individual:ch1", "bcr_patient_barcode"),
        ],
    )
    def test_found_by_name(self, column):
        cohorts = with_sheet(**{column: np.arange(12) // 2})
        assert self.count(cohorts) == 6
        assert self.count(cohorts, patient="none") == 12

    @pytest.mark.parametrize("column", ["patient_age", "subject status", "subject status:ch1", "inpatient"])
    def test_what_is_said_of_a_patient_is_no_id(self, column):
        assert self.count(with_sheet(**{column: np.arange(12) // 2})) == 12

    def test_cohorts_without_the_asked_column_are_named(self):
        cohorts = with_sheet(pid=np.arange(12) // 2) | {"b": studies.frames()["cohort_2"]}
        assert "no column 'pid' for 'b'." in studies.study(cohorts, patient="pid").cautions[0]

    def test_unknown_patients_are_not_one_person(self):
        assert self.count(with_sheet(patient=["p", "p", "", "NA"] * 3)) == 7

    def test_pattern(self):
        assert self.count(with_sheet(), patient_pattern=r"-(\d\d)") == 2
        assert self.count(with_sheet(who=["1A", "1B", "2A"] * 4), patient="who", patient_pattern=r"\d+") == 2

    def test_rival_columns(self):
        with pytest.raises(InputError, match="Choose one with --patient"):
            self.count(with_sheet(patient=np.arange(12), donor=np.arange(12) // 2))


def test_split_by_a_column():
    study = studies.study(with_sheet(site=["York", "leeds", "york"] * 4), cohort="site")
    assert [(cohort.name, len(cohort)) for cohort in study.cohorts] == [("leeds", 4), ("York", 8)]
    with pytest.raises(InputError, match="more than one of the cohorts"):
        studies.study(with_sheet(site=["a", "b"] * 6, patient=np.arange(12) // 2), cohort="site")


def test_covariates_are_numbers_unless_they_are_codes():
    covariates = studies.study(with_sheet(site=["05", "12"] * 6, dose=["1.5", "NA"] * 6)).cohorts[0].covariates
    assert covariates["site"][0] == "05"
    assert covariates["dose"].mean() == 1.5


class TestUnusableStudies:
    def refused(self, cohorts, message, **options):
        with pytest.raises(InputError, match=message):
            studies.find(cohorts, **options)

    def test_one_class(self):
        self.refused(with_sheet(label="disease"), "only one class")
        self.refused(with_sheet(label="healthy"), "only one class")

    def test_no_case_given(self):
        with pytest.raises(InputError, match="with --case"):
            genesift.find(studies.study(case=None))

    def test_class_is_cohort(self):
        frames = zip(studies.frames().items(), ["disease", "healthy", "healthy"], strict=True)
        self.refused({name: (X, sheet.assign(label=label)) for (name, (X, sheet)), label in frames}, "every cohort")

    def test_no_shared_genes(self):
        cohorts = studies.frames()
        cohorts["cohort_3"] = cohorts["cohort_3"][0].add_prefix("ENS"), cohorts["cohort_3"][1]
        self.refused(cohorts, "'cohort_3' has no shared genes.*ENSGENE001")

    def test_too_few(self):
        self.refused(with_sheet(label=["disease"] * 2 + ["healthy"] * 10), "--validate none")
        self.refused(with_sheet(label=["disease"] + ["healthy"] * 11), "at least 2 patients", validate="none")
        self.refused(studies.frames(sizes=(30, 30, 8)), "8 usable samples", scaling="cohort")

    def test_constant_genes(self):
        expression, sheet = with_sheet()["a"]
        self.refused({"a": (expression * 0, sheet)}, "constant")

    def test_one_sample_in_two_cohorts(self):
        cohorts = studies.frames()
        cohorts["cohort_2"][0].iloc[3] = cohorts["cohort_1"][0].iloc[0]
        self.refused(cohorts, "'C1-001'.*'C2-004'.*same values")
        cohorts = {
            name: tuple(table.rename(index={table.index[0]: f"GSM123_{name}"}) for table in tables)
            for name, tables in studies.frames().items()
        }
        self.refused(cohorts, "same GEO accession")

    @pytest.mark.parametrize(
        "rounded", [np.float32, lambda row: row.round(1), lambda row: row.round(1).astype(np.float32), np.round]
    )
    def test_a_rounded_copy(self, rounded):
        cohorts = studies.frames(genes=300)
        cohorts = {name: (2 * expression, sheet) for name, (expression, sheet) in cohorts.items()}
        cohorts["cohort_2"][0].iloc[3] = rounded(cohorts["cohort_1"][0].iloc[0].to_numpy()).astype(float)
        self.refused(cohorts, "'C1-001'.*'C2-004'.*apart from rounding")


@pytest.mark.parametrize(("genes", "digits"), [(3, 1), (12, 0), (300, 0)])
def test_coarse_values_are_no_copies(genes, digits):
    expression, sheet = studies.frames(sizes=(600,), genes=genes, planted=1)["cohort_1"]
    expression = expression - expression.mean()
    expression[:300] = expression[:300].round(digits)
    check_no_duplicates(studies.study({"a": (expression, sheet)}))


@pytest.mark.parametrize(("pairs", "validate"), [(3, "auto"), (2, "none")])
def test_the_fewest_pairs_that_are_allowed(pairs, validate):
    expression, sheet = studies.frames(sizes=(2 * pairs,))["cohort_1"]
    sheet = sheet.assign(label=["disease", "healthy"] * pairs, patient=np.arange(2 * pairs) // 2)
    found = studies.find({"a": (expression, sheet)}, validate=validate)
    assert np.isfinite(found.tables["runs.csv"]["t"]).all()
    assert found.report()


def test_a_cohort_of_one_class_without_the_genes_gets_no_scores():
    cohorts = studies.frames()
    expression, sheet = cohorts["cohort_3"]
    found = studies.find(cohorts | {"cohort_3": (expression.add_prefix("ENS"), sheet.assign(label="healthy"))})
    assert "cohort_3" not in set(found.predictions["cohort"])
    assert "cohort_3 was not scored" in found.summary["notes"][-1]
