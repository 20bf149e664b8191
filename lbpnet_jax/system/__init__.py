"""Operating system services: atomic writes, locks, GCS paths, threads, memory and cache directories."""
