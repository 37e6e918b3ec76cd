import errno
import os
import sys

import numpy as np
import pytest
from support.asc import asc_block

from metamerlab.cli import app
from metamerlab.formats.files import replacing


def fill_the_disk(path):
    with replacing(path) as temporary:
        temporary.write_text("half")
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def test_a_full_disk_is_named_and_the_earlier_file_kept(tmp_path, monkeypatch, capsys):
    path = tmp_path / "a.csv"
    path.write_text("earlier")
    monkeypatch.setattr(app, "app", lambda **_: fill_the_disk(path))
    with pytest.raises(SystemExit, match="2"):
        app.main()
    assert capsys.readouterr().err.startswith(f"Error: {path}: the disk is full.")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["earlier"]


def test_an_error_about_another_file_keeps_its_name(tmp_path):
    with pytest.raises(FileNotFoundError, match="absent"), replacing(tmp_path / "a.csv"):
        (tmp_path / "absent").read_text()


def limit_file_size():
    import resource

    resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no limit on a file's size")
@pytest.mark.parametrize("arguments", ["export a.asc --out out", "gaze a.asc --plot out.pdf"])
def test_a_write_that_really_fails_names_the_output(tmp_path, cli, monkeypatch, arguments):
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")  # It would be cut short, and kept.
    (tmp_path / "a.asc").write_text(asc_block(0, {"LEFT": np.ones((500, 3))}))
    done = cli(*arguments.split(), status=2, cwd=tmp_path, preexec_fn=limit_file_size)
    assert f"Error: {arguments.split()[-1]}: the disk is full" in done.stderr
    assert [path.name for path in tmp_path.rglob("*") if path.is_file()] == ["a.asc"]
