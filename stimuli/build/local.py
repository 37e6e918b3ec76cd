"""Running jobs on this machine: threads for each GPU, or for each share of the cores."""

import math
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass
from queue import SimpleQueue

import psutil
import torch

from metamerlab.stimuli.build.jobs import Finished, Job, Worker
from metamerlab.stimuli.synthesis.memory import reusing_memory
from metamerlab.stimuli.tensors import choose_device

CPU_BATCH_PIXELS = 2**17
"""On a CPU, batching pays only while calling torch costs as much as its arithmetic."""
GPU_BATCH_PIXELS = 2**24
"""Enough to fill a large GPU. More would only wait longer for the slowest image."""
GPU_WORKERS = 2
"""For each GPU with room. One keeps it busy while the other makes windows or writes files."""


class _Stopped(Exception):
    pass


@dataclass(frozen=True)
class Local:
    """How this machine is shared out. Torch and the kernels release the GIL, so threads serve."""

    devices: tuple[torch.device, ...]
    threads: int
    """For each worker."""

    @classmethod
    def plan(cls, device: str | None, workers: int | None, images: int, bytes_each: int) -> "Local":
        """Share the machine for a protocol of this many images.

        The plan does not depend on what is already built or on free memory, so a resumed build
        uses as many threads as the first did, and gives the same pixels.
        """
        chosen = choose_device(device)
        cores = torch.get_num_threads()
        if chosen.type == "cuda":
            indices = range(torch.cuda.device_count()) if chosen.index is None else [chosen.index]
            gpus = tuple(torch.device("cuda", index) for index in indices)
            fitting = int(0.6 * min(torch.cuda.mem_get_info(gpu)[1] for gpu in gpus) // bytes_each)
            devices = (gpus * (workers or max(1, min(GPU_WORKERS, fitting))))[:workers]
        else:
            fitting = int(0.6 * psutil.virtual_memory().total // bytes_each)
            devices = (chosen,) * (workers or max(1, min(cores, images, fitting)))
        return cls(devices, max(1, cores // len(devices)))

    def batch(self, shape: tuple[int, int], bytes_each: int) -> int:
        """How many images one job should hold."""
        if self.devices[0].type == "cpu":
            return max(1, CPU_BATCH_PIXELS // math.prod(shape))
        free = min(torch.cuda.mem_get_info(x)[0] // self.devices.count(x) for x in self.devices)
        return max(1, min(GPU_BATCH_PIXELS // math.prod(shape), int(0.8 * free // bytes_each)))

    @reusing_memory()
    def run(self, jobs: Sequence[Job], finished: Finished) -> None:
        """Run every job, whichever fail. An interrupt stops them at their next evaluation."""
        if len(self.devices) > 1:
            self._run_in_threads(jobs, finished)
            return
        worker = Worker(self.devices[0])  # In this thread, where an interrupt stops any maker.
        for job in jobs:
            try:
                worker.run(job)
            except Exception as error:
                finished(job, error)
            else:
                finished(job, None)

    def _run_in_threads(self, jobs: Sequence[Job], finished: Finished) -> None:
        idle: SimpleQueue[Worker] = SimpleQueue()
        for device in self.devices:
            idle.put(Worker(device))
        stop = threading.Event()
        threads_before = torch.get_num_threads()

        def heed(*_: object) -> None:
            if stop.is_set():
                raise _Stopped

        def work(job: Job) -> None:
            torch.set_num_threads(self.threads)
            worker = idle.get()
            try:
                worker.run(job, heed)
            finally:
                idle.put(worker)

        pool = ThreadPoolExecutor(len(self.devices))
        try:
            running = {pool.submit(work, job): job for job in jobs}
            for future in as_completed(running):
                finished(running.pop(future), future.exception())
        finally:
            stop.set()
            pool.shutdown(cancel_futures=True)
            torch.set_num_threads(threads_before)
