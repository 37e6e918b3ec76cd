import re
import tomllib

from support.manual import DOCS, run_page

from metamerlab.formats.protocol import AnalysisSettings, Protocol
from metamerlab.formats.protocol.models import ModelSettings
from metamerlab.formats.protocol.stimuli import StimulusSettings


def test_the_examples_of_the_models_page_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (synth,) = run_page("models.md")
    assert "metamer.npy: converged" in synth.stdout


def test_the_protocol_reference_is_valid_and_names_every_key():
    page = (DOCS / "protocol.md").read_text(encoding="utf-8")
    Protocol.model_validate(tomllib.loads(re.search(r"```toml\n(.*?)```", page, re.S)[1]))
    page += (DOCS / "levels.md").read_text(encoding="utf-8")
    for record in (StimulusSettings, ModelSettings, AnalysisSettings):
        assert [key for key in record.model_fields if not re.search(rf"[`.]{key}\b", page)] == []
