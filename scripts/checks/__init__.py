"""Each module checks modelfs against what a reference implementation wrote or reads."""
