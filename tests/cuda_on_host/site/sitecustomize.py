"""With this directory on PYTHONPATH, "gpu" means the stand-in in every Python process."""

import importlib.abc
import importlib.util
import operator
import sys


class _InstallAfterImport(importlib.abc.MetaPathFinder):
    """Defers the stand-in until `rbmcli.backends` is imported, so that other processes start quickly."""

    def find_spec(self, name, path, target=None):
        if name != "rbmcli.backends":
            return None
        sys.meta_path.remove(self)
        spec = importlib.util.find_spec(name)
        execute_module = spec.loader.exec_module

        def execute_then_install(module):
            execute_module(module)
            from tests import cuda_on_host

            cuda_on_host.install(operator.setitem, setattr)

        spec.loader.exec_module = execute_then_install
        return spec


sys.meta_path.insert(0, _InstallAfterImport())
