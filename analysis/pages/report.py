"""The results page: one self-contained HTML file."""

import tempfile
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from metamerlab.analysis.comparison import comparable
from metamerlab.analysis.curves import CurveFit
from metamerlab.analysis.fitting import Fit
from metamerlab.analysis.pages import figures, quality, sections
from metamerlab.analysis.pages.exporting import check_folder, write_files
from metamerlab.analysis.pages.gallery import shelves
from metamerlab.analysis.pages.headlines import headlines
from metamerlab.analysis.pages.items import Listing, Plot, Section
from metamerlab.analysis.pages.level_sections import level_sections
from metamerlab.analysis.pages.methods import counted, methods
from metamerlab.analysis.pages.rendering import data_url, refuse_other_page, render
from metamerlab.analysis.pages.shown import errors_as_shown, shown_section
from metamerlab.analysis.results import Results, analyze, summary, with_comparisons
from metamerlab.analysis.trials import Data, Trials, read_trials
from metamerlab.analysis.trials.grouping import Columns, across_observers, as_list, groups
from metamerlab.errors import InputError
from metamerlab.formats.tables import write_table

MAX_GROUPS = 60


@dataclass(frozen=True)
class Report:
    """What `write_report` wrote, and what it found."""

    path: Path
    results: Results
    exported: tuple[Path, ...]

    @property
    def fits(self) -> tuple[Fit, ...]:
        """One for each observer and condition of metamers."""
        return self.results.fits

    @property
    def curves(self) -> tuple[CurveFit, ...]:
        """The same for other stimuli."""
        return self.results.curves


def write_report(
    data: Data,
    out: Path | str = "report.html",
    *,
    stimuli: Path | str | None = None,
    task: str | None = None,
    by: Columns = (),
    pool: Columns = (),
    lapse: float | None = None,
    link: str | None = None,
    compare: str | None = None,
    reference: object = None,
    hierarchical: bool = False,
    draws: int = 1000,
    export: Path | str | None = None,
    rng: np.random.Generator | None = None,
) -> Report:
    """Analyze the data, and write the page.

    Parameters
    ----------
    data, task, by, pool, lapse, link, rng
        As for `results.analyze`, which makes the estimates.
    out
        The page, ending in ``.html``. It replaces an earlier report, and no other page.
    stimuli
        The stimulus set to show, if not the one that the logs name.
    compare, reference
        As for `compare`. Conditions are compared by default, where there are several.
    hierarchical, draws
        Add the hierarchical model, and take the effects of observers and images from it.
    export
        A folder for every figure as PDF and SVG, and every table as CSV. They replace those of an
        earlier report.
    """
    out = Path(out)
    if out.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"{out}: a report is a web page. End its name in .html.")
    refuse_other_page("report.html", out, "Give --out another name.")
    by, pool = as_list(by), as_list(pool)
    trials = read_trials(data, task=task, columns=[*by, *pool, *filter(None, [compare])])
    by, pool = ([trials.column(name) for name in names] for names in (by, pool))
    column = trials.column(compare) if compare else "condition"
    divide = groups if "observer" in by else across_observers
    if (count := len(divide(trials.of_level("scaling"), by, pool))) > MAX_GROUPS:
        raise InputError(
            f"{trials.source}: {count} groups are too many for one page (the limit is "
            f"{MAX_GROUPS}). Divide by fewer columns, or get a table from `fit --csv`."
        )
    settings: dict[str, Any] = {"by": by, "pool": pool, "lapse": lapse, "link": link}
    results = analyze(
        trials, compare=compare, reference=reference if compare or hierarchical else None,
        hierarchical=hierarchical, draws=draws, rng=rng, **settings,
    )  # fmt: skip
    if results.fits and not results.comparisons and column not in pool:
        metamers = trials.of_level("scaling")
        if column in metamers.rows and comparable(metamers, column, by, pool):
            results = with_comparisons(results, column, reference, **settings)
    given = Path(stimuli) if stimuli else None
    gallery, cautions = shelves(trials, given)
    shown = errors_as_shown(trials, given)
    with figures.style(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # The tables spell such labels out.
        parts = [shown_section(shown)]
        if results.fits:
            apart = [*by, column] if compare else by
            parts += sections.sections(sections.Analysis(results, apart, pool, lapse, link, column))
        if results.curves:
            parts += level_sections(results.curves, results.curve_summaries)
        parts.append(quality.gaze_and_timing(trials))
        parts.append(quality.exclusions_and_checks(trials, results.checks))
        parts = [part for part in parts if part.items]
        files = _files(parts, with_pdf=export is not None)
    exported = [Path(export) / name for name in files] if export else []
    summary.refuse_overwrite([out], trials.files)
    if export:
        check_folder(Path(export), files, trials.files)
        write_files(Path(export), files)
    kinds = {"svg": "image/svg+xml", "csv": "text/csv", "pdf": "application/pdf"}
    render(
        "report.html",
        out,
        heading=", ".join(dict.fromkeys(log.header.protocol.name for log in trials.logs))
        or ", ".join(path.name for path in trials.files)
        or "Results",
        facts=[*_facts(trials), *map(str, trials.selected)],
        banners=_banners(trials),
        cards=headlines(results),
        sections=parts,
        files={name: data_url(content, kinds[name[-3:]]) for name, content in files.items()},
        gallery=gallery,
        cautions=cautions,
        methods=methods(results, gallery, shown),
        summary=summary,
        noun="stimuli" if results.curves else "metamers",
    )
    return Report(out, results, tuple(exported))


def _files(parts: Sequence[Section], *, with_pdf: bool) -> dict[str, bytes]:
    files: dict[str, bytes] = {}
    kinds = ("svg", "pdf")[: 1 + with_pdf]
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
