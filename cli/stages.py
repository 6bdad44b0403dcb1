"""The commands that run the papers' stages on their own."""

from typing import Any

from genesift.cli.methods import CANDIDATES, FORESTS, STAGES
from genesift.cli.options import DEVICE, READING, SEED, VALIDATE, Data, results, with_options
from genesift.cli.running import run


@with_options(READING, DEVICE, results("de"))
def de(data: Data, **options: Any) -> None:
    """Test every gene for differential expression, within each cohort and across them."""
    run("de", data=data, **options)


@with_options(READING, VALIDATE, CANDIDATES, FORESTS, STAGES, SEED, DEVICE, results("network"))
def network(data: Data, **options: Any) -> None:
    """Narrow the genes by differential tests, network hubs and Granger arrows, and compare the stages."""
    run("network", data=data, **options)
