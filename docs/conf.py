project = "birch"
copyright = "2027, the birch developers"
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
exclude_patterns = ["_build", "examples"]
html_theme = "furo"
myst_heading_anchors = 2
autodoc_typehints = "none"
autodoc_member_order = "bysource"
napoleon_use_ivar = True
# Shapes such as (n_clusters, n_features) are taken for links, and two classes have that attribute.
suppress_warnings = ["ref.python"]
