"""Places all of a gang's minimum of pods, or none of them."""

from kuberth_plugins.coscheduling.plugin import Coscheduling

__all__ = ["Coscheduling"]
