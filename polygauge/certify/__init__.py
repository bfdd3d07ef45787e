"""The checker. It trusts no solver: it takes a witness and does arithmetic."""

from polygauge.certify.certificate import Certificate
from polygauge.certify.check import check
from polygauge.certify.evidence import Verdict, Witness

__all__ = ["Certificate", "Verdict", "Witness", "check"]
