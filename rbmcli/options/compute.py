"""The options that choose where and how to compute."""

from typing import Annotated, TypedDict

from .spec import Group, OptionSpec


class Compute(TypedDict, total=False):
    """The options of every call that computes."""

    device: Annotated[
        str,
        OptionSpec(
            "Device to compute on.",
            str,
            default="auto",
            metavar="auto|cpu|gpu|gpu:N",
            group=Group.COMPUTE,
        ),
    ]
    threads: Annotated[
        int | None,
        OptionSpec(
            "Number of CPU threads.",
            int,
            default_text="all usable cores",
            minimum=1,
            group=Group.COMPUTE,
        ),
    ]
    precision: Annotated[
        str,
        OptionSpec(
            "Lowest precision allowed for matrix multiplication operands.",
            default="bfloat16",
            choices=("bfloat16", "tf32", "float32"),
            group=Group.COMPUTE,
        ),
    ]
