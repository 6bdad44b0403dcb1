"""What ``inspect`` says about a file, and the command that it suggests."""

import shlex
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path

from genesift.engine.data.study import CT
from genesift.engine.io.gene_ids.identity import are_human_genes
from genesift.engine.io.matching import CohortTables, Matched
from genesift.engine.io.probes import PROBE_KINDS, Dropped, Platform, id_kind
from genesift.engine.io.value_scale import TREATMENTS
from genesift.engine.names import counted, listing
from genesift.engine.reporting.page import Block, Heading, Paragraph, Table, as_notebook_html


@dataclass(frozen=True)
class Inspection:
    """What ``inspect`` found. A field that does not apply to the file is None or empty."""

    path: Path
    format: str
    shape: tuple[int, int] | None = None
    """Samples × features."""
    scale: str | None = None
    ids: str | None = None
    labels: dict[str, dict[str, int]] = field(default_factory=dict)
    """The columns that could be the label, likeliest first, with the number of samples for each value."""
    notes: tuple[str, ...] = ()
    command: str | None = None
    """The ``find`` command to try, quoted for a POSIX shell."""

    def report(self) -> list[Block]:
        facts = {
            "Format": self.format,
            "Shape": self.shape and f"{counted(self.shape[0], 'sample')} × {counted(self.shape[1], 'feature')}",
            "Scale": self.scale and TREATMENTS[self.scale][0],
            "Ids": self.ids,
        }
        blocks: list[Block] = [Heading(str(self.path))]
        blocks += [Paragraph(f"{name}: {fact}") for name, fact in facts.items() if fact]
        blocks += map(Paragraph, self.notes)
        for column, counts in self.labels.items():
            blocks.append(Table([f"--label {column}", "Samples"], [[name, f"{n:,}"] for name, n in counts.items()]))
        return blocks

    def _repr_html_(self) -> str:
        return as_notebook_html(
            [*self.report(), *([Paragraph(self.command, "command")] if self.command else [])], whole=True
        )


def table_notes(
    tables: CohortTables,
    matched: Matched,
    ids: str,
    has_labels: bool,
    scale: str,
    survival: Sequence[Mapping[str, str]],
) -> tuple[str, ...]:
    """``ids`` is the kind of the features' ids, and ``survival`` has the options for each time to an event."""
    notes = [*matched.notes, *matched.cautions]
    if scale == CT:
        notes.append("The command guesses that these are Ct values. If they are log expression, pass --scale log.")
    notes += [f"For survival, give {shlex.join(chain(*options.items()))}." for options in survival]
    if has_labels:
        notes.append("The command guesses the label and the cases: check them.")
    elif survival:
        notes.append("The command guesses the time and the event: check them.")
    elif tables.sheet_source != tables.expression_source:
        notes.append(f"No column could be the label. Add a column label to {tables.sheet_source}.")
    else:
        notes.append("No column could be the label. Write a sample sheet with the columns sample and label.")
    if tables.sheet is None:
        notes.append(f"The samples seem to be {listing(matched.samples, 3)}. A sheet's ids would decide that.")
    if ids in PROBE_KINDS and not tables.platforms.own and are_human_genes(matched.genes.tolist()):
        notes.append("These are human genes, and will be renamed to their approved symbols.")
    elif ids in PROBE_KINDS and not tables.platforms.own:
        needed = f"the file of {tables.platforms.accession}" if tables.platforms.accession else "a map of ids to genes"
        notes.append(f"For a signature in gene symbols, add --platform with {needed}.")
    return tuple(notes)


def find_command(
    path: Path, sheets: Sequence[Path], tables: CohortTables, options: Mapping[str, str], scale: str
) -> str:
    """Without ``options`` for the classes, it has placeholders for what is missing."""
    file, *samples = (f"./{one}" if str(one).startswith("-") else str(one) for one in (path, *sheets))
    needed = {"--samples": "SHEET"} if tables.sheet_source == tables.expression_source else {}
    pairs = [*(("--samples", sheet) for sheet in samples), *(options or needed | {"--case": "CASE"}).items()]
    pairs += [("--scale", CT)] * (scale == CT)
    return shlex.join(["genesift", "find", file, *(word for pair in pairs for word in pair)])


def platform_inspection(path: Path, platform: Platform) -> Inspection:
    outcomes = Counter(gene if isinstance(gene, Dropped) else None for gene in platform.genes.values())
    dropped = ", ".join(f"{outcomes[reason]:,} {reason.value}" for reason in Dropped)
    notes = [
        f"Of its {counted(len(platform.genes), 'probe')}, {outcomes[None]:,} have one gene. The others: {dropped}."
    ]
    if platform.absent_rows:
        notes.append(f"It is truncated: it lacks {counted(platform.absent_rows, 'row')} that it declares.")
    notes.append("Give it to find with --platform.")
    return Inspection(
        path, f"GEO platform {platform.accession}".strip(), ids=id_kind(platform.genes), notes=tuple(notes)
    )
