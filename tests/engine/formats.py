"""One small study, written in each of the formats."""

import warnings

import numpy as np
import pandas as pd

PROBES = ["p1", "p2", "NA", "p4", "p5", "AFFX-1"]
SAMPLES = ["GSM1", "GSM2", "GSM3", "GSM4"]
LABELS = ["well", "sick", "well", "sick"]
VALUES = pd.DataFrame(np.arange(24).reshape(4, 6) / 4 + 1, SAMPLES, PROBES)
"""Samples × probes."""
SYMBOLS = ["TP53", "TP53", "EGFR", "A /// B", "---", "ACTB"]


def lines(*rows):
    return "".join(f"{row}\n" for row in rows)


def tabs(*cells):
    return "\t".join(map(str, cells))


def rows_of(values, *extra):
    return [tabs(probe, *extra, *column) for probe, column in values.items()]


def series_matrix(values=VALUES, characteristics=None):
    def line(name, cells):
        return tabs(name, *(f'"{cell}"' for cell in cells))

    return lines(
        '!Series_title\t"A bare\rreturn"',
        line("!Sample_title", [f"title {name}" for name in values.index]),
        line("!Sample_geo_accession", values.index),
        *(line("!Sample_characteristics_ch1", row) for row in characteristics or [[f"label: {x}" for x in LABELS]]),
        line("!Sample_platform_id", ["GPL1"] * len(values)),
        "!series_matrix_table_begin",
        line('"ID_REF"', values.index),
        *rows_of(values),
        "!series_matrix_table_end",
    )


def platform(probes=PROBES, symbols=SYMBOLS, accession="GPL1", heading="Gene Symbol"):
    return lines(
        f"^PLATFORM = {accession}",
        f"!Platform_data_row_count = {len(probes)}",
        "!platform_table_begin",
        tabs("ID", "Title", heading),
        *(tabs(probe, '"5 end', symbol) for probe, symbol in zip(probes, symbols, strict=True)),
        "!platform_table_end",
    )


def family():
    samples = [
        lines(
            f"^SAMPLE = {name}",
            f"!Sample_characteristics_ch1 = label: {label}",
            "!Sample_platform_id = GPL1",
            "!sample_table_begin",
            tabs("ID_REF", "CALL", "VALUE"),
            *(tabs(probe, "P", value) for probe, value in VALUES.loc[name][:: -1 if name == "GSM2" else 1].items()),
            "!sample_table_end",
        )
        for name, label in zip(SAMPLES, LABELS, strict=True)
    ]
    return lines("^SERIES = GSE1", *(f"!Series_sample_id = {name}" for name in SAMPLES)) + platform() + "".join(samples)


def data_set():
    subsets = [
        lines("^SUBSET = x", f"!subset_description = {label}", f"!subset_sample_id = {ids}", "!subset_type = label")
        for label, ids in (("well", "GSM1,GSM3"), ("sick", "GSM2,GSM4"))
    ]
    genes = ["TP53", "TP53", "EGFR", "A///B", "AA085955", "--Control"]
    table = [tabs(probe, gene, *VALUES[probe]) for probe, gene in zip(PROBES, genes, strict=True)]
    return lines("^DATASET = GDS1", *subsets, "^DATASET = GDS1", "!dataset_table_begin") + lines(
        tabs("ID_REF", "IDENTIFIER", *SAMPLES), *table, "!dataset_table_end"
    )


def gct():
    header = tabs("id", "about", *SAMPLES)
    return lines("#1.3", tabs(6, 4, 1, 1), header, tabs("label", "-666", *LABELS), *rows_of(VALUES, "text"))


def htseq(counts, genes=PROBES):
    return lines(*map(tabs, genes, counts), "__no_feature\t900", "__ambiguous\t70")


def star(counts, genes=PROBES):
    summaries = [tabs(name, 9, 9, 9) for name in ("N_unmapped", "N_multimapping", "N_noFeature", "N_ambiguous")]
    return lines(*summaries, *(tabs(gene, count, 0, 1) for gene, count in zip(genes, counts, strict=True)))


def gdc(counts, genes=PROBES):
    return lines(
        "# gene-model: GENCODE v36",
        tabs("gene_id", "gene_name", "gene_type", "unstranded", "tpm_unstranded"),
        tabs("N_unmapped", "", "", 9, ""),
        *(tabs(gene, f"S-{gene}", "protein_coding", count, 0.5) for gene, count in zip(genes, counts, strict=True)),
    )


def featurecounts(counts, genes=PROBES):
    header = tabs("Geneid", "Chr", "Start", "End", "Strand", "Length", "bam/x.bam")
    rows = (tabs(gene, "1;1", "5;9", "7;12", "+;+", 7, count) for gene, count in zip(genes, counts, strict=True))
    return lines('# Program:featureCounts v2; Command:"featureCounts" "-a"', header, *rows)


def annotated(values=VALUES, store=np.asarray):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        import anndata

        obs = pd.DataFrame(
            {"label": pd.Categorical(LABELS, pd.Index(["sick", "well"], dtype=object))},
            index=pd.Index(values.index, dtype=object),
        )
        obs["age"] = pd.array([61, None, 58, 70], "Int64")
        obs["sample"] = [7, 7, 8, 8]
        return anndata.AnnData(
            store(values.to_numpy()), obs, pd.DataFrame(index=pd.Index(values.columns, dtype=object))
        )


def write_h5ad(path, store=np.asarray):
    data = annotated(store=store)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        data.write_h5ad(path)
    return path


def write_sheet(path, samples=SAMPLES):
    pd.DataFrame({"sample": samples, "label": LABELS}).to_csv(path, index=False)
    return path


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode())
    return path
