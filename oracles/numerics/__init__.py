"""Reference arithmetic with its error bounds: windows, taps and sums."""

from .numbers import FORMATS, Format, Numbers, joined, largest, profile, unless_wrapped
from .sensitivity import admits_zeros, hides_a_loss
from .sums import plus, products, times, total
from .taps import OUTSIDE, Taps, table_cost
from .tiles import tiles_for
from .windows import SAME, Axis, Window, overlap, split
