"""What the pictures share."""

from matplotlib.axes import Axes

# Okabe and Ito's palette, which the colour-blind can tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#999999")
DASHES = ("-", "--", ":", "-.")


def new_axes() -> Axes:
    # pyplot picks a window system when it is imported, which a caller with its own axes need not pay for.
    from matplotlib import pyplot

    return pyplot.subplots(figsize=(7, 4.5), layout="constrained")[1]
