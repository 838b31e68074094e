"""How a training table's entities, groups and queue columns are matched."""

from collections.abc import Sequence
from dataclasses import dataclass

from msgspec import structs

from rarecast._core.column import Column, Roles
from rarecast._core.finding import Finding
from rarecast._core.runner import Runner
from rarecast._roles.names import settle_names
from rarecast._tables.table import Table
from rarecast._thresholds.rules import Rule


@dataclass(frozen=True)
class NameColumns:
    """The columns that name things, with what their names show, and any overruled refusals."""

    columns: tuple[Column, ...]
    findings: list[Finding]

    @classmethod
    def of(
        cls,
        table: Table,
        roles: Roles,
        features: Sequence[Column],
        entities: Sequence[str],
        rule: Rule,
        runner: Runner,
    ) -> "NameColumns":
        """Read those columns, unless they are stored as numbers."""
        read = {c.name: c for c in (roles.group, roles.weight, roles.time, *features) if c}
        of_queue = [n for n in (rule.per, rule.one_per) if isinstance(n, str) and table.has(n)]
        names = dict.fromkeys(map(table.find, [*entities, *of_queue]))
        columns = [read.get(name, Column(name, "category")) for name in names]
        groups = [roles.group] if roles.group and roles.group.name not in names else []
        categories = [column for column in columns if column.kind == "category"]
        settled, findings = settle_names(table, categories, runner, groups)
        return cls(tuple(settled), findings)

    def applied(self, roles: Roles, features: Sequence[Column]) -> tuple[Roles, Sequence[Column]]:
        """Return the roles and the candidate inputs, with these columns in place of their own."""
        if roles.group:
            roles = structs.replace(roles, group=updated([roles.group], self.columns)[0])
        return roles, updated(features, self.columns)


def updated(columns: Sequence[Column], newer: Sequence[Column]) -> list[Column]:
    """Replace each column by the newer one of its name, if there is one."""
    by_name = {column.name: column for column in newer}
    return [by_name.get(column.name, column) for column in columns]
