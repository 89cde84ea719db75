"""Arrays whose columns are all alike: bits, counts or measurements."""
