"""An effect as SVG: a curve, bars or a heat map."""
