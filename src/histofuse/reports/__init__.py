"""Tables and arrays become plots, pages and files."""
