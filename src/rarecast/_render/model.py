"""What a model holds."""

from html import escape

from rarecast._training.trained import Trained


def model_text(trained: Trained) -> str:
    """Describe a model for a terminal."""
    return f"rarecast model of {len(trained.model.schema.inputs)} columns"


def model_html(trained: Trained) -> str:
    """Describe a model for a notebook."""
    return f"<pre>{escape(model_text(trained))}</pre>"
