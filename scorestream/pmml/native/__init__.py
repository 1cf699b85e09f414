"""Writing machine code from Python, through LLVM. Nothing here knows about PMML.

Arithmetic on a `Number` computes nothing: it adds an instruction to a `Code`. A `Kernel` is the
code for one row, and compiles to a `Program` that runs over any number of rows.

Only numbers, addresses and names of our own enter the code. A model's text never does: strings are
numbered first, and functions of text are called back in Python.
"""
