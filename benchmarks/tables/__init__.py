"""Imputation and synthesis on real tables, on default settings, beside other tools."""
