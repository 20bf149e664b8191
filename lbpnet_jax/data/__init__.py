"""Decoding, preprocessing, readers, data sets, splits and the data set audit."""
