"""What the user chose, and the folders in which it is kept."""
