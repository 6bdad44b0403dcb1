import pickle

import genesift
from genesift.engine.errors import Rank, rank_of, ranked
from tests.engine import studies


def test_cautions_come_by_rank_and_stay_plain_strings():
    study = studies.study(studies.frames(sizes=(60,), effect=0)).with_warnings(cautions=["Some ids look like dates."])
    study = study.with_warnings(cautions=["A plate goes with the label."], rank=Rank.INVALID)
    cautions = genesift.find(study, strategy="ttest", panels=0).summary["cautions"]
    expected = ["A plate", "no better than chance", "Expect lower performance in a new cohort", "look like dates"]
    assert all(words in text and type(text) is str for words, text in zip(expected, cautions, strict=True))


def test_a_caution_keeps_its_first_rank_also_in_a_worker():
    cautions = ranked(Rank.LIMITATION, [*ranked(Rank.INVALID, ["leak"]), "few cohorts"])
    assert list(map(rank_of, pickle.loads(pickle.dumps(cautions)))) == [Rank.INVALID, Rank.LIMITATION]


def test_a_cohort_whose_calls_lean_one_way_is_named():
    cohorts = studies.frames(sizes=(40,) * 5)
    genes = genesift.find(studies.study(cohorts), strategy="ttest", validate="none").tables["genes.csv"]
    cohorts["cohort_2"][0][genes["gene"]] += genes["log2_fold_change"].to_numpy() * 3
    result = genesift.find(studies.study(cohorts), panel=genes["gene"].tolist(), panels=0)
    assert "threshold did not suit 'cohort_2'" in result.summary["cautions"][0]
