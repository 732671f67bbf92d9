"""One file for each way in which labelled images are laid out."""
