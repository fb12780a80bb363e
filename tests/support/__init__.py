"""What tests in more than one file need."""
