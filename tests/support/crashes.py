"""Killing sessions at random moments, for the test and the longer benchmark."""

import multiprocessing
import time

from metamerlab.formats.gaze_samples import read_gaze_samples
from metamerlab.formats.session import is_finished, read_session
from support.fake_eyelink import pylink  # noqa: F401  Loaded once, before the forks.
from support.rigs import QUICK, bench, design_counts, write_experiment


def _session(protocol, told):
    with bench(protocol) as parts:
        parts.eyelink(setattr)
        parts.progress = lambda status: told.send(status.done)
        told.send(0)
        parts.run(real_time=True)


def kill_until_complete(folder, rng, repeats=8, **sections):
    """Kill and resume one session until it ends, checking the files. Returns how many kills."""
    protocol = write_experiment(folder, timing=QUICK, blocks={"repeats": repeats}, **sections)
    forks, kills, before = multiprocessing.get_context("fork"), 0, ()
    while True:
        hear, tell = forks.Pipe(duplex=False)
        child = forks.Process(target=_session, args=(protocol, tell))
        child.start()
        done = hear.recv()
        tell.close()
        # Some kills fall in the start-up and the fetching of old recordings, and most in trials.
        try:
            for _ in range(rng.integers(8)):
                done = hear.recv()
            time.sleep(rng.uniform(0, 0.02))
            child.kill()
            while True:
                done = hear.recv()
        except EOFError:
            child.join()
        assert child.exitcode in (0, -9)
        kills += child.exitcode == -9
        if not (logs := list(folder.glob("sessions/sub-*.jsonl"))):
            continue
        session = read_session(*logs)
        assert session.attempts[: len(before)] == before
        assert sum(design_counts(session.attempts).values()) >= done
        before = session.attempts
        if is_finished(session.events):
            break
    assert list(design_counts(session.attempts).values()) == [repeats // 2] * 12
    for attempt in (a for a in session.attempts if a.outcome == "completed"):
        answered = [reply.question for reply in attempt.replies if reply.response is not None]
        assert answered == [question.name for question in session.header.asked if not question.own]
    samples = read_gaze_samples(session.path).samples
    for attempt in session.attempts:
        time_s = samples["time_s"][slice(*attempt.gaze_rows)]
        assert abs(time_s[-1] - attempt.flips_s[-1]) < 0.02
        assert abs(time_s[0] - attempt.flips_s[0]) < 0.15
    fetched = {path.read_bytes() for path in folder.glob("sessions/*.edf")}
    assert fetched == {path.read_bytes() for path in folder.glob("host/*.EDF")} - {b""}
    return kills
