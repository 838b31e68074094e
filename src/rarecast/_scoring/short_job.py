"""Whether a table is scored sooner by the kernels' fallbacks than by loading the kernels."""

from rarecast._core.errors import DataError
from rarecast._model.model import FrozenModel
from rarecast._model.trees.component import Trees
from rarecast._tables.table import Table

# Work is counted in tests of one row at one split, which take the fallback about a nanosecond.
_MOST_WORK = 4e8
_PER_FEATURE, _PER_TERM, _PER_TEXT_BYTE, _TIMES_WITH_REASONS = 200, 60, 200, 3
_FEWEST_ROWS = 300  # a chunk with fewer rows takes about as long as one with this many
_MOST_BYTES = 16 * 2**20  # a larger file is not read to count its rows


def is_short(model: FrozenModel, table: Table, *, has_reasons: bool) -> bool:
    """Count the work, and stop reading once it is too much."""
    components = model.ensemble.components
    per_row = sum(
        len(component.forest.feature) for component in components if isinstance(component, Trees)
    )
    per_row += _PER_TERM * sum(component.size.get("additive term", 0) for component in components)
    per_row += _PER_FEATURE * (len(model.schema.inputs) + len(model.derived))
    texts = [c.name for c in model.schema.columns if c.kind == "text" and table.has(c.name)]
    left = _MOST_WORK / (_TIMES_WITH_REASONS if has_reasons else 1)
    try:
        if sum(path.stat().st_size for path in table.paths) > _MOST_BYTES:
            return False
        for part in table.parts:
            for chunk in part.stored_chunks(texts or table.columns[:1]):
                left -= per_row * max(chunk.rows, _FEWEST_ROWS)
                left -= _PER_TEXT_BYTE * sum(chunk.columns[n].estimated_size() for n in texts)
                if left < 0:
                    return False
    except (DataError, OSError):  # scoring reports it, after any fault that it finds sooner
        return False
    return True
