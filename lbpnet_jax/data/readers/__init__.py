"""Readers of directories, archives and manifests."""
