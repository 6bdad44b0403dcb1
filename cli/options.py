"""The options that commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

_INPUT, _OUTPUT = "Reading the data", "Results"

Data = Annotated[
    list[Path],
    Argument(help="Cohort folders with expression.* and samples.*, or expression files.", show_default=False),
]
Case = Annotated[
    list[str] | None, Option(help="The label of the cases. Repeat it for several.", rich_help_panel=_INPUT)
]
Control = Annotated[
    list[str] | None,
    Option(help="The label of the controls. Samples with other labels are left out.", rich_help_panel=_INPUT),
]
Label = Annotated[
    str | None, Option(help="The sample sheet's column of labels.", show_default="label", rich_help_panel=_INPUT)
]
Samples = Annotated[
    list[Path] | None, Option(help="The sample sheet of an expression file, once for each.", rich_help_panel=_INPUT)
]
CohortColumn = Annotated[
    str | None, Option(help="A column by which to split the samples into cohorts.", rich_help_panel=_INPUT)
]
Patient = Annotated[
    str | None,
    Option(
        help="The column of patient ids, or 'none' if all samples are unrelated.",
        show_default="patient, individual, subject or donor",
        rich_help_panel=_INPUT,
    ),
]
PatientPattern = Annotated[
    str | None,
    Option(
        help="A regular expression that picks the patient out of that column, or out of the sample id.",
        rich_help_panel=_INPUT,
    ),
]
Validate = Annotated[
    str, Option(metavar="auto|none", help="auto holds out each cohort, or five folds if there are under three.")
]
Seed = Annotated[int, Option(help="Fixes the result, on any device.")]
DeviceName = Annotated[str, Option(metavar="auto|cpu|cuda", help="auto takes a CUDA card that passes a check.")]
Out = Annotated[Path, Option(help="The folder for the result files.", rich_help_panel=_OUTPUT)]
Overwrite = Annotated[
    bool, Option("--overwrite", help="Replace an earlier run's results in that folder.", rich_help_panel=_OUTPUT)
]
