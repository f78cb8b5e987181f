"""The command line. Commands import their work lazily, so that help and refusals are quick."""
