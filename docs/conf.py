"""Sphinx's settings. The pages are plain Markdown, so they also read well in the repository."""

import re
from pathlib import Path

from metamerlab import __version__

project = author = "metamerlab"
release = __version__
extensions = ["myst_nb"]
myst_heading_anchors = 3
nb_execution_mode = "off"  # `make test-manual` runs the notebook.
highlight_language = "text"
html_theme = "furo"
html_title = f"metamerlab {__version__}"
html_show_copyright = False
html_copy_source = False
html_show_search_summary = False  # A page that is opened from disk cannot fetch the others.
html_static_path = ["tools/site.css"]
html_css_files = ["site.css"]
smartquotes = False  # It would turn the two hyphens of an option into a dash.


def add_what_only_the_site_needs(app, name, source):
    """The navigation, which follows the lists of index.md, and the changelog's text."""
    if name == "index":
        for caption, body in re.findall(r"^## (.*)\n([^#]*)", source[0], re.MULTILINE):
            pages = "\n".join(re.findall(r"\]\((.*?)\)", body))
            source[0] += f"\n```{{toctree}}\n:hidden:\n:caption: {caption}\n\n{pages}\n```\n"
    if name == "reference/changelog":
        changelog = Path(app.srcdir).parent / "CHANGELOG.md"
        source[0] = changelog.read_text(encoding="utf-8").replace("](docs/", "](../")


def setup(app):
    app.connect("source-read", add_what_only_the_site_needs)
