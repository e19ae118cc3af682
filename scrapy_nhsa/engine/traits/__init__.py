"""Finds out how a project's code keeps items, from its bytecode.

That must be known before a pipeline is built: a second copy of one that opens a file would empty
it. And watching could not tell an open transaction from a committed one. Every doubt is settled
for the slower way, and for a repeat rather than a loss.

`calls` and `usage` read code, `sources` traces each call to its library, `names` says what those
are known to do, and `writes` weighs them. The verdicts are in `pipelines`, `handlers` and `script`.
"""
