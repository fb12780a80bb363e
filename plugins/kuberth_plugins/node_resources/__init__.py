"""The plugins that compare a pod's requests with what nodes have."""

from kuberth_plugins.node_resources.balanced_allocation import NodeResourcesBalancedAllocation
from kuberth_plugins.node_resources.fit import NodeResourcesFit

__all__ = ["NodeResourcesBalancedAllocation", "NodeResourcesFit"]
