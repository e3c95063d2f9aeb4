"""Synthetic CT from cone-beam CT. The functions mirror the commands, and import what they need when called."""

# Each function takes the place of the subpackage of its name; `from cbct2ct.convert.checks import ...` still works.
from cbct2ct.convert import convert, convert_course
from cbct2ct.dataset import prepare, review
from cbct2ct.demo import demo
from cbct2ct.doctor import doctor
from cbct2ct.errors import Cbct2CtError
from cbct2ct.evaluate import check_constancy, evaluate, evaluate_cohort, evaluate_trend
from cbct2ct.register import register
from cbct2ct.simulate import simulate
from cbct2ct.study import study
from cbct2ct.train import train
from cbct2ct.version import __version__

__all__ = [
    "Cbct2CtError",
    "__version__",
    "check_constancy",
    "convert",
    "convert_course",
    "demo",
    "doctor",
    "evaluate",
    "evaluate_cohort",
    "evaluate_trend",
    "prepare",
    "register",
    "review",
    "simulate",
    "study",
    "train",
]
