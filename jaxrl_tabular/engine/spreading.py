def over_cores(r): return r
