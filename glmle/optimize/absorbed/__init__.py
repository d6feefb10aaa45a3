"""The maximum, or its limit, of a likelihood with absorbed effects."""
