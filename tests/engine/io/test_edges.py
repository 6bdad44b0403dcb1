import gzip

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import genesift
from genesift import InputError
from genesift.engine.io.omics.assembly import read_edges
from genesift.engine.io.omics.links import make_network
from tests.engine import omics

GENES = pd.Index(["EGFR", "GRK5", "MCM7", "NA", "TP53"])
PAIRS = [("EGFR", "GRK5"), ("EGFR", "TP53"), ("NA", "TP53")]


def network_of(folder, files, genes=GENES):
    for name, text in files.items():
        content = text if isinstance(text, bytes) else text.encode()
        (folder / name).write_bytes(gzip.compress(content) if name.endswith(".gz") else content)
    return make_network([read_edges(folder / name) for name in files], genes)[0]


def rows(network):
    return list(network.among(network.genes).itertuples(index=False, name=None))


UNTYPED = {
    "clean": "gene_a,gene_b\nEGFR,GRK5\nEGFR,TP53\nNA,TP53\n",
    "no header": "EGFR,GRK5\nEGFR,TP53\nNA,TP53",
    "unknown header": "bait\tprey\tscore\nEGFR\tGRK5\t0.5\nEGFR\tTP53\t1\nNA\tTP53\t1e-3\n",
    "spaces and weights": "# saved by networkx\nEGFR GRK5 0.5\nEGFR TP53 1\nNA TP53 2\n",
    "repeats": "from,to\nGRK5,EGFR\nEGFR,GRK5\nMCM7,MCM7\nTP53,EGFR\nTP53,NA\nTP53,NA\nTP53,XIST\nMCM7,\n",
    "spreadsheet": "\ufeffMy network;;\r\n;;\r\nGene A;Gene B;Weight\r\n"
    " egfr ;grk5;0,5\r\n;;\r\negfr;tp53;1\r\nna;tp53;\r\n",
    "title, no header": "Edges from bait to prey\n\nEGFR\tGRK5\nEGFR\tTP53\nNA\tTP53\n",
    "byte order mark": "\ufeffEGFR,GRK5\nEGFR,TP53\nNA,TP53\n",
    "pandas": ",0,1\n0,EGFR,GRK5\n1,EGFR,TP53\n2,NA,TP53\n",
    "R": '"V1" "V2"\n"1" "EGFR" "GRK5"\n"2" "EGFR" "TP53"\n"3" "NA" "TP53"\n',
    "R with names": '"from" "to"\n"1" "EGFR" "GRK5"\n"2" "EGFR" "TP53"\n"3" "NA" "TP53"\n',
    "STRING": "#node1\tnode2\tnode1_string_id\tnode2_string_id\tcombined_score\n"
    + "".join(f"{a}\t{b}\t9606.{a}\t9606.{b}\t0.9\n" for pair in PAIRS for a, b in (pair, pair[::-1])),
    "ids and symbols": "protein1,protein2,symbol1,symbol2\n" + "".join(f"P{a},P{b},{a},{b}\n" for a, b in PAIRS),
    "GeneMANIA bulk": "Gene_A\tGene_B\tWeight\n" + "".join(f"{a}\t{b}\t1.2E-2\n" for a, b in PAIRS),
}


@pytest.mark.parametrize("form", UNTYPED)
@pytest.mark.parametrize("name", ["physical.txt", "physical.csv.gz"])
def test_every_form_gives_the_same_edges(tmp_path, form, name):
    assert rows(network_of(tmp_path, {name: UNTYPED[form]})) == [(*pair, "physical") for pair in PAIRS]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", "type,source,target\npp,EGFR,GRK5\npp,EGFR,TP53\npd,NA,TP53\npd,TP53,EGFR\n"),
        ("a.csv", "EGFR,GRK5,pp\nEGFR,TP53,pp\nNA,TP53,pd\nTP53,EGFR,pd\n"),
        ("pp.csv", "gene1,gene2,evidence\nEGFR,GRK5,\nEGFR,TP53,NA\nNA,TP53,pd\nTP53,EGFR,pd\n"),
        ("a.sif", "# a comment\nEGFR pp GRK5  TP53\nMCM7\n\nTP53 pd NA EGFR\n"),
        ("a.SIF.gz", "\ufeffEGFR\tpp\tGRK5\tTP53\r\nMCM7\t\t\r\nTP53\tpd\tNA\tEGFR\tlong name\r\n"),
        ("sif.txt", "EGFR\tpp\tGRK5\nEGFR\tpp\tTP53\nNA\tpd\tTP53\nTP53\tpd\tEGFR\n"),
        (
            "genemania-interactions.txt",
            "Gene 1\tGene 2\tWeight\tNetwork group\tNetwork\nEGFR\tGRK5\t0.1\tpp\tWu-2010\n"
            "EGFR\tTP53\t0.1\tpp\tWu-2010\n"
            "EGFR\tTP53\t0.2\tpp\tLi-2012\nNA\tTP53\t0.1\tpd\tPFAM\nTP53\tEGFR\t0.1\tpd\tPFAM\n",
        ),
    ],
)
def test_types(tmp_path, name, text):
    network = network_of(tmp_path, {name: text})
    assert rows(network) == [
        ("EGFR", "GRK5", "pp"),
        ("EGFR", "TP53", "pd"),
        ("EGFR", "TP53", "pp"),
        ("NA", "TP53", "pd"),
    ]
    assert network.degrees(GENES).tolist() == [2, 1, 0, 1, 2]


def test_several_files_in_any_order(tmp_path):
    files = {"domain.tsv": "TP53\tEGFR", "Physical.csv": "EGFR,TP53\nEGFR,GRK5\n", "more.sif": "NA physical TP53\n"}
    expected = [("EGFR", "GRK5", "Physical"), ("EGFR", "TP53", "domain"), ("EGFR", "TP53", "Physical")]
    for order in (files, dict(reversed(files.items()))):
        assert rows(network_of(tmp_path, order)) == [*expected, ("NA", "TP53", "Physical")]


def test_bulk_files_take_names_from_their_companions(tmp_path):
    string = {
        "links.txt.gz": "protein1 protein2 combined_score\n"
        "9606.P1 9606.P2 490\n9606.P2 9606.P1 490\n9606.P1 9606.P9 2\n",
        "info.txt.gz": "#string_protein_id\tpreferred_name\tprotein_size\tannotation\n"
        '9606.P1\tEGFR\t1210\tA "receptor"; binds, and more\n9606.P2\tTP53\t393\tAn antigen; acts, too\n',
    }
    assert rows(network_of(tmp_path, string)) == [("EGFR", "TP53", "links")]
    genemania = {
        "Co-localization.Wu.txt": "Gene_A\tGene_B\tWeight\nENSG1\tENSG2\t0.1\n",
        "identifier_mappings.txt": "Preferred_Name\tName\tSource\nENSG1\tEGFR\tGene Name\nENSG1\tMCM7\tSynonym\n"
        "ENSG1\t1956\tEntrez Gene ID\nENSG2\tGRK5\tGene Name\n",
    }
    assert rows(network_of(tmp_path, genemania)) == [("EGFR", "GRK5", "Co-localization.Wu")]
    with pytest.raises(InputError, match=r"links\.txt\.gz: none of its genes match.*'9606\.P1'.*protein\.info"):
        network_of(tmp_path, {"links.txt.gz": string["links.txt.gz"]})
    with pytest.raises(InputError, match="only maps ids to names"):
        network_of(tmp_path, {"info.txt.gz": string["info.txt.gz"]})


def test_a_mouse_gene_is_not_taken_for_the_human_one_beside_it(tmp_path):
    assert rows(network_of(tmp_path, {"a.csv": "EGFR,TP53\nEgfr,GRK5\n"})) == [("EGFR", "TP53", "a")]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.csv", "", "holds no table"),
        ("a.csv", "gene_a,gene_b\n", "none of its genes match"),
        ("a.csv", "EGFR\nTP53\n", "needs two columns"),
        ("a.csv", "EGFR,TP53,GRK5\nNA,MCM7,TP53\n", "columns 1, 2, 3 could each contain.*gene_a and gene_b"),
        ("a.csv", "EGFR,TP53\nNA,TP53\nMCM7,TP53\nGRK5\n", "'GRK5' has 1 field"),
        ("a.csv", "EGFR,TP53\nNA,TP53,pp\nMCM7,TP53,pp\n", "'EGFR,TP53' has 2 fields"),
        ("a.csv", "13649,22059\n14773,22059\n", "none of its genes match.*'13649'.*'EGFR'"),
        ("a.csv", "EGFR,EGFR\nEGFR,XIST\n", "none of its edges joins two different genes"),
        ("a.csv", "EGFR,EGFR\n".encode("utf-16"), "none of its edges joins two different genes"),
        ("a.sif", "EGFR TP53\n".encode("utf-16"), "'EGFR TP53' has 2 fields"),
        ("a.sif", "EGFR TP53\n", "'EGFR TP53' has 2 fields"),
        ("a.sif", "EGFR\nTP53\n", "holds no edges"),
    ],
)
def test_bad_files(tmp_path, name, text, message):
    with pytest.raises(InputError, match=message) as error:
        network_of(tmp_path, {name: text})
    assert name in str(error.value)


@pytest.mark.parametrize("seed", range(5))
def test_degrees_match_networkx(seed):
    random = np.random.default_rng(seed)
    pairs = random.choice([*omics.QUIET, "UNMEASURED"], (400, 2)).tolist()
    table = omics.edges(pairs, type=random.choice(["a", "b", "c"], 400))
    chosen = pd.Index(random.choice(omics.QUIET, 30, replace=False).tolist())
    graph = nx.Graph([(a, b) for a, b in pairs if a != b and a in chosen and b in chosen])
    graph.add_nodes_from(chosen)
    assert omics.study(network=table).omics.network.degrees(chosen).tolist() == [graph.degree[gene] for gene in chosen]


def test_frames_by_type_and_with_numeric_ids():
    values, sheet = omics.expression()
    cohorts = {"lung": (values.rename(columns={"A": 1956, "B": 7157}), sheet)}
    frames = {"physical": pd.DataFrame([[1956, 7157], [1956, np.nan]]), "domain": omics.edges([("C", "D")])}
    assert rows(omics.study(cohorts, network=frames).omics.network) == [
        ("1956", "7157", "physical"),
        ("C", "D", "domain"),
    ]
    assert omics.study(cohorts, network=list(frames.values())).omics.network.types == ("network 1", "network 2")
    with pytest.raises(InputError, match="read_study takes paths"):
        omics.study(network="edges.csv")


def test_a_missing_file_is_named_before_anything_is_read(tmp_path):
    folder = omics.write_cohort(tmp_path / "lung", omics.expression())
    with pytest.raises(InputError, match=r"absent\.sif does not exist.*--network"):
        genesift.read_study(folder, network=[tmp_path / "absent.sif"])
    with pytest.raises(InputError, match="lung is not a file"):
        genesift.read_study(folder, network=folder)


@pytest.mark.parametrize(
    ("name", "columns", "pairs", "nodes"),
    [("galFiltered.sif", [0, 2], 358, 330), ("string_human_nsclc.tsv", [0, 1], 891, 68)],
)
def test_public_files(data, name, columns, pairs, nodes):
    path = data.parent / "formats" / "edges" / name
    if not path.exists():
        pytest.skip("there are no format samples beside the cohorts")
    genes = pd.Index(np.unique(pd.read_csv(path, sep="\t", header=None, comment="#", usecols=columns).dropna()))
    degrees = make_network([read_edges(path)], genes)[0].degrees(genes)
    assert (degrees.sum() // 2, np.count_nonzero(degrees)) == (pairs, nodes)
