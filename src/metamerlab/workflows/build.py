"""Building a protocol's stimuli, here or on a cluster."""

from pathlib import Path
from typing import Literal

from metamerlab.errors import InputError
from metamerlab.progress import Progress
from metamerlab.rig.checks.overview import check_before_building
from metamerlab.stimuli import build as stage
from metamerlab.workflows.keywords import Words, check_choice, check_least, several

Scheduler = Literal["local", "slurm"]


def build(
    protocol: Path | str,
    *,
    rig: Path | str | None = None,
    stimuli: Path | str | None = None,
    device: str | None = None,
    workers: int | None = None,
    cluster: Scheduler = "local",
    cpus: int = 4,
    sbatch: Words = None,
    checkpoint_s: float = 120,
    allow_code: bool = False,
    progress: Progress | None = None,
) -> stage.Built:
    """Make the stimuli that a protocol's set lacks. If it is stopped, call it again.

    With ``cluster="slurm"``, each task asks for `cpus`, for a GPU if `device` is cuda, and for
    whatever `sbatch` adds, such as ``"partition=long"``. `stimuli.build.build` describes the rest.
    """
    check_choice("--cluster", cluster, Scheduler)
    check_least("--workers", workers, 1)
    check_least("--cpus", cpus, 1)
    if sbatch and cluster != "slurm":
        raise InputError("--sbatch has no effect without --cluster slurm.")
    asked = (option.lstrip("-").partition("=") for option in several(sbatch))
    options = {name: value or True for name, _, value in asked}
    slurm = stage.Cluster(gpu=(device or "").startswith("cuda"), cpus=cpus, options=options)
    return stage.build(
        protocol,
        rig=rig,
        stimuli=stimuli,
        device=device,
        workers=workers,
        cluster=slurm if cluster == "slurm" else None,
        checkpoint_s=checkpoint_s,
        allow_code=allow_code,
        progress=progress,
        vet=check_before_building,
    )
