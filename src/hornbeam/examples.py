"""Small networks to try things on."""

from hornbeam.network.examples import NAMES, network

__all__ = ["NAMES", "network"]
