"""What a report says, before it is set as text, Markdown or HTML."""
