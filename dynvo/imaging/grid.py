"""The coarse grid that the network and the steps after it work on."""

CELL = 8  # pixels along a side of a cell
CENTRE = 3  # the row and column within a cell whose depth stands for it
