"""Translates a Python function into `.kir`, by running its syntax tree on symbolic values.

From the bottom up:

    source, liveness    the function's tree, its enclosing scope, and what is read later
    bounds              proofs about integers, which spare checks and negative indices their cost
    values, code        what an expression gives, and the text so far
    arithmetic, arrays  Python's and NumPy's meaning of operators and subscripts
    extrema             what a NaN does to an extremum that iterations share
    merging             the variables that carry values across branches and loops
    iteration           what loops run over
    library             built-in, `math` and NumPy functions, with `helpers` and the `prelude`
    parameters          arguments, and arrays of the enclosing scope
    expressions, calls, assignments, statements
                        the walker, each a class on top of the one before
    results, program    what is returned, and the whole text
"""

from .program import Translation, translate
from .source import source_of

__all__ = ["Translation", "source_of", "translate"]
