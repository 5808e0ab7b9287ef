from .api.convert import ReadOptions as ReadOptions
from .api.convert import convert as convert
from .api.inspect import inspect as inspect
from .api.simulate import simulate as simulate
