"""The class that users subclass, and the plain-float values that it hands out."""
