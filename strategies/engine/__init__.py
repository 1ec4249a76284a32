"""What generates any operator: choices, sizes, values, faults, batches and sweeps."""
