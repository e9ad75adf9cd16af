"""Which variables may be read before they are next assigned."""

import ast
from collections.abc import Iterable

Names = frozenset[str]
NONE: Names = frozenset()


def _names(nodes: Iterable[ast.AST], context: type[ast.expr_context]) -> Names:
    return frozenset(
        part.id
        for node in nodes
        for part in ast.walk(node)
        if isinstance(part, ast.Name) and isinstance(part.ctx, context)
    )


def assigned(*nodes: ast.AST) -> Names:
    return _names(nodes, ast.Store)


def read(*nodes: ast.AST) -> Names:
    return _names(nodes, ast.Load)


class Liveness:
    def __init__(self, body: list[ast.stmt]) -> None:
        self.at_merge: dict[ast.stmt, Names] = {}
        """What is live after each `if`, and at the head of each loop, which includes its end."""
        self.at_entry = self._block(body, NONE, NONE, NONE)

    def _block(self, body: list[ast.stmt], live: Names, broken: Names, continued: Names) -> Names:
        for statement in reversed(body):
            live = self._statement(statement, live, broken, continued)
        return live

    def _statement(self, node: ast.stmt, live: Names, broken: Names, continued: Names) -> Names:
        match node:
            case ast.If(test, body, orelse):
                self.at_merge[node] = live
                arms = (self._block(arm, live, broken, continued) for arm in (body, orelse))
                return read(test).union(*arms)
            case ast.For() | ast.While():
                targets = assigned(node.target) if isinstance(node, ast.For) else NONE
                first = read(node.iter if isinstance(node, ast.For) else node.test)
                head, before = live if isinstance(node, ast.For) else live | first, None
                while head != before:
                    before, head = head, head | self._block(node.body, head, live, head) - targets
                self.at_merge[node] = head
                return head | first
            case ast.Break():
                return broken
            case ast.Continue():
                return continued
            case ast.Return() | ast.Raise():
                return read(node)
            case ast.AugAssign(target):
                return live | read(node) | assigned(target)
            case ast.AnnAssign(value=None):
                return live
        return live - assigned(node) | read(node)
