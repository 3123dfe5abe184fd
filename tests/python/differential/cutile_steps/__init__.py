"""The steps of cutile_generator, by subject. They call each other, and meet in its one class."""
