"""The Wan forward with DPRC and GMA, the codecs and the text encoder."""
