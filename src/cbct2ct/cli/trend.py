"""cbct2ct trend"""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from cbct2ct.cli.evaluation_options import add_settings, answer_study, given_options
from cbct2ct.cli.report import Report
from cbct2ct.cli.wildcards import expanded
from cbct2ct.evaluate import evaluate_trend

HELP = "follow one patient's sCTs against the planning CT, fraction by fraction"


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("fractions", nargs="+", type=Path, metavar="SCT", help="each fraction's sCT, or a CSV of them")
    parser.add_argument("--reference", type=Path, metavar="CT", help="the planning CT, unless the CSV names it")
    parser.add_argument("--reference-series", metavar="SERIES", help="which series to use, where CT holds several")
    add_settings(parser, register="auto-rigid")


def run(args: Namespace, report: Report) -> None:
    answer_study(evaluate_trend(expanded(args.fractions), **given_options(args, report)), args, report)
