"""Other tools' formats, in and out, one module each."""
