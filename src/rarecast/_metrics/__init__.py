"""Array arithmetic behind the metrics."""
