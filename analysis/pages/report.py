"""The results page: one self-contained HTML file."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from metamerlab.analysis.comparison import comparable
from metamerlab.analysis.exclusions import Criteria
from metamerlab.analysis.fitting import Fitted
from metamerlab.analysis.hierarchical.priors import Prior
from metamerlab.analysis.pages import quality, sections
from metamerlab.analysis.pages.design import counted
from metamerlab.analysis.pages.exporting import check_folder, write_files
from metamerlab.analysis.pages.files import panel_files, table_file, whole_files
from metamerlab.analysis.pages.gallery import shelves
from metamerlab.analysis.pages.items import Listing, Plot
from metamerlab.analysis.pages.likeness import likeness_section, likeness_shown
from metamerlab.analysis.pages.methods import methods
from metamerlab.analysis.pages.rendering import data_url, refuse_other_page, render
from metamerlab.analysis.pages.shown import errors_as_shown, shown_section
from metamerlab.analysis.results import Results, analyze, summary, with_comparisons
from metamerlab.analysis.results.headlines import Headline, headlines
from metamerlab.analysis.trials import Data, Roles, Trials, read_trials, titles
from metamerlab.analysis.trials.archives import root_of
from metamerlab.analysis.trials.grouping import Columns, as_list, groups
from metamerlab.analysis.trials.sources import MEASURES
from metamerlab.analysis.trials.where import Where
from metamerlab.errors import InputError
from metamerlab.progress import Progress
from metamerlab.psychometric import LinkFunction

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

    def table(self, name: str = "fits") -> pd.DataFrame:
        """As `Results.table`."""
        return self.results.table(name)

    def plot(self, ax: Any = None, what: str = "curves", **labels: object) -> Any:
        """As `Results.plot`."""
        return self.results.plot(ax, what, **labels)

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
    question: str | None = None,
    by: Columns = (),
    pool: Columns = (),
    lapse: float | None = None,
    link: str | LinkFunction | None = None,
    compare: str | None = None,
    reference: object = None,
    hierarchical: bool = False,
    draws: int = 1000,
    prior: Prior | None = None,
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
    Conditions and models are compared by default, where there are several.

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
        columns=as_list(by, pool, compare, MEASURES), question=question,
    )  # fmt: skip
    beside = trials.files[0].resolve().parent if trials.files else Path()
    out = Path(out or beside / "report.html")
    if out.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"{out}: a report is a web page. End its name in .html.")
    refuse_other_page("report.html", out, "Give --out another name.")
    by, pool = ([trials.column(name) for name in as_list(names)] for names in (by, pool))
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
        prior=prior, rng=rng, progress=progress,
    )  # fmt: skip
    results = _compared(results, trials.column(compare) if compare else None, reference)
    given = Path(stimuli) if stimuli else None
    exported = _write(results, out, given, Path(export) if export else None)
    return Report(out, results, exported)


def _compared(results: Results, asked: str | None, reference: object) -> Results:
    """With all that the page compares. `reference` is a value of the first such column."""
    trials, fitter = results.trials, results.fitters[0]
    columns = [asked] if asked else []
    if asked not in trials.facets:
        columns.append("condition")
    if fitter.shape is None:  # Series of other stimuli need have nothing to do with each other.
        columns.append("model")
    for column in dict.fromkeys(columns):
        present = column in trials.rows and column not in fitter.pool
        if present and comparable(trials, column, fitter.by, fitter.pool):
            if column != asked or results.sampled:  # Else `analyze` has done it.
                results = with_comparisons(results, column, reference)
            reference = None
    if reference is not None:
        raise InputError(f"{trials.source}: nothing is compared here. Leave out --reference.")
    return results


def _write(
    results: Results, out: Path, stimuli: Path | None, export: Path | None
) -> tuple[Path, ...]:
    """Write the page, and return the files that were exported."""
    trials = results.trials
    kinds = [results.of_kind(fitter) for fitter in results.fitters]
    gallery, cautions = shelves(trials, stimuli)
    shown = errors_as_shown(trials, stimuli)
    likeness, unmeasured = likeness_shown(trials, stimuli)
    parts = [shown_section(shown), likeness_section(likeness, unmeasured)]
    for kind in kinds:
        parts += sections.sections(kind)
    parts.append(quality.gaze_and_timing(trials))
    parts.append(quality.exclusions_and_checks(trials, results.checks))
    parts.append(quality.records(trials))
    parts = [part for part in parts if part.items]
    plots = [item for part in parts for item in part.items if isinstance(item, Plot)]
    tables: dict[str, bytes] = {}
    for listing in (item for part in parts for item in part.items if isinstance(item, Listing)):
        tables |= table_file(listing)
    summary.refuse_overwrite([out], trials.files)
    files: dict[str, bytes] = {}
    if export:
        files = {name: content for plot in plots for name, content in whole_files(plot).items()}
        files |= tables
        check_folder(export, files, trials.files)
        write_files(export, files)
    cards: list[tuple[str, Headline]] = []
    for kind in kinds:
        found = headlines(kind.fits, kind.summaries, kind.sampled)
        cards += zip(titles(card.labels for card in found), found, strict=True)
    render(
        "report.html",
        out,
        heading=", ".join(dict.fromkeys(log.header.protocol.name for log in trials.logs))
        or ", ".join(path.name for path in trials.files)
        or "Results",
        facts=[*_facts(trials), *map(str, trials.selected)],
        banners=_banners(trials),
        cards=cards,
        sections=parts,
        panels={plot.name: _links(panel_files(plot), "image/svg+xml") for plot in plots},
        tables=_links(tables, "text/csv"),
        gallery=gallery,
        cautions=cautions,
        methods=methods(results, gallery, shown, likeness),
        summary=summary,
        noun="stimuli" if "level_name" in trials.rows else "metamers",
    )
    return tuple(export / name for name in files) if export else ()


def _links(files: dict[str, bytes], media_type: str) -> dict[str, str]:
    return {name: data_url(content, media_type) for name, content in files.items()}


def _facts(trials: Trials) -> list[str]:
    rows = trials.rows
    nouns = {"observer": "observer", "session_id": "session", "image": "image"}
    sizes = [counted(rows[name].nunique(), noun) for name, noun in nouns.items() if name in rows]
    if trials.from_logs and all(root_of(log.path) for log in trials.logs):
        sizes.append("from an archive whose checksums hold")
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
