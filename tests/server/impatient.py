"""The `rarecast` command, with little patience for slow clients. Its workers import this too."""

from rarecast._server import connections

connections.SLOW_SECONDS = 2

if __name__ == "__main__":
    from rarecast._cli.main import main

    raise SystemExit(main())
