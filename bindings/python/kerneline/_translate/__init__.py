"""Translates a Python function into `.kir`, by running its syntax tree on symbolic values.

From the bottom up:

    source, liveness    the function's tree, its enclosing scope, and what is read later
    bounds              proofs about integers, which spare checks and negative indices their cost
    values, code        what an expression gives, and the text so far
    arithmetic, arrays  Python's and NumPy's meaning of operators and subscripts
    merging             the variables that carry values across branches and loops
    library, helpers    built-in, `math` and NumPy functions
    expressions, statements, loops
    parameters, program the signature, and the whole text
"""

from .program import Translation, translate
from .source import source_of

__all__ = ["Translation", "source_of", "translate"]
