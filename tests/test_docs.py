"""The manual's links resolve, and its first experiment and readers run."""

import re
import shutil
from pathlib import Path

import pytest
from PIL import Image
from skimage import data
from support import manual
from support.manual import DOCS, command, run_page

from metamerlab import __version__
from metamerlab.formats.profile import update_profile
from metamerlab.formats.session import Attempt, Header
from metamerlab.formats.stimulus_set import Stimulus

PAGES = [DOCS.parent / "README.md", *sorted(DOCS.glob("*.md"))]


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(encoding="utf-8"), flags=re.M | re.S)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve(page):
    for file, anchor in re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", prose(page)):
        target = page.parent / file if file else page
        assert target.exists(), file
        assert not anchor or anchor in anchors(target), f"{file}#{anchor}"


def test_the_readme_lists_every_page():
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name}" not in prose(PAGES[0])] == []


def test_the_formats_page_names_every_key_and_its_readers_work(tmp_path, monkeypatch):
    named = set(re.findall(r"`(\w+)`", prose(DOCS / "formats.md")))
    keys = {*Header.model_fields, *Attempt.__struct_encode_fields__, *Stimulus.model_fields}
    assert keys <= named
    released = Path(__file__).parent / "formats" / "released" / __version__
    monkeypatch.chdir(shutil.copytree(released, tmp_path / "copy"))
    run_page("formats.md")


def do_the_readers_part(study):
    """Add a photograph, and shrink the images to 64 pixels and the design to a few of them."""
    Image.fromarray(data.coffee()).save(study / "photographs" / "IMG 0001.JPG")
    update_profile(study / "rig.toml", {"screen": {"width_px": 480, "height_px": 270}})
    text = (study / "protocol.toml").read_text(encoding="utf-8")
    for key, value in {
        "width_deg": "7",
        "height_deg": "7",
        "seeds": "2",
        "scales": "2\nmax_band_error = 0.05\nmax_log_error = 0.3\nmax_evaluations = 200",
        "scalings": "[0.3, 0.5, 1.0]",
        "gaps_ms": "[50, 50]",
    }.items():
        text = re.sub(rf"^{key} = .*", f"{key} = {value}", text, flags=re.MULTILINE)
    (study / "protocol.toml").write_text(text, encoding="utf-8")


def test_the_first_experiment(tmp_path, monkeypatch, capsys):
    def as_the_reader(line):
        verb = line.split()[0]
        done = command(line + {"build": " --workers 1", "plan": " --simulations 20"}.get(verb, ""))
        if verb == "init":
            do_the_readers_part(Path("study"))
        return done

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(manual, "command", as_the_reader)
    run_page("first-experiment.md")
    assert re.match(r"200 ms .*\n400 ms .*", capsys.readouterr().out)
    (fit,) = command("fit study/simulated --pool condition --json")["fits"]
    low, high = fit["critical_scaling_interval"]
    assert fit["n_trials"] == 96 and (low or 0) < 0.26 < high
    assert command("build study/protocol.toml --json")["unconverged"] == []
    for name in ("report.html", "stimuli-browse/index.html", "tables/trials.csv"):
        assert Path("study", name).stat().st_size > 1000
