"""Subscripts: indices that count from the end, loads, stores, and updates that iterations share."""

from dataclasses import replace

from .._dtypes import BOOL, F64, MAX_EXTENT, MAX_INT, DType, stored
from .arithmetic import binary, convert, negation, surely, truth
from .bounds import Linear
from .code import Access, Code
from .values import (
    INT,
    Kind,
    Memory,
    Number,
    Object,
    Refusal,
    Tuple,
    Value,
    View,
    constant,
    describe,
    integer,
    is_bool,
    is_float,
    promote,
    wraps,
)

WHOLE = Object(slice(None))
NO_SLICES = "a kernel takes only whole axes of an array: loop over the range, or pass the slice"
# An extent up to this is compiled in, if constant indices reach exactly its end.
_MAX_FIXED = 4096
_ATOMICS = {"+": "atomic_add", "-": "atomic_sub", "*": "atomic_mul"}


def fits_index(code: Code, form: Linear) -> bool:
    """A whole index may even wrap, as long as that can't bring it in range."""
    far = 2**32 - MAX_EXTENT - 1
    return code.is_within(form, -far, far) or code.assume(form)


def subscript(code: Code, view: View, key: Value) -> View:
    """The part of an array at a key. An element is a view without axes."""
    parts = list(key.items) if isinstance(key, Tuple) else [key]
    if Object(...) in parts:
        at = parts.index(Object(...))
        parts[at : at + 1] = [WHOLE] * (len(view.axes) - len(parts) + 1)
    if len(parts) > len(view.axes):
        raise Refusal(
            f"too many indices: the array has {len(view.axes)}, and this has {len(parts)}"
            + "\nhelp: each argument of `forall` is an axis, so write `forall(range(start, stop))`"
            * (len(code.counters) == len(parts) and code.is_parallel and len(view.axes) == 1)
        )
    fixed = dict(view.fixed)
    for axis, part in zip(view.axes, parts, strict=False):
        if part != WHOLE:
            if isinstance(part, Object) and isinstance(part.value, slice):
                raise Refusal(NO_SLICES)
            fixed[axis] = _position(code, view.memory, axis, convert(code, integer(part), INT))
    axes = tuple(axis for axis in view.axes if axis not in fixed)
    return replace(view, axes=axes, fixed=tuple(fixed.items()))


def _position(code: Code, memory: Memory, axis: int, index: Number) -> Number:
    extent, (low, high) = memory.extents[axis], code.span(index)
    for name in extent.form.extents:
        code.related.update(dict.fromkeys((name, other) for other in sorted(index.form.extents)))
        if not index.form.extents and 0 < high < _MAX_FIXED:
            code.reached[name] = max(code.reached.get(name, 0), high + 1)
    if index.known is not None and extent.known is not None and index.known >= extent.known:
        code.fail_if(
            "true", IndexError, f"index {index.known} is beyond a length of {extent.known}"
        )
    if index.remainder_of and index.remainder_of[1].known is None:
        memory.is_wrapped = True
        operands = ", ".join(map(code.text, [*index.remainder_of, extent, index]))
        return replace(index, text=f"py_periodic({operands})")
    if low >= 0:
        return index
    if high < 0:
        return binary(code, "+", extent, index, fits=surely)
    memory.is_wrapped = True
    return code.make(INT, f"py_wrap({index.text}, {code.text(extent)})")


def check_part(code: Code, part: View) -> View:
    """Checks the indices of a row or the like, since none of its elements may ever be used."""
    for axis, index in part.fixed:
        extent = part.memory.extents[axis]
        room, text = extent.form - index.form - 1, code.text(index)
        if index.remainder_of and code.is_at_least(index.remainder_of[1].form, 0):
            room = extent.form - index.remainder_of[1].form
        outside = [f"({text} < 0)"] * (not code.is_within(index.form, 0, MAX_INT))
        outside += [f"({text} >= {code.text(extent)})"] * (not code.is_at_least(room, 0))
        if outside:
            message = f"this index of `{part.parameter or part.memory.name}` is out of range"
            code.fail_if(" | ".join(outside), IndexError, message)
            code.facts = (*code.facts, index.form, extent.form - index.form - 1)
    return part


def place(code: Code, element: View, *, is_write: bool) -> str:
    if element.axes:
        raise Refusal(f"expected an element, found {describe(element)}")
    indices = ", ".join(code.text(index) for _, index in sorted(element.fixed))
    element.memory.is_written |= is_write
    text = f"{element.memory.name}[{indices}]"
    code.accesses.append(Access(element, text, is_write))
    return text


def _from_stored(code: Code, dtype: DType, text: str, *, is_pure: bool) -> Number:
    value = code.let(code.make(dtype, text), is_pure=is_pure)
    return Number(BOOL, f"({value.text} != 0)") if is_bool(dtype) else value


def to_stored(code: Code, dtype: DType, value: Number) -> str:
    value = convert(code, value, dtype)
    return code.text(convert(code, value, stored(dtype)) if is_bool(dtype) else value)


def load(code: Code, element: View) -> Number:
    text = place(code, element, is_write=False)
    # A float64 maximum runs its `forall` twice, so that must not read what it has written.
    block, seen, value = code.stored.get(text, (None, 0, None))
    later = code.accesses[seen:] if block is code.block else None
    if (
        value
        and later
        and not any(it.is_write and it.view.memory is element.memory for it in later)
    ):
        return value
    return _from_stored(code, element.memory.dtype, text, is_pure=True)


def store(code: Code, element: View, value: Number) -> None:
    is_kept = element.memory.dtype == F64 and code.is_parallel and code.workgroup is None
    value = code.pin(convert(code, value, F64)) if is_kept else value
    text, target = to_stored(code, element.memory.dtype, value), place(code, element, is_write=True)
    code.emit(f"{target} = {text};")
    if is_kept:
        code.stored[target] = code.block, len(code.accesses), value


def is_own(code: Code, element: View) -> bool:
    """Whether the indices plainly include all counters of the `forall`."""
    return code.counters <= {index.text for _, index in element.fixed}


def atomic(code: Code, name: str, element: View, *operands: Number) -> Number:
    """An atomic operation, which gives the old value."""
    dtype, values = element.memory.dtype, [code.pin(value) for value in operands]
    texts = [place(code, element, is_write=True), *(to_stored(code, dtype, it) for it in values)]
    old = _from_stored(code, dtype, f"{name}({', '.join(texts)})", is_pure=False)
    if name == "atomic_add":
        # The sum is of no use, but its check is.
        binary(code, "+", old, convert(code, values[0], dtype))
    return old


def can_update(kind: Kind, symbol: str, value: Number) -> bool:
    """Whether the device has one indivisible operation for `target = target <symbol> value`."""
    if is_bool(kind):
        return is_bool(value.kind) and symbol in ("&", "|", "+", "*", "min", "max")
    if is_float(kind):
        return symbol in ("+", "-", "*", "/", "min", "max")
    is_whole = not is_float(promote(kind, value.kind))
    return is_whole and symbol in ("+", "-", "*", "&", "|", "^", "min", "max")


def update(code: Code, old: Number, symbol: str, value: Number, *, may_fail: bool = True) -> None:
    """Updates an element or a variable that other iterations may update too."""
    target, kind = old.text, old.kind
    if is_bool(kind):
        sets = symbol in ("|", "+", "max")
        new = constant(int(sets) if target.endswith("]") else sets)
        condition = truth(code, value) if sets else negation(value)
        code.emit(f"if {code.text(condition)} {{ {target} = {code.text(new)}; }}")
        return
    may_fail &= code.has_checks and not is_float(kind) and (bool(old.also) or not wraps(kind))
    value = code.pin(value) if may_fail and symbol in _ATOMICS else value
    operand = code.text(convert(code, value, kind))
    if symbol in ("min", "max"):
        code.emit(f"{target} = {symbol}({target}, {operand});")
    elif symbol in _ATOMICS and may_fail:
        call = f"{_ATOMICS[symbol]}({target}, {operand})"
        # Nothing that is known of an earlier update's result holds of this one's.
        before = code.let(replace(code.make(kind, call), also=old.also), is_pure=False)
        result = binary(code, symbol, before, value)
        # The result is of no use, but its checks are.
        convert(code, result, kind)
    else:
        code.emit(f"{target} {symbol}= {operand};")


def check_twins(accesses: list[Access]) -> None:
    """Refuses a `forall` that may race only because one array was passed twice.

    Where both indices are affine, the compiler decides that exactly.
    """

    def is_affine(view: View) -> bool:
        return all(atom.is_affine for _, index in view.fixed for atom in index.form.terms)

    for write in (access for access in accesses if access.is_write):
        for other in accesses:
            one, twin = write.view, other.view
            is_twin = one.memory is twin.memory and one.parameter != twin.parameter
            if is_twin and write.place != other.place and not (is_affine(one) and is_affine(twin)):
                raise Refusal(
                    f"`{one.parameter}` and `{twin.parameter}` are one array in this call, so an "
                    "iteration may write what another uses\nhelp: pass a copy"
                )


def allocate(
    code: Code, extents: list[Number], dtype: DType, fill: Number | None, *, is_shared: bool = False
) -> View:
    """An array of the kernel's own."""
    extents = [convert(code, extent, INT) for extent in extents]
    if code.is_parallel and any(extent.known is None for extent in extents):
        raise Refusal(
            "an array that an iteration makes needs a constant shape"
            "\nhelp: make it before the `forall`, or name its length in `constants`"
        )
    memory = Memory(code.name(code.hint or "array"), dtype, tuple(extents))
    memory.is_private = code.is_parallel and not is_shared
    shape = ", ".join(map(code.text, extents))
    space = "shared" if is_shared else "var"
    code.emit(f"{space} {memory.name}: {code.kir_type(stored(dtype))}[{shape}];")
    if fill is not None and fill.known != 0:
        counters = {code.name("i"): code.text(extent) for extent in extents}
        ranges = [f"{counter} in 0..{end}" for counter, end in counters.items()]
        text = f"{memory.name}[{', '.join(counters)}] = {to_stored(code, dtype, fill)};"
        for head in ranges if code.is_parallel else [", ".join(ranges)]:
            text = f"{'for' if code.is_parallel else 'forall'} {head} {{ {text} }}"
        code.emit(text)
    return View(memory, tuple(range(len(extents))))
