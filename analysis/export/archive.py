"""A whole study as one zip file with checksums, which `fit` and `report` read."""

import glob
import hashlib
import os
import zipfile
from collections.abc import Iterable, Mapping
from pathlib import Path

from metamerlab.analysis.export.sessions import Warn, chosen_logs, read_checked
from metamerlab.analysis.trials.archives import FORMAT, SUMS, VERSION, is_zip
from metamerlab.analysis.trials.procedures import protocol_files
from metamerlab.analysis.trials.where import Where
from metamerlab.errors import InputError
from metamerlab.experiment.selection import select
from metamerlab.formats.files import replacing
from metamerlab.formats.gaze_samples import gaze_path
from metamerlab.formats.session import Header
from metamerlab.formats.stimulus_set import StimulusSet, digest
from metamerlab.formats.stimulus_set.store import earlier_sets
from metamerlab.progress import Progress


def export_archive(
    data: Iterable[Path | str],
    out: Path | str,
    *,
    where: Where | None = None,
    progress: Progress | None = None,
    warn: Warn | None = None,
) -> list[Path]:
    """Write logs with their recordings, stimulus sets, protocols and rig profile to a zip file.

    The files keep their places relative to each other. The result holds the archive's path.
    """
    out = Path(out) if is_zip(Path(out)) else Path(f"{out}.zip")
    if out.exists():
        raise InputError(
            f"{out}: this exists, and an archive is never replaced. Give another --out."
        )
    logs = chosen_logs(data, where, warn)
    files = sorted(_files(logs, warn or (lambda _: None)))
    if odd := [path for path in files if not path.name.isprintable()]:
        raise InputError(f"{odd[0]!r}: a list of checksums cannot hold this name. Rename the file.")
    root = Path(os.path.commonpath([path.parent for path in files]))
    lines = [f"{FORMAT} {VERSION}"]
    with replacing(out) as temporary, zipfile.ZipFile(temporary, "w") as zipped:
        for done, path in enumerate(files, 1):
            name = path.relative_to(root).as_posix()
            lines.append(f"{_add(zipped, path, name)}  {name}")
            if progress:
                progress(done, len(files))
        zipped.writestr(SUMS, "\n".join([*lines, ""]))
    return [out]


def _files(logs: Mapping[Path, Header], warn: Warn) -> set[Path]:
    files: set[Path] = set()
    sets: dict[tuple[Path, str], Header] = {}
    for path, header in logs.items():
        session, log = read_checked(path, warn), path.resolve()
        if (
            any(a.gaze_rows and a.gaze_rows[1] for a in session.attempts)
            and not gaze_path(log).is_file()
        ):
            warn(f"{gaze_path(path)} was not found, so the archive lacks this session's gaze.")
        # Its gaze, and the tracker's own recordings.
        beside = log.parent.glob(f"{glob.escape(log.stem)}[._]*")
        files |= {log, *(x for x in beside if x.is_file() and x.suffix.lower() != ".jsonl")}
        named = Path(header.stimulus_set.replace("\\", "/"))
        if named.is_absolute():  # As between two drives. No copy of the log could find it.
            warn(f"{named} is not on the drive of {path}, so the archive lacks the stimuli.")
        else:
            sets[(log.parent / named).resolve(), header.stimulus_hash] = header
        for protocol in protocol_files(path, header):
            files |= {
                x.resolve() for x in (protocol, protocol.with_name("rig.toml")) if x.is_file()
            }
    for (path, _), header in sets.items():
        if not path.is_file():
            warn(f"{path} was not found, so the archive lacks the stimuli.")
            continue
        files |= {path, *earlier_sets(path)}
        if not _holds(path, header):
            warn(f"{path} no longer holds the very pixels that {header.observer} saw.")
    return files


def _holds(path: Path, header: Header) -> bool:
    with StimulusSet(path) as stored:
        try:
            return digest(select(header.protocol.stimuli, stored).stimuli) == header.stimulus_hash
        except InputError:
            return False


def _add(zipped: zipfile.ZipFile, path: Path, name: str) -> str:
    """Copy a file in, and return the checksum of the very bytes that were copied."""
    member = zipfile.ZipInfo.from_file(path, name, strict_timestamps=False)
    member.compress_type = zipfile.ZIP_STORED if path.suffix == ".h5" else zipfile.ZIP_DEFLATED
    total = hashlib.sha256()
    with path.open("rb") as source, zipped.open(member, "w") as target:
        while block := source.read(2**20):
            total.update(block)
            target.write(block)
    return total.hexdigest()
