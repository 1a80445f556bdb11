from jaxrl_tabular.engine.backends.batcher import SLICE_SECONDS
def forget_compiled(): pass
