"""Videos, images, recordings and saved arrays: read, write and resize, without torch."""
