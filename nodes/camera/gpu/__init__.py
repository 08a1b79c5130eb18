"""BlazePose on a CUDA card, through PyTorch. `choosing` alone loads without PyTorch."""
