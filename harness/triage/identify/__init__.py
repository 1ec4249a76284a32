"""What a failure is: its conditions, its identity and its words."""
