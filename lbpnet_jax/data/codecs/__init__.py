"""Format detection, decoding and decoding limits for images, videos and finger image records."""
