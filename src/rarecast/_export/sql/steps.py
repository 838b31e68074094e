"""A graph cut into steps, as SQL can name a value only in a SELECT before the ones that use it."""

from collections import Counter
from dataclasses import dataclass, field

from rarecast._export.graph import Call, Checked, Constant, Graph, Node, Read, TableLookup

_LONGEST_CASE = 32  # keys; CASE tries them one by one, so a longer table is joined


@dataclass
class QueryStep:
    """The values that one SELECT adds to those of the step before."""

    computed: list[Node] = field(default_factory=list)
    # Lookups with the same operand and keys, such as those of different bags, share a joined table.
    joined: dict[object, list[TableLookup]] = field(default_factory=dict)


def plan_steps(graph: Graph) -> list[QueryStep]:
    """Name each value that would otherwise be written twice, in the earliest step that can."""
    nodes = graph.nodes()
    uses = Counter(operand for node in nodes for operand in node.operands)
    named = set(graph.outputs.values())
    for node in nodes:
        if isinstance(node, Read) or is_joined(node) or uses[node] > 1:
            named.add(node)
        if not isinstance(node, Call | Checked):
            named.update(node.operands)
    steps: list[QueryStep] = []
    ready: dict[Node, int] = {}  # the first step that can use a node
    for node in nodes:
        ready[node] = max((ready[operand] for operand in node.operands), default=0)
        if node not in named or isinstance(node, Constant):
            continue
        if ready[node] == len(steps):
            steps.append(QueryStep())
        step = steps[ready[node]]
        if isinstance(node, TableLookup) and is_joined(node):
            step.joined.setdefault((node.key, node.keys), []).append(node)
        else:
            step.computed.append(node)
        ready[node] += 1
    return steps


def is_joined(node: Node) -> bool:
    """Say whether a node is a lookup in a table that is too long for CASE."""
    return isinstance(node, TableLookup) and len(node.keys) > _LONGEST_CASE
