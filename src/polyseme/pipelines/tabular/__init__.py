"""`polyseme classify`: from a file of rows to a classifier, and from that to labels."""
