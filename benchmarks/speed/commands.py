"""Whole processes. Nothing heavy is imported here: a process inherits the peak memory of the one that starts it."""

import sys

from benchmarks.speed.case import ACCEPTED, STEPS, Case, Work, process


def cbct2ct(*words: object) -> Work:
    return process(sys.executable, "-m", "cbct2ct", *words)


def show_help(case: Case) -> Work:
    return cbct2ct("--help")


def export(case: Case) -> Work:
    return cbct2ct("export", case.input("cbct.nrrd"), "-o", case.outputs / "ct", "--accept", "record")


def convert(case: Case, name: str, *words: object) -> Work:
    return cbct2ct("convert", case.input(name), "-o", case.outputs / "sct", *words, "--accept", *ACCEPTED)


def guided(case: Case) -> Work:
    return convert(case, "cbct", "--planning-ct", case.input("ct"))


def register(case: Case) -> Work:
    scans = case.input("ct.nrrd"), case.input("cbct.nrrd")
    return cbct2ct("register", *scans, "-o", case.outputs / "dct.nrrd", "--accept", "registration")


def prepare(case: Case) -> Work:
    return cbct2ct("prepare", case.input("course"), "-o", case.outputs / "dataset")


def train(case: Case) -> Work:
    return cbct2ct("train", case.usual("dataset"), "-o", case.outputs / "run", "--steps", STEPS[case.size])


def evaluate(case: Case) -> Work:
    return cbct2ct("evaluate", case.input("sct"), "--reference", case.input("truth"), "--protocol", "paper1")


def report(case: Case) -> Work:
    scans = case.input("sct"), "--reference", case.input("truth"), "--cbct", case.input("cbct")
    return cbct2ct("evaluate", *scans, "--report", case.outputs / "report.html")


def scikit_image(case: Case, score: str, *images: str) -> Work:
    scans = map(case.input, ("truth", *images))
    return process(sys.executable, "-m", "benchmarks.speed.peers.scikit_image", score, *scans)
