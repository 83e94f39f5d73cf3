"""The rules of the architecture: layers, import cycles and the cost of importing."""

import ast
import subprocess
import sys
from graphlib import TopologicalSorter
from pathlib import Path

import fastbn

LAYERS = [
    "errors",
    "capabilities",
    "arrays",
    "presentation",
    "_native",
    "data",
    "execution",
    "statistics",
    "nodes",
    "model",
    "inference",
    "learning",
    "drift",
    "formats",
    "display",
    "interop",
    "api",
    "__init__",
    "sklearn",
    "cli",
    "__main__",
]
UPWARD_IMPORTERS = {"fastbn.presentation"}
"""It imports the display package on first use, for `repr`, `to_frame` and `plot`."""
PACKAGE = Path(fastbn.__file__).parent


def get_module_name(path):
    return ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(
        ".__init__"
    )


MODULES = {
    get_module_name(path): path for path in [*PACKAGE.rglob("*.py"), *PACKAGE.rglob("*.pyi")]
}


def find_imports(module):
    """Return the modules of fastbn that `module` imports, also inside functions or for types."""
    imported = set()
    for node in ast.walk(ast.parse(MODULES[module].read_bytes())):
        if isinstance(node, ast.Import):
            imported.update(alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{module} has a relative import"
            submodules = [f"{node.module}.{alias.name}" for alias in node.names]
            imported.update(name if name in MODULES else node.module for name in submodules)
    return imported & MODULES.keys()


def get_layer_index(module):
    return LAYERS.index("__init__" if module == "fastbn" else module.split(".")[1])


def build_import_graph():
    return {module: find_imports(module) for module in MODULES.keys() - UPWARD_IMPORTERS}


def test_a_layer_imports_only_those_before_it():
    upward_imports = [
        (module, imported)
        for module, imports in build_import_graph().items()
        for imported in imports
        if get_layer_index(imported) > get_layer_index(module)
    ]
    assert not upward_imports


def test_no_modules_form_an_import_cycle():
    graph = build_import_graph()
    assert {*TopologicalSorter(graph).static_order()} >= graph.keys()


def test_fitting_arrays_imports_no_heavy_library():
    program = (
        "import sys, numpy, fastbn; fastbn.fit('[a][b|a]', numpy.eye(2, dtype=int));"
        "print({'scipy', 'pyarrow', 'pandas', 'click', 'tqdm'} & set(sys.modules))"
    )
    output = subprocess.check_output([sys.executable, "-c", program], text=True, cwd=PACKAGE.parent)
    assert output.strip() == "set()"


def test_fitting_arrays_imports_no_other_feature():
    program = (
        "import sys, numpy, fastbn; fastbn.fit('[a][b|a]', numpy.eye(2, dtype=int));"
        "print(*sys.modules)"
    )
    output = subprocess.check_output([sys.executable, "-c", program], text=True, cwd=PACKAGE.parent)
    features = ("inference.engine", "nodes.glm", "nodes.noisy_max", "learning.sequences")
    features += ("statistics.grouped", "drift", "formats", "display")
    unexpected = {f"fastbn.{name}" for name in features}
    assert unexpected <= MODULES.keys()
    assert not unexpected.intersection(output.split())


def test_listing_the_commands_imports_no_heavy_library():
    program = (
        "import sys; from fastbn.cli import main; main(['--help']);"
        "print({'scipy', 'pyarrow', 'pandas'} & set(sys.modules))"
    )
    output = subprocess.check_output([sys.executable, "-c", program], text=True, cwd=PACKAGE.parent)
    assert output.splitlines()[-1] == "set()"
