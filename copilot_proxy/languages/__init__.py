"""The names, grammars and lexical syntax of programming languages."""
