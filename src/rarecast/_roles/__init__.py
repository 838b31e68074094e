"""What the columns with a role say of a table's rows: labels, entities, times and periods."""
