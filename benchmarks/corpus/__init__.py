"""The defaults on many data sets, most of which they were not tuned on."""
