"""Connectors: the decorators that make them, the callable itself, and collections of them."""

from parsimony.connector.collection import Connectors
from parsimony.connector.core import Connector
from parsimony.connector.decorators import connector, enumerator, loader
from parsimony.connector.signatures import Namespace

__all__ = ["Connector", "Connectors", "Namespace", "connector", "enumerator", "loader"]
