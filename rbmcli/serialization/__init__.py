"""Model files, exports and imports. docs/model-file.md gives the formats."""
