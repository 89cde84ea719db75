"""Every feature beside its peers. Run it as `python -m benchmarks.grid [--short] [WORD...]`."""

import torch

# The rbms package asks for TorchScript, which PyTorch has dropped. Its functions run as they are.
torch.jit.script = lambda function: function
