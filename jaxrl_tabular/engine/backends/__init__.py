"""The three strategies behind one interface, `Batcher`, and the choice among them."""
