"""Code that the test modules share. A test module never imports another test module."""
