"""The fusion node: synchronize, associate, reconstruct and track."""
