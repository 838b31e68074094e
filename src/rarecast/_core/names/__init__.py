"""When two names of an entity, a group or a category are the same."""
