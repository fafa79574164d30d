"""Reads the weights that a training saved, so that the gate can hold them against those it trained."""
