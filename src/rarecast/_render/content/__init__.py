"""What a report says, before it is formatted as text, Markdown or HTML."""
