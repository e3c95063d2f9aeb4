"""The results as Markdown."""

from benchmarks.speed.case import SIZES
from benchmarks.speed.rows import Peer, Row

Results = dict[str, dict[str, float]]


def key(job: str, size: str) -> str:
    return f"{job}, {size}"


def table(rows: list[Row], results: Results) -> str:
    lines = [["Job", "Through", *map(str.title, SIZES), "Against, with its usual time"], ["---"] * (len(SIZES) + 3)]
    for row in rows:
        theirs = _peer_seconds(row.peer, "usual", results)
        peer = f"{row.peer.name}, {_duration(theirs)}" if theirs else row.peer.name
        lines.append([row.what, row.interface, *(_cell(row, size, results) for size in SIZES), peer])
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def _cell(row: Row, size: str, results: Results) -> str:
    if not (ours := results.get(key(row.job, size))):
        return ""
    text, theirs = f"{_duration(ours['seconds'])}, {ours['megabytes']:.0f} MB", _peer_seconds(row.peer, size, results)
    return f"{text}, **{_rounded(theirs / ours['seconds'], 2)}x**" if theirs else text


def _peer_seconds(peer: Peer, size: str, results: Results) -> float | None:
    if peer.parts is None:
        return peer.seconds
    if any(key(part.job, part.size) not in results for part in peer.parts[size]):
        return None
    return sum(part.times * results[key(part.job, part.size)]["seconds"] for part in peer.parts[size])


def _duration(seconds: float) -> str:
    return f"{_rounded(1000 * seconds, 2)} ms" if seconds < 0.1 else f"{_rounded(seconds, 2 + (seconds > 1))} s"


def _rounded(value: float, digits: int) -> str:
    return f"{float(f'{value:.{digits}g}'):g}"
