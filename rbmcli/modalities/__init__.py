"""One package for each kind of data. `base` is their interface, and `registry` lists them."""
