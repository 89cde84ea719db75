"""The kernels: Python functions that write LLVM code as they run.

Arithmetic on a `Value` emits its instruction, `for i in loop_range(...)` a loop, and `with if_then(...)` a
branch. Python's own loops and tests are settled as the kernel is written, so `range` unrolls.
"""
