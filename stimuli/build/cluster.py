"""Running jobs on Slurm, through submitit. The nodes must see the set's folder and photographs."""

import math
import shutil
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal

import submitit
import torch
from submitit.helpers import DelayedSubmission

from metamerlab.errors import InputError
from metamerlab.stimuli.build.jobs import Finished, Job, Worker
from metamerlab.stimuli.tensors import choose_device

MAX_TASKS = 500
"""Below Slurm's default limit on the size of an array."""
TASK_S = 600
"""Short jobs share a task until it takes about this long, which spares the scheduler."""
RETRIES = 2
GPU_SPEEDUP = 20
"""Over one core, for the time requested. An H100 does far better, but the GPU is unknown."""


def _has_ended(handle: "submitit.Job[None]") -> bool:
    """submitit takes some states of a live task for its end."""
    paused = handle.state.upper() in ("CONFIGURING", "SUSPENDED", "REQUEUE_HOLD", "RESIZING")
    return bool(handle.paths.result_pickle.exists() or (handle.done() and not paused))


class _Task:
    """Some jobs, as JSON. It resumes from their checkpoints, so requeuing it is enough."""

    def __call__(self, jobs: Sequence[str], threads: int, gpu: bool) -> None:
        torch.set_num_threads(threads)
        worker = Worker(choose_device("cuda" if gpu else "cpu"))
        failure = None
        for job in jobs:
            try:
                worker.run(Job.model_validate_json(job))
            except Exception as error:  # The other jobs still run.
                failure = error
        if failure:
            raise failure

    def checkpoint(self, *arguments: object) -> DelayedSubmission:
        return DelayedSubmission(self, *arguments)


@dataclass(frozen=True)
class Cluster:
    """What to ask of the scheduler. Time and memory are estimated from the jobs.

    ``kind="local"`` runs the same tasks as processes on this machine, to try a set-up.
    """

    kind: Literal["slurm", "local"] = "slurm"
    gpu: bool = False
    cpus: int = 4
    options: dict[str, str | bool] = field(default_factory=dict)
    """Further sbatch options without their dashes, such as ``{"partition": "long"}``."""
    poll_s: float = 2.0

    def batch(self, shape: tuple[int, int], bytes_each: int) -> int:
        """How many images one job should hold. A node's GPU is unknown, so 8 GiB is assumed."""
        return max(1, min(2**33 // bytes_each, 2**24 // math.prod(shape))) if self.gpu else 1

    def _seconds(self, job: Job) -> float:
        speedup = GPU_SPEEDUP if self.gpu else math.sqrt(self.cpus)
        return job.core_seconds * len(job.pieces) / speedup

    def _tasks(self, jobs: Sequence[Job]) -> list[list[Job]]:
        limit_s = max(TASK_S, sum(map(self._seconds, jobs)) / MAX_TASKS)
        tasks: list[list[Job]] = []
        taken_s = math.inf
        for job in jobs:
            if taken_s >= limit_s:
                tasks.append([])
                taken_s = 0
            tasks[-1].append(job)
            taken_s += self._seconds(job)
        return tasks

    def requests(self, jobs: Sequence[Job]) -> dict[str, object]:
        """The resources for each task, as submitit names them."""
        longest_s = max(sum(map(self._seconds, task)) for task in self._tasks(jobs))
        memory = max(job.memory_bytes for job in jobs)
        # Spelled as submitit spells its own, so that the user's replace them.
        options = {name.replace("-", "_"): value for name, value in self.options.items()}
        requests: dict[str, object] = {
            "name": "metamerlab",
            "timeout_min": 10 + math.ceil(4 * longest_s / 60),
            "mem_gb": math.ceil(1.3 * memory / 2**30) + (5 if self.gpu else 1),
            "cpus_per_task": self.cpus,
            "slurm_additional_parameters": options,
        }
        if self.gpu and not options.keys() & {"gres", "gpus"}:
            requests["gpus_per_node"] = 1
        if options.keys() & {"mem_per_cpu", "mem_per_gpu"}:
            del requests["mem_gb"]
        return requests

    def run(self, jobs: Sequence[Job], finished: Finished) -> None:
        """Submit the jobs and wait. Those that fail are submitted again, twice at most."""
        if self.kind == "slurm" and not shutil.which("sbatch"):
            raise InputError("There is no sbatch here. Run this on the cluster's login node.")
        for tries_left in range(RETRIES, -1, -1):
            if not jobs:
                break
            failed = []
            for job, error in self._attempt(jobs):
                if error and tries_left:
                    failed.append(job)
                else:
                    finished(job, error)
            jobs = failed

    def _attempt(self, jobs: Sequence[Job]) -> Iterator[tuple[Job, Exception | None]]:
        executor = submitit.AutoExecutor(jobs[0].folder / "logs", cluster=self.kind)
        executor.update_parameters(**self.requests(jobs))
        tasks = self._tasks(jobs)
        # Without the keys that were left unset, a node can tell which tolerances were stated.
        sent = [[job.model_dump_json(exclude_unset=True) for job in task] for task in tasks]
        try:
            with executor.batch():
                handles = [executor.submit(_Task(), texts, self.cpus, self.gpu) for texts in sent]
        except submitit.core.utils.FailedJobError as error:
            raise InputError(f"Slurm refused the jobs: {error}") from None
        waiting = list(zip(handles, tasks, strict=True))
        try:
            while waiting:
                time.sleep(self.poll_s)
                for handle, task in list(waiting):
                    ended = _has_ended(handle)
                    jobs[0].folder.touch()  # NFS would otherwise hide a new shard for a while.
                    for job in [job for job in task if ended or job.is_done()]:
                        task.remove(job)
                        lost = RuntimeError(f"see {handle.paths.stderr}")
                        yield job, None if job.is_done() else lost
                    if ended:
                        waiting.remove((handle, task))
        finally:
            for handle, _ in waiting:
                handle.cancel(check=False)
