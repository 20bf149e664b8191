"""Array operations in NHWC layout."""
