"""Each option is declared once, and reaches the command line, Python and the repeat command."""

import inspect
import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import get_args

import pytest
from typer.testing import CliRunner

import genesift
from genesift.cli import app
from genesift.engine.api.options import COMMANDS, FindOptions
from genesift.engine.methods.fixed_panel import MODELS
from genesift.engine.methods.options import BUILT_IN, PanelOptions, RdfsOptions, merged
from genesift.engine.methods.registry import STRATEGIES
from genesift.engine.options.declaration import declared
from genesift.engine.options.groups import DEVICES, HardwareOptions, OutputOptions
from genesift.engine.records import as_plain
from genesift.engine.reporting.repeat import repeat_call
from genesift.kernels.devices.selection import DEVICE_NAMES

VALUES = {int: 7, float: 0.25, str: "x", Path: "/x"}
CHOSEN = {
    "subsamples": 30,
    "association": "marginal",
    "keep": "persistent",
    "engine": "sklearn",
    "criterion": "auc",
    "model": "pc1",
    "sizes": "5,9",
    "panel": "A,B",
}


def other_value(option):
    """One that passes the option's check and is not its default."""
    if option.value_type is bool:
        return not option.default
    if option.check and option.metavar:
        return option.metavar.split("|")[-1]
    items = get_args(option.value_type)
    return [7 if option.name == "size" else VALUES[items[0]]] if items else VALUES[option.value_type]


def through_the_command_line(call, monkeypatch):
    """The keywords that a repeat command hands to the Python function."""
    seen = {}
    monkeypatch.setattr(app, "run", lambda command, keywords, verbose: seen.update(keywords))
    done = CliRunner().invoke(app.app, shlex.split(call.line)[1:], catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return as_plain(seen)


@pytest.mark.parametrize("command", COMMANDS)
def test_python_shows_every_option(command):
    function, kind = getattr(genesift, command), COMMANDS[command]
    parameters, text = inspect.signature(function).parameters, " ".join(function.__doc__.split())
    for name, option in (merged(getattr(kind, "strategy_groups", ())) | dict(declared(kind))).items():
        assert parameters[name].default == (inspect.Parameter.empty if option.positional else option.default)
        assert option.help
        assert f"{name}: {option.help}" in text


@pytest.mark.parametrize("command", COMMANDS)
def test_every_option_survives_the_repeat_command(command, monkeypatch):
    kind = COMMANDS[command]
    own = {name: one for name, one in declared(kind).items() if one.has_flag and name not in ("strategy", "panel")}
    arguments = {name: other_value(one) for name, one in own.items() if one.positional}
    strategies = [STRATEGIES["rdfs"]()] * ("strategy" in declared(kind))
    for name, option in own.items():
        given = arguments | {name: other_value(option)}
        call = repeat_call(kind(**given), given, strategies)
        keywords = through_the_command_line(call, monkeypatch)
        if name in (*declared(HardwareOptions), *declared(OutputOptions)):
            assert name not in call.values
        else:
            assert keywords[name] == given[name]


@pytest.mark.parametrize("name", BUILT_IN)
def test_every_option_of_a_strategy_survives_the_repeat_command(name, monkeypatch):
    assert declared(STRATEGIES[name]) == declared(BUILT_IN[name])
    given = {key: CHOSEN.get(key) or other_value(one) for key, one in declared(BUILT_IN[name]).items()}
    call = repeat_call(FindOptions(data="/x"), {"data": ["/x"]}, [STRATEGIES[name](**given)])
    assert through_the_command_line(call, monkeypatch).items() >= given.items()


def test_the_declared_choices_are_those_that_exist():
    assert list(BUILT_IN) == list(STRATEGIES)
    assert DEVICES == DEVICE_NAMES
    assert list(declared(PanelOptions)["model"].check.keywords["choices"]) == list(MODELS)


def test_the_estimator_has_the_declared_defaults():
    defaults = genesift.SignatureClassifier().get_params()
    shared = defaults.keys() & declared(FindOptions).keys() - {"strategy"}
    assert shared >= {"size", "scaling", "threshold", "min_sensitivity", "min_specificity", "seed", "device"}
    assert {name: defaults[name] for name in shared} == {name: declared(FindOptions)[name].default for name in shared}
    assert defaults["strategy"] == declared(FindOptions)["strategy"].shown


@pytest.mark.parametrize(
    ("command", "message"),
    [("de", "de has no option 'lable'. Did you mean 'label'"), ("network", "'lable'"), ("find", "'lable'")],
)
def test_an_unknown_keyword_is_named(command, message):
    with pytest.raises(genesift.InputError, match=message):
        getattr(genesift, command)("data", lable="x")


def test_arguments_may_be_named_but_not_left_out(tmp_path):
    with pytest.raises(genesift.InputError, match="absent"):
        genesift.find(data=tmp_path / "absent", strategy="lasso", candidates=None)
    with pytest.raises(TypeError, match="data"):
        genesift.predict("signature.json")


def test_another_default_keeps_the_limits():
    @dataclass(frozen=True)
    class Fewer(RdfsOptions):
        runs: int = 2

    assert declared(Fewer)["runs"].default == 2
    with pytest.raises(genesift.InputError, match="--runs must be a whole number from 1 to 1,000, not 0"):
        Fewer(runs=0)


def test_a_shared_option_has_one_help_text():
    for group in BUILT_IN.values():
        if fdr := declared(group).get("fdr"):
            assert "stable" in fdr.help
