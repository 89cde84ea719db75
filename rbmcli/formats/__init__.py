"""One module for each file format, reading and writing. None knows a model."""
