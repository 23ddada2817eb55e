"""The neural agents, and the engine that runs their updates as compiled kernels."""
