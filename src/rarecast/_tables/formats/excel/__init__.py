"""Reading xlsx workbooks."""
