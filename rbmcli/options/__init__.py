"""The declaration of every option: one `OptionSpec` each.

The command line, the keywords of the Python calls, validation, the applicability table and
docs/commands.md are derived from these. `rbm --help` imports this package, so its modules must not
import NumPy at module level.
"""
