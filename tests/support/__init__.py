"""What the tests share. conftest.py turns it into fixtures."""
