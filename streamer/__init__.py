"""Frames in, poses out: the skeleton, messages, sockets, sources and recordings."""
