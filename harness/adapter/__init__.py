"""What every adapter shares: its interface, outcomes, environments and the parts of reproducers."""
