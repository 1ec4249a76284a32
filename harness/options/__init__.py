"""What a run is asked to do: flags and settings, parsed once."""
