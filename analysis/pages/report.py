"""The results page: one self-contained HTML file."""

import tempfile
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from metamerlab.analysis.comparison import comparable
from metamerlab.analysis.exclusions import Criteria
from metamerlab.analysis.fitting import Fitted
from metamerlab.analysis.pages import figures, quality, sections
from metamerlab.analysis.pages.exporting import check_folder, write_files
from metamerlab.analysis.pages.gallery import shelves
from metamerlab.analysis.pages.items import Listing, Plot, Section
from metamerlab.analysis.pages.methods import counted, methods
from metamerlab.analysis.pages.rendering import data_url, refuse_other_page, render
from metamerlab.analysis.pages.shown import errors_as_shown, shown_section
from metamerlab.analysis.results import Results, analyze, summary, with_comparisons
from metamerlab.analysis.trials import Data, Roles, Trials, read_trials
from metamerlab.analysis.trials.grouping import Columns, as_list, groups
from metamerlab.analysis.trials.where import Where
from metamerlab.errors import InputError
from metamerlab.formats.tables import write_table
from metamerlab.progress import Progress

MAX_GROUPS = 60


@dataclass(frozen=True)
class Report:
    """What `write_report` wrote, and what it found."""

    path: Path
    results: Results
    exported: tuple[Path, ...]

    @property
    def fits(self) -> tuple[Fitted, ...]:
        """One for each observer and condition."""
        return self.results.fits

    def __repr__(self) -> str:
        text = f"Wrote {self.path}"
        if self.exported:
            text += f", and {len(self.exported)} files in {self.exported[0].parent}"
        trials = self.results.trials
        return f"{trials.selection}\n{text}" if trials.selected else text


def write_report(
    data: Data,
    out: Path | str | None = None,
    *,
    stimuli: Path | str | None = None,
    export: Path | str | None = None,
    task: str | None = None,
    where: Where | None = None,
    column: Roles | None = None,
    by: Columns = (),
    pool: Columns = (),
    lapse: float | None = None,
    link: str | None = None,
    compare: str | None = None,
    reference: object = None,
    hierarchical: bool = False,
    draws: int = 1000,
    level: str | None = None,
    shape: str | None = None,
    chance: float | None = None,
    criterion: float | None = None,
    seed: int = 0,
    rng: np.random.Generator | None = None,
    progress: Progress | None = None,
    **limits: Any,
) -> Report:
    """Analyze the data, and write the page.

    The keywords from `task` on are those of `results.analyze`, which makes the estimates.
    Conditions are compared by default, where there are several.

    Parameters
    ----------
    out
        The page, by default ``report.html`` beside the data. It replaces an earlier report, and
        no other page.
    stimuli
        The stimulus set to show, if not the one that the logs name.
    export
        A folder for every figure as PDF and SVG, and every table as CSV. They replace those of an
        earlier report.
    """
    trials = read_trials(
        data, task=task, where=where, criteria=Criteria(**limits), level=level, roles=column,
        columns=as_list(by, pool, compare),
    )  # fmt: skip
    beside = trials.files[0].resolve().parent if trials.files else Path()
    out = Path(out or beside / "report.html")
    if out.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"{out}: a report is a web page. End its name in .html.")
    refuse_other_page("report.html", out, "Give --out another name.")
    by, pool = ([trials.column(name) for name in as_list(names)] for names in (by, pool))
    along = trials.column(compare) if compare else "condition"
    count = len(groups(trials, by, pool, each_observer="observer" in by))
    if count > MAX_GROUPS:
        raise InputError(
            f"{trials.source}: {count} groups are too many for one page (the limit is "
            f"{MAX_GROUPS}). Divide by fewer columns, or get a table from `fit --csv`."
        )
    results = analyze(
        trials, by=by, pool=pool, lapse=lapse, link=link, compare=compare,
        reference=reference if compare or hierarchical else None, hierarchical=hierarchical,
        draws=draws, level=level, shape=shape, chance=chance, criterion=criterion, seed=seed,
        rng=rng, progress=progress,
    )  # fmt: skip
    wanted = not results.comparisons and along in trials.rows and along not in pool
    if wanted and comparable(trials, along, by, pool):
        results = with_comparisons(results, along, reference)
    kinds = [results.of_kind(fitter) for fitter in results.fitters]
    given = Path(stimuli) if stimuli else None
    gallery, cautions = shelves(trials, given)
    shown = errors_as_shown(trials, given)
    with figures.style(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # The tables spell such labels out.
        parts = [shown_section(shown)]
        for kind in kinds:
            parts += sections.sections(kind, along)
        parts.append(quality.gaze_and_timing(trials))
        parts.append(quality.exclusions_and_checks(trials, results.checks))
        parts = [part for part in parts if part.items]
        files = _files(parts, with_pdf=export is not None)
    exported = [Path(export) / name for name in files] if export else []
    summary.refuse_overwrite([out], trials.files)
    if export:
        check_folder(Path(export), files, trials.files)
        write_files(Path(export), files)
    media = {"svg": "image/svg+xml", "csv": "text/csv", "pdf": "application/pdf"}
    render(
        "report.html",
        out,
        heading=", ".join(dict.fromkeys(log.header.protocol.name for log in trials.logs))
        or ", ".join(path.name for path in trials.files)
        or "Results",
        facts=[*_facts(trials), *map(str, trials.selected)],
        banners=_banners(trials),
        cards=[card for kind in kinds for card in sections.headlines(kind)],
        sections=parts,
        files={name: data_url(content, media[name[-3:]]) for name, content in files.items()},
        gallery=gallery,
        cautions=cautions,
        methods=methods(results, gallery, shown),
        summary=summary,
        noun="stimuli" if "level_name" in trials.rows else "metamers",
    )
    return Report(out, results, tuple(exported))


def _files(parts: Sequence[Section], *, with_pdf: bool) -> dict[str, bytes]:
    files: dict[str, bytes] = {}
    kinds = ("svg", "pdf") if with_pdf else ("svg",)
    with tempfile.TemporaryDirectory() as folder:
        for item in (item for part in parts for item in part.items):
            if isinstance(item, Plot):
                names = [f"{item.name}.{kind}" for kind in kinds]
                files.update(zip(names, figures.save(item.figure, kinds), strict=True))
            elif isinstance(item, Listing):
                write_table(path := Path(folder, f"{item.name}.csv"), item.data)
                files[path.name] = path.read_bytes()
    return files


def _facts(trials: Trials) -> list[str]:
    rows = trials.rows
    nouns = {"observer": "observer", "session_id": "session", "image": "image"}
    sizes = [counted(rows[name].nunique(), noun) for name, noun in nouns.items() if name in rows]
    return [counted(int(rows["n_trials"].sum()), "trial"), *sizes]


def _banners(trials: Trials) -> list[str]:
    banners = []
    for name, meaning in (
        ("simulated", "no person gave these answers"),
        ("pilot", "the rig's checks were relaxed"),
    ):
        if name in trials.rows and trials.rows[name].any():
            some = not trials.rows[name].all()
            banners.append(
                f"Some of these data are {name} data. They are fitted apart from the rest."
                if some
                else f"{name.capitalize()} data: {meaning}."
            )
    return banners
