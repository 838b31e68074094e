"""What the actions on labelled rows cost and saved."""
