"""The words of the oracle: cases, element types, rules, grey zones and verdicts."""
