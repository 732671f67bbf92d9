"""Arguments in, exit status out. Nothing heavy is imported until a command runs."""

from histofuse.cli.app import main

__all__ = ["main"]
