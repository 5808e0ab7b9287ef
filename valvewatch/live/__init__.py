"""The live loop, which joins a source, a watch and the outputs."""
