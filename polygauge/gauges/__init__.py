"""What a penalty is: its value, polar, pattern and prox."""

from polygauge.gauges import weights
from polygauge.gauges.gauge import Gauge, prox
from polygauge.gauges.l1 import L1
from polygauge.gauges.pattern import Pattern
from polygauge.gauges.sorted_l1 import OWL, LInf, SortedL1

__all__ = ["L1", "OWL", "Gauge", "LInf", "Pattern", "SortedL1", "prox", "weights"]
