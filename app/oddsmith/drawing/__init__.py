"""This package draws every SVG picture and renders every HTML page.

`effects` draws a model's splines, interactions and bars, and `line_chart` draws all the other charts. Both
are built on `scales`, `palette` and `rendering`. `wording` writes numbers and names as text.
"""
