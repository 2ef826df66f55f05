"""A study's keys: their types, defaults and descriptions, and all that is generated from them."""
