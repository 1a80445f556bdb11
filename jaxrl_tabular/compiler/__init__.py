"""From a JAX function to machine code that runs it once in each SIMD lane of a CPU, or in each thread of a GPU.

`tracing` turns the function into a `program`, with the help of `expansions`. `lowering` walks that program, and
applies the rules in `arithmetic`, `indexing` and `reductions` to write LLVM's text with a `builder`. `arrays`, `memory`
and `records` say where the numbers lie. `kernel` completes the text, and `cpu` or `cuda` compiles and calls it.
"""
