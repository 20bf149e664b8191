"""Downloads and conversion of pretrained weights."""
