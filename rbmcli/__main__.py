"""The entry point of the `rbm` program."""

import gc


def run() -> None:
    """The `rbm` program."""
    # Imports make many objects and little garbage, so collecting it would slow a short command.
    gc.set_threshold(50_000)
    from .cli import main

    try:
        main(prog_name="rbm")
    finally:
        gc.freeze()  # so that exiting does not walk them all


if __name__ == "__main__":
    run()
