"""A model's tokenizer, from a checkpoint or a GGUF file, behind one interface."""
