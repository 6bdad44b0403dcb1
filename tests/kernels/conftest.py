import pytest

from genesift.kernels.pc1.layout import Problem


@pytest.fixture(params=["gene space", "sample space"])
def space(request, monkeypatch):
    """Forces descents into one space, whatever the data's shape."""
    monkeypatch.setattr(Problem, "by_sample", request.param == "sample space")
