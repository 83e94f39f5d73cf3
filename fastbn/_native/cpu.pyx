"""Selects the kernels' instruction set: the best that the CPU supports, or FASTBN_ISA."""

import os

cdef extern from "dispatch.h":
    int detect_instruction_set()

SUPPORTED = ("baseline", "avx2", "avx512")[:detect_instruction_set() + 1]
ACTIVE = os.environ.get("FASTBN_ISA") or SUPPORTED[detect_instruction_set()]
if ACTIVE not in SUPPORTED:
    raise ImportError(f"FASTBN_ISA is {ACTIVE!r}, but this CPU runs only {', '.join(SUPPORTED)}")
ACTIVE_INDEX = SUPPORTED.index(ACTIVE)
