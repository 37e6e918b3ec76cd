"""What a stored file holds, whichever of our formats it is."""

from collections import Counter
from pathlib import Path

from metamerlab.errors import InputError
from metamerlab.formats.gaze_samples import read_gaze_samples
from metamerlab.formats.learned import is_learned, read_learned
from metamerlab.formats.profile import read_profile
from metamerlab.formats.protocol import read_protocol
from metamerlab.formats.schema import load_toml
from metamerlab.formats.session import Attempt, open_log
from metamerlab.formats.stimulus_set import StimulusSet


def inspect(path: Path | str) -> dict[str, object]:
    """Read a whole protocol, profile, stimulus set, model, log or gaze file, and describe it.

    Reading it checks it: every image of a set is compared with its hash.
    """
    path = Path(path)
    readers = {".toml": _toml, ".h5": _hdf5, ".hdf5": _hdf5, ".jsonl": _log, ".gaze": _gaze}
    if path.is_dir():
        raise InputError(f"{path}: this is a folder. Name a file in it ({', '.join(readers)}).")
    if not path.is_file():
        raise InputError(f"{path}: no such file. Check the path.")
    if path.suffix.lower() not in readers:
        raise InputError(f"{path}: not one of our files, which end in {', '.join(readers)}.")
    return readers[path.suffix.lower()](path)


def _toml(path: Path) -> dict[str, object]:
    is_profile = "screen" in map(str.lower, load_toml(path))
    return (read_profile if is_profile else read_protocol)(path).model_dump(mode="json")


def _hdf5(path: Path) -> dict[str, object]:
    if not is_learned(path):
        return _set(path)
    model = read_learned(path)
    shapes = {name: list(array.shape) for name, array in model.arrays.items()}
    return model.header.model_dump(mode="json") | {"arrays": shapes}


def _set(path: Path) -> dict[str, object]:
    with StimulusSet(path) as stored:
        for key in stored.stimuli:
            stored.image(key)
        qualities = [s.quality for s in stored.stimuli.values() if s.quality]
        return stored.header.model_dump(mode="json") | {
            "images": len(stored.stimuli),
            "unconverged": sum(not quality.converged for quality in qualities),
            "near_copies": sum(quality.near_copy for quality in qualities),
            "notes": list(stored.notes()),
            "index": [s.model_dump(mode="json") for s in stored.stimuli.values()],
        }


def _log(path: Path) -> dict[str, object]:
    header, records = open_log(path)
    attempts: Counter[str] = Counter()
    events: Counter[str] = Counter()
    flips = 0
    for record in records:
        if isinstance(record, Attempt):
            attempts[record.outcome] += 1
            flips += len(record.flips_s)
        else:
            events[record.kind] += 1
    tallies = {"attempts": dict(attempts), "events": dict(events), "flips": flips}
    return header.model_dump(mode="json") | tallies


def _gaze(path: Path) -> dict[str, object]:
    gaze = read_gaze_samples(path)
    return gaze.header.model_dump(mode="json") | {"samples": len(gaze.samples)}
