"""What every recipe is built from: choices, sizes, values, drafts, and the faults that suit any operator."""
