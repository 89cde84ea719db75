"""Recognises a launcher such as mpiexec or srun, and joins the ranks that it started."""

import os

from .base import DeviceError
from .team import Team

# Set by Open MPI, by MPICH and Intel MPI, by MVAPICH, and by srun. A plain sbatch script has none.
_LAUNCHERS = (
    ("OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_RANK"),
    ("PMI_SIZE", "PMI_RANK"),
    ("MV2_COMM_WORLD_SIZE", "MV2_COMM_WORLD_RANK"),
    ("SLURM_STEP_NUM_TASKS", "SLURM_PROCID"),
)

ALONE = "If the copies are separate jobs, set RBM_MPI=0."
_INTERACTIVE_STEP = "4294967290"  # Slurm's number for the shell of salloc


def launched() -> tuple[int, int]:
    """This process's rank, and how many a launcher started. The innermost launcher decides."""
    found = os.environ
    # A terminal's step runs one shell, whatever it was allotted; but mpiexec may run inside it.
    # The tasks of an srun inside it inherit its port, but have no terminal.
    is_terminal = found.get("SLURM_STEP_ID") == _INTERACTIVE_STEP or (
        "SLURM_PTY_PORT" in found and _has_terminal()
    )
    is_nested = any(
        name in found for name in ("OMPI_COMM_WORLD_SIZE", "MPI_LOCALNRANKS", "MV2_COMM_WORLD_SIZE")
    )
    if found.get("RBM_MPI") == "0" or (is_terminal and not is_nested):
        return 0, 1
    for size, rank in _LAUNCHERS:
        if size in found:
            return int(found.get(rank, 0)), int(found[size])
    return 0, 1


def _has_terminal() -> bool:
    try:
        os.close(os.open(os.ctermid(), os.O_RDONLY))
    except OSError:
        return False
    return True


def join_team() -> Team:
    size = launched()[1]
    if size == 1:
        return Team()
    try:
        from .mpi import MpiTeam
    except (ImportError, RuntimeError) as error:
        raise DeviceError(
            f"A launcher started {size} copies, and they cannot work together without mpi4py and an MPI "
            f"library. Reinstall rbmcli with its mpi extra. {ALONE}"
        ) from error
    team = MpiTeam()
    if team.size != size:
        raise DeviceError(
            f"A launcher started {size} copies, but MPI sees {team.size}. Use the mpiexec of the library "
            f"that mpi4py loads, or give srun the right --mpi. {ALONE}"
        )
    return team
