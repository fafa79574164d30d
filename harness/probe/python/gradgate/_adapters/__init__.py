"""One adapter a framework. Its `install` is given the module that `_session` waited for."""
