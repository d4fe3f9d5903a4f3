"""Whatever changes a kernel's machine code changes its fingerprint."""

import types

import pytest

from rtmask.kernels.fingerprint import fingerprint

IMPORTS = """
import collections, operator
import numba, numpy as np
from numba.extending import intrinsic, overload, overload_method, register_jitable
from rtmask.kernels.jit import inline, kernel
from rtmask.kernels.memory import layout
from rtmask.kernels.simd import FLOATS, define, define_type, kernel_only, vector
"""
# Each has a place for a number, and defines `entry`.
PROGRAMS = {
    "literal": "def entry(): return {}",
    "constant": "X = {}\ndef entry(): return X",
    "table": "X = np.zeros(5000); X[2500] = {}\ndef entry(): return X[0]",
    "named tuple": "X = collections.namedtuple('X', 'a')({})\ndef entry(): return X.a",
    "record": "X = layout(a=('f4', (2, {})))\ndef entry(): return X",
    "default": "def entry(x={}): return x",
    "closure": "entry = (lambda x: lambda: x)({})",
    "inner function": "X = {}\ndef entry(): return (lambda: X)()",
    "kernel": "@kernel\ndef f(): return {}\n@inline\ndef g(): return f()\ndef entry(): return g()",
    "recursion": "@kernel\ndef f(n): return f(n - 1) if n else {}\ndef entry(): return f(3)",
    "numba's options": "f = numba.njit(fastmath={} > 1)(lambda: 0)\ndef entry(): return f()",
    "module": "helper = type(np)('helper'); helper.X = {}\ndef entry(): return helper.X",
    "jitable": "@register_jitable\ndef f(): return {}\ndef entry(): return f()",
    "intrinsic": "@intrinsic\ndef f(_): return {}\ndef entry(): return f()",
    "overload": "def f(): pass\noverload(f)(lambda: lambda: {})\ndef entry(): return f()",
    "method": "overload_method(numba.types.Array, 'odd')(lambda a: lambda a: {})\ndef entry(a): a.odd()",
    "definition": "f = kernel_only(''); define(f, (vector,), vector, lambda b, x: {})\ndef entry(x): f(x)",
    "operator": "own = define_type('OwnType', FLOATS); define(operator.neg, (own,), own, lambda b, x: {})\n"
    "f = kernel_only(''); define(f, (own,), vector, lambda b, x: x)\ndef entry(x): f(-x)",
}


def load(program):
    module = types.ModuleType("typed")
    exec(IMPORTS + program, vars(module))
    return module


@pytest.mark.parametrize("program", PROGRAMS.values(), ids=PROGRAMS)
def test_a_change_anywhere_shows(program):
    first, second = (fingerprint(load(program.format(number)).entry) for number in (1, 2))
    assert None not in (first, second)
    assert first != second


def test_comments_and_unused_code_do_not_show():
    program = PROGRAMS["kernel"].format(1)
    assert fingerprint(load(program).entry) == fingerprint(load(f"# A comment.\nY = 2\n{program}").entry)


@pytest.mark.parametrize(
    "program",
    [
        "X = object()\ndef entry(): return X",
        "@intrinsic\ndef f(_):\n import helper\ndef entry(): return f()",
        "X = 1\nf = numba.njit('i8()')(lambda: X)\nX = 2\ndef entry(): return f()",
    ],
)
def test_what_it_cannot_vouch_for_has_no_fingerprint(program):
    assert fingerprint(load(program).entry) is None


def test_a_constant_that_changes_under_a_kernel_leaves_no_fingerprint():
    module = load("X = 1\n@kernel\ndef f(): return X\ndef entry(): return f()\ndef other(): return -f()")
    assert fingerprint(module.entry)
    module.X = 2
    assert fingerprint(module.other) is None
