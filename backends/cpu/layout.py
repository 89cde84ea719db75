"""The sizes that the kernels and the code that launches them agree on."""

import os

import llvmlite.binding as llvm

PROCESSOR, FEATURES = llvm.get_host_cpu_name(), llvm.get_host_cpu_features()
IS_X86 = bool(FEATURES.get("sse2"))

# RBM_PROCESSOR builds for a lesser x86 processor than this one.
_LESSER = {"generic": ("x86-64", ["sse2"]), "avx2": ("haswell", ["sse2", "avx", "avx2", "fma"])}
if IS_X86 and (_lesser := _LESSER.get(os.environ.get("RBM_PROCESSOR", ""))):
    PROCESSOR, FEATURES = _lesser[0], llvm.FeatureMap({x: FEATURES[x] for x in _lesser[1]})

_INT16_FEATURES = {8: "avx2", 16: "avx512bw"}

LANES = 16 if FEATURES.get("avx512f") else 8 if FEATURES.get("avx") else 4
"""Floats in one vector register."""

HAS_INT16_MATMUL = IS_X86 and (LANES == 4 or bool(FEATURES.get(_INT16_FEATURES[LANES])))
"""Whether one instruction multiplies pairs of int16 and adds them, in a whole register.

Then int16 operands are at least as fast as float32. On Arm their multiplication can be slower.
"""

TILE_ROWS = 6
TILE_COLUMNS = 64 if LANES == 16 else 16
"""A dense product keeps TILE_ROWS x TILE_COLUMNS sums in registers."""

PANEL = 64
SLICE = 128 if LANES == 16 else 112
"""The right operand is packed SLICE words deep by PANEL columns at a time, to stay in the L1 cache."""

PACKED_SLICE_FLOATS = (1 + SLICE) * PANEL
"""A row of scales, and then the words."""

DEPTH_BLOCK = 16 * SLICE
ROW_BLOCK = 1056
"""The most of a left operand that one launch takes."""

ROW_GROUP = 48
"""Rows of the left operand that one task packs: whole tiles, and whole registers."""

PACKED_WORDS = ROW_BLOCK * DEPTH_BLOCK
SHARED_FLOATS = 3 * PACKED_WORDS + 3 * PACKED_WORDS // SLICE
LARGEST_GROUP = 2**16
OWN_FLOATS = 4 * (LARGEST_GROUP + 2 * LANES) * LANES

COUNTER_STEP = 16
"""Between the scheduler's counters, so that each has its own cache line."""
