"""What each instruction does, by subject."""
