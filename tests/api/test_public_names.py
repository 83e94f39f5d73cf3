"""The public functions are typed and documented, and `dir()` lists only public names."""

import inspect
import re
from annotationlib import Format
from pathlib import Path

import pytest

import fastbn as fb

MANUAL = "\n".join(x.read_text("utf-8") for x in Path(__file__).parents[2].glob("docs/*.md"))
MEMBERS = [getattr(fb.Network, name) for name in dir(fb.Network) if not name.startswith("_")]
EXPORTED = [getattr(fb, name) for name in fb.__all__]
FUNCTIONS = [x for x in [*EXPORTED, *MEMBERS, fb.Structure.__init__] if inspect.isroutine(x)]
ROWS = {"a": [0, 1, 0, 1, 1, 0], "x": [0.5, 1.0, 2.0, 4.0, 3.0, 0.0], "y": [0, 1, 1, 0, 1, 0]}
STRUCTURE = fb.Structure("[a][x|a][y|x]", continuous=["x"], nodes={"y": fb.Logistic()})


@pytest.mark.parametrize("function", FUNCTIONS, ids=lambda function: function.__qualname__)
def test_a_public_function_lists_each_parameter_with_a_type(function):
    signature = inspect.signature(function, annotation_format=Format.STRING)
    parameters = [x for x in signature.parameters.values() if x.name != "self"]
    assert not [x.name for x in parameters if x.kind is x.VAR_KEYWORD]
    for annotation in [signature.return_annotation, *(x.annotation for x in parameters)]:
        assert annotation is not signature.empty
        assert not re.search(r"\bAny\b", annotation)
    assert function.__doc__ or function.__name__ == "__init__"


def test_public_signatures_need_no_type_checking_import():
    """Callers such as `joblib.Memory` use `inspect.signature`, which evaluates annotations."""
    classes = [x for x in EXPORTED if inspect.isclass(x)]
    methods = [getattr(x, name) for x in classes for name in dir(x) if not name.startswith("_")]
    unresolved = []
    for value in filter(callable, [*EXPORTED, *methods]):
        try:
            inspect.signature(value)
        except NameError:
            unresolved.append(value.__qualname__)
        except ValueError:  # A built-in method has no signature.
            continue
    assert not unresolved


def test_a_misspelled_option_is_rejected_with_any_method():
    with pytest.raises(TypeError, match="wieghts"):
        fb.fit("[a]", ROWS, wieghts=None, method=fb.EM())


def test_dir_lists_only_documented_names():
    network = fb.fit(STRUCTURE, ROWS)
    values = [network, network.structure, network.statistics, network.report]
    values += [fb.BDeu(1), fb.BGe(), fb.Logistic(), fb.EM(), *(network[node] for node in network)]
    for value in [fb, *values]:
        names = [name for name in dir(value) if not name.startswith("__")]
        assert not [name for name in names if not re.search(rf"[`.( ]{name}\b", MANUAL)], value
    assert {"fit", "load"} <= {*dir(fb)}
    assert {"table", "counts", "plot"} <= {*dir(network["a"])}
    assert {"update", "query"} <= {*dir(network)}
