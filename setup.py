"""Builds each fastbn/_native/NAME.pyx, with kernels/NAME.c compiled once per instruction set.

FASTBN_SANITIZE, such as "baseline avx2", adds ASan and UBSan to the bindings and to the kernels of
those instruction sets. FASTBN_WERROR=1 makes the kernels' warnings errors.
"""

import os
import re
import sysconfig
from pathlib import Path

import numpy as np
from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

NATIVE = Path("fastbn/_native")
KERNELS = NATIVE / "kernels"
SHARED_MODULE = "fastbn._native._cython_runtime"
"""Cython generates it, so that each module needs no copy of its memoryview code."""

# Every feature turned on here is tested for in kernels/dispatch.h.
AVX2 = ["-mavx2", "-mfma", "-mbmi", "-mbmi2", "-mpopcnt"]
AVX512 = [f"-mavx512{feature}" for feature in ("f", "bw", "dq", "vl", "vpopcntdq")]
INSTRUCTION_SETS = {"baseline": []}
TARGET = os.environ.get("ARCHFLAGS") or sysconfig.get_platform()  # not this machine, if crossing
if TARGET.endswith(("x86_64", "amd64")):
    INSTRUCTION_SETS |= {"avx2": AVX2, "avx512": [*AVX2, *AVX512, "-mprefer-vector-width=512"]}
ONE_SET = [("BASELINE_ONLY", None)] if len(INSTRUCTION_SETS) == 1 else []

KERNEL_FLAGS = ["-O3", "-g0", "-std=gnu11", "-fno-math-errno", "-fno-trapping-math"]
KERNEL_FLAGS.append("-fomit-frame-pointer")  # Python 3.15 would reserve a register for it.
KERNEL_FLAGS += ["-Wall", "-Wextra"] + (["-Werror"] if os.environ.get("FASTBN_WERROR") else [])
if os.name == "nt":  # MinGW does not align the stack for the vectors that it spills there.
    KERNEL_FLAGS.append("-Wa,-muse-unaligned-vector-move")
SANITIZED_SETS = os.environ.get("FASTBN_SANITIZE", "").split()
SANITIZERS = []
if SANITIZED_SETS:
    SANITIZERS = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all", "-fno-wrapv"]
    SANITIZERS += ["-g1", "-Og"]  # Optimized further, the kernels take minutes to compile.


INCLUDE = re.compile(r'^(?:#include|cdef extern from) "(.+?)"', re.MULTILINE)
CIMPORT = re.compile(r"^from \.(\w+) cimport", re.MULTILINE)


def find_dependencies(source):
    """Returns `source` and the project's headers that it includes, directly or not."""
    found = [source]
    for path in found:
        for name in INCLUDE.findall(path.read_text()):
            for directory in (path.parent, KERNELS):
                header = Path(os.path.normpath(directory / name))
                if header.exists() and header not in found:
                    found.append(header)
    return found


class BuildKernels(build_ext):
    def finalize_options(self):
        if os.name == "nt":  # MSVC lacks the vector extensions that the kernels are written in.
            self.compiler = self.compiler or "mingw32"
        super().finalize_options()
        self.parallel = self.parallel or os.process_cpu_count()

    def build_extension(self, extension):
        kernel = KERNELS / f"{extension.name.rpartition('.')[2]}.c"
        if kernel.exists():
            extension.extra_objects = [self.compile_kernel(kernel, s) for s in INSTRUCTION_SETS]
        super().build_extension(extension)

    def compile_kernel(self, source, instruction_set):
        output_directory = os.path.join(self.build_temp, instruction_set)
        (target,) = self.compiler.object_filenames([str(source)], output_dir=output_directory)
        newest = max(path.stat().st_mtime for path in find_dependencies(source))
        if self.force or not os.path.exists(target) or os.path.getmtime(target) < newest:
            sanitizers = SANITIZERS if instruction_set in SANITIZED_SETS else []
            self.compiler.compile(
                [str(source)],
                output_dir=output_directory,
                macros=[("INSTRUCTION_SET", instruction_set), *ONE_SET],
                extra_postargs=[*KERNEL_FLAGS, *INSTRUCTION_SETS[instruction_set], *sanitizers],
            )
        return target


def get_module_options():
    return {
        "define_macros": [("Py_LIMITED_API", "0x030E0000"), *ONE_SET],
        "py_limited_api": True,
        "extra_compile_args": ["-O2", "-g0", *SANITIZERS],
        "extra_link_args": [*SANITIZERS],
    }


def create_extension(source):
    roots = [source, *KERNELS.glob(f"{source.stem}.c")]
    declarations = {source.stem, *CIMPORT.findall(source.read_text())}
    roots += [path for path in NATIVE.glob("*.pxd") if path.stem in declarations]
    return Extension(
        f"fastbn._native.{source.stem}",
        [str(source)],
        include_dirs=[str(KERNELS), np.get_include()],
        depends=sorted({str(path) for root in roots for path in find_dependencies(root)}),
        **get_module_options(),
    )


setup(
    ext_modules=cythonize(
        [
            *map(create_extension, sorted(NATIVE.glob("*.pyx"))),
            Extension(SHARED_MODULE, [], **get_module_options()),
        ],
        shared_utility_qualified_name=SHARED_MODULE,
        build_dir="build/cython",
        cache="CYTHON_CACHE_DIR" in os.environ,
        compiler_directives={"language_level": 3, "wraparound": False},
    ),
    cmdclass={"build_ext": BuildKernels},
    options={"bdist_wheel": {"py_limited_api": "cp314"}},
)
