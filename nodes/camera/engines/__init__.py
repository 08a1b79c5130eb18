"""What runs a network file on the processor. `nodes.camera.network` chooses."""
