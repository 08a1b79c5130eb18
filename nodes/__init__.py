"""The processes: camera nodes, the fusion node, the launcher and the command line."""
