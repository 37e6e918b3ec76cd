"""The results page: one self-contained HTML file."""

import tempfile
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from metamerlab.analysis import summary
from metamerlab.analysis.comparison import compared_column
from metamerlab.analysis.curves import CurveFit, fit_curves
from metamerlab.analysis.fitting import Fit, fit
from metamerlab.analysis.hierarchical import fit_hierarchical
from metamerlab.analysis.pages import figures, sections
from metamerlab.analysis.pages.gallery import shelves
from metamerlab.analysis.pages.items import Listing, Plot, Section
from metamerlab.analysis.pages.level_sections import level_sections
from metamerlab.analysis.pages.methods import counted, methods
from metamerlab.analysis.pages.rendering import data_url, render
from metamerlab.analysis.trials import Data, Trials, groups, read_trials, title
from metamerlab.errors import InputError
from metamerlab.formats.files import replacing
from metamerlab.formats.tables import write_table

MAX_GROUPS = 60


@dataclass(frozen=True)
class Report:
    """What `write_report` wrote, and its main fits."""

    path: Path
    fits: tuple[Fit, ...]
    exported: tuple[Path, ...]
    curves: tuple[CurveFit, ...] = ()
    """In place of `fits`, for stimuli other than metamers."""


def write_report(
    data: Data,
    out: Path | str,
    *,
    stimuli: Path | str | None = None,
    task: str | None = None,
    by: Sequence[str] | str = (),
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
    data, task, by, lapse, link, rng
        As for `fit`.
    out
        The page, ending in ``.html``.
    stimuli
        The stimulus set to show, if not the one that the logs name.
    compare, reference
        As for `compare`. Conditions are compared by default, where there are several. Those of
        stimuli other than metamers are fitted apart.
    hierarchical, draws
        Add the hierarchical model, and take the effects of observers and images from it.
    export
        A folder for every figure as PDF and SVG, and every table as CSV.
    """
    out, by = Path(out), [by] if isinstance(by, str) else list(by)
    if out.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"{out}: a report is a web page. End its name in .html.")
    trials = read_trials(data, task=task, columns=[*by, *filter(None, [compare])])
    by = list(map(trials.column, by))
    column = compared_column(trials, compare, by) if compare else "condition"
    analysis = sections.Analysis(trials, by, lapse, link, column, reference)
    leveled = trials.level != "scaling"
    if leveled and (hierarchical or link or compare):
        raise InputError("A curve against a level takes none of --compare, --hierarchical, --link.")
    if leveled and analysis.divides(column):
        by = [*by, column]  # The page has no other place for conditions.
    if (count := len(groups(trials, by))) > MAX_GROUPS:
        raise InputError(
            f"{trials.source}: {count} groups are too many for one page (the limit is "
            f"{MAX_GROUPS}). Divide by fewer columns, or get a table from `fit --csv`."
        )
    curves = fit_curves(trials, trials.level, by=by, lapse=lapse) if leveled else ()
    fits = () if leveled else fit(trials, by=by, lapse=lapse, link=link, rng=rng)
    gallery, cautions = shelves(trials, Path(stimuli) if stimuli else None)
    sampled = (
        fit_hierarchical(
            trials,
            by=by,
            lapse=lapse,
            link=link,
            compare=compare,
            reference=reference,
            draws=draws,
            rng=rng,
        )
        if hierarchical
        else ()
    )
    with figures.style(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # The tables spell such labels out.
        parts = (
            level_sections(trials, by, curves)
            if leveled
            else sections.sections(analysis, fits, sampled)
        )
        files = _files(parts, with_pdf=export is not None)
    exported = [Path(export) / name for name in files] if export else []
    summary.refuse_overwrite([out, *exported], trials.files)
    for path in exported:
        with replacing(path) as temporary:
            temporary.write_bytes(files[path.name])
    kinds = {"svg": "image/svg+xml", "csv": "text/csv", "pdf": "application/pdf"}
    everyone = [result.labels for result in fits]
    render(
        "report.html",
        out,
        heading=", ".join(dict.fromkeys(log.header.protocol.name for log in trials.logs))
        or ", ".join(path.name for path in trials.files)
        or "Results",
        facts=_facts(trials),
        banners=_banners(trials),
        cards=[(title(result.labels, everyone), result) for result in sampled or fits],
        sections=parts,
        files={name: data_url(content, kinds[name[-3:]]) for name, content in files.items()},
        gallery=gallery,
        cautions=cautions,
        methods=methods(trials, gallery, fits or curves, sampled, analysis.divides(column)),
        summary=summary,
        noun="stimuli" if leveled else "metamers",
    )
    return Report(out, fits, tuple(exported), curves)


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
