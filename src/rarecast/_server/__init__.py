"""The scoring service: HTTP routes, their guards, and the processes that run them."""
