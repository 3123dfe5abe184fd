"""The steps of cutile_generator, by subject. One may use any other, as the generator has them all."""
