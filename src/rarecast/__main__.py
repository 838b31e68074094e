"""Lets ``python -m rarecast`` run the command line."""

from rarecast._cli.main import main

if __name__ == "__main__":  # a cluster's workers import this module again
    raise SystemExit(main())
