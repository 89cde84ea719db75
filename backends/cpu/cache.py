"""Compiles each kernel once, and afterwards loads its machine code."""

import contextlib
import functools
import gzip
import hashlib
import importlib
import logging
import os
import threading
import time
import zlib
from pathlib import Path
from typing import Any

import llvmlite
import llvmlite.binding as llvm
import platformdirs

from .layout import FEATURES, PROCESSOR

_log = logging.getLogger(__name__)
_lock = threading.Lock()
_engines: list[Any] = []  # an engine owns its machine code, so none is ever dropped
_ENTRY = "rbm_kernel"
_SECONDS_KEPT_UNUSED = 30 * 24 * 3600

if hasattr(os, "register_at_fork"):
    # A fork waits for a compilation, or the child would inherit locks that nobody will release.
    os.register_at_fork(
        before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
    )


@functools.cache
def load_kernel(module: str, name: str, *arguments: object) -> int:
    """The address of the kernel that `kernels.<module>.<name>(*arguments)` compiles."""
    root = Path(os.environ.get("RBM_CACHE_DIR") or platformdirs.user_cache_dir("rbmcli"))
    with _lock:
        key = hashlib.sha256(repr((_fingerprint(), module, name, arguments)).encode()).hexdigest()
        path, code = root / "kernels" / f"{name}-{key[:32]}.o.gz", b""
        with contextlib.suppress(OSError, EOFError, zlib.error):
            code = gzip.decompress(path.read_bytes())  # for its checksum
            os.utime(path)  # marks it as in use
        if not code:
            _before_compiling(path.parent)
            source = importlib.import_module(f".kernels.{module}", __package__)
            code = _machine_code(getattr(source, name)(*arguments))
            _keep(code, path)
        engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), _target())
        engine.add_object_file(llvm.ObjectFileRef.from_data(code))
        engine.finalize_object()
        _engines.append(engine)
        return int(engine.get_function_address(_ENTRY))


@functools.cache
def _fingerprint() -> str:
    """Changes with the processor, the compiler, and any source that a kernel is made from."""
    sources = sorted(path.read_bytes() for path in Path(__file__).parent.rglob("*.py"))
    machine = llvm.get_process_triple(), PROCESSOR, FEATURES.flatten()
    return hashlib.sha256(repr((machine, llvmlite.__version__)).encode().join(sources)).hexdigest()


@functools.cache
def _before_compiling(folder: Path) -> None:
    """Say so, and delete the kernels that have long gone unused, as those of old versions do."""
    _log.info("Compiling kernels for this processor. They are cached.")
    with contextlib.suppress(OSError):
        for path in folder.glob("*-*.o.*"):
            if path.stat().st_mtime < time.time() - _SECONDS_KEPT_UNUSED:
                path.unlink()


def _target() -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(
        cpu=PROCESSOR, features=FEATURES.flatten(), opt=3, jit=True
    )


def _machine_code(function: Any) -> bytes:
    module, target = llvm.parse_assembly(str(function.module)), _target()
    module.get_function(function.name).name = _ENTRY
    module.triple, module.data_layout = target.triple, str(target.target_data)
    builder = llvm.create_pass_builder(target, llvm.create_pipeline_tuning_options(1))
    builder.getModulePassManager().run(module, builder)
    return bytes(target.emit_object(module))


def _keep(code: bytes, path: Path) -> None:
    # Where nothing can be written, each process compiles for itself.
    with contextlib.suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_suffix(f".{os.getpid()}")
        draft.write_bytes(gzip.compress(code))
        draft.replace(path)
