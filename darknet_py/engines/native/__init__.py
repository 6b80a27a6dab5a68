"""The CPU engine: vector code that is generated from Python with llvmlite.

A network is recorded (`recording`), fused into operations (`fusing`), laid out in memory (`layout`)
and planned as stages of kernel calls (`planning`). A `program` runs those on the `driver`.
"""
