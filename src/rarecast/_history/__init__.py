"""Features from an entity's earlier rows: a step from table to table."""
