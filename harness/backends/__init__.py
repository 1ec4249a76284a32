"""One folder per runtime. Their `__init__` files import nothing, because workers in other environments load them."""
