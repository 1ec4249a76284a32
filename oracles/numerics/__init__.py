"""Reference arithmetic with its error bounds: windows, taps and sums."""
