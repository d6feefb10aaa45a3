"""The public classes: each picks a distribution and reads its options."""
