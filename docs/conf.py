"""Sphinx's settings for `make docs`. The pages load nothing from another host."""

import inspect

from docutils import nodes
from latex2mathml.converter import convert
from sphinx.util.inspect import stringify_signature

import rewardwrap

project, release = "rewardwrap", rewardwrap.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]

myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 4
smartquotes_action = "D"  # Only dashes. Quotes mark Python strings.

default_role = "literal"  # Docstrings mark code with single backticks.
autodoc_member_order = "bysource"
autodoc_inherit_docstrings = False
autodoc_typehints = "none"
autodoc_preserve_defaults = True
autodoc_mock_imports = ["rsl_rl", "tensordict"]
napoleon_custom_sections = [("Options", "params_style")]
napoleon_use_ivar = True
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_title = f"rewardwrap {release}"
html_math_renderer = "mathml"
html_copy_source = html_show_copyright = False
html_show_search_summary = False  # Browsers do not let a local page read other files.
html_static_path = ["style.css"]
html_css_files = ["style.css"]


def write_mathml(writer, node):
    """Browsers draw MathML themselves, so formulas need no script."""
    is_block = isinstance(node, nodes.math_block)
    writer.body.append(convert(node.astext(), display="block" if is_block else "inline"))
    raise nodes.SkipNode


def init_signature(app, kind, name, target, *_):
    """Autodoc would show the arguments of `Reward.__new__`, which are `*args` and `**kwargs`."""
    if kind != "class" or not inspect.isfunction(target.__init__):
        return None
    signature = inspect.signature(target.__init__)
    without_self = signature.replace(parameters=list(signature.parameters.values())[1:])
    return stringify_signature(without_self, show_annotation=False), None


def setup(app):
    app.connect("autodoc-process-signature", init_signature)
    app.add_html_math_renderer("mathml", (write_mathml, None), (write_mathml, None))
