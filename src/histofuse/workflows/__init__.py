"""One short function for each command: the public Python interface. `histofuse` exports them."""
