"""Show a robot an object, name it, and have it detected seconds later."""

from pkgutil import extend_path

# rosidl generates the msg, srv and action subpackages elsewhere; a source checkout must see them.
__path__ = extend_path(__path__, __name__)
