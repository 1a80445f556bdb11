"""Builds the manual as a site: `sphinx-build -W docs build/site`."""

from jaxrl_tabular import __version__

project, release = "jaxrl_tabular", __version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
html_theme, html_title, html_show_copyright = "furo", project, False
myst_heading_anchors = 3

default_role = "code"  # So that backticks mean in a docstring what they do in Markdown.
add_module_names = False
autodoc_default_options = {"members": True, "show-inheritance": True}
autodoc_typehints = "none"
napoleon_use_ivar = True
