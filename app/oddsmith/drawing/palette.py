"""The pictures and the stylesheets share these colours. Templates see this module as `palette`."""

PAPER, INK = "#fff", "#1f2630"
DARK_PAPER, DARK_INK = "#14181d", "#e3e8ee"

# These mid-tones show on light and on dark paper, and the colour-blind can tell them apart.
BLUE, ORANGE = "#2f7ed8", "#d9730d"

LINE_STYLES = (
    (BLUE, "none"),
    (ORANGE, "7 3"),
    ("#1a9a74", "2 2.5"),
    ("#c2579a", "9 3 2 3"),
    ("#8a6fdf", "4 4"),
    ("#9a8a1e", "12 3"),
)
"""Each line of a chart gets a colour and a dash pattern, so that lines also differ when printed in grey."""
