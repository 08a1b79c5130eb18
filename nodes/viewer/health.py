"""A run's health as HTML. Names and reasons come from users, so every word is escaped."""

from collections.abc import Callable
from html import escape

from streamer.messages import CameraStatus, Poses, Status

FRAMES = {
    "waiting": "No skeletons yet",
    "body": "Shape only: the cameras are not placed",
    "world": "Cameras placed",
}
GOOD, FAIR, BAD = "#51cf66", "#fcc419", "#ff6b6b"
LIGHTS = {"good": GOOD, "given": GOOD, "live": GOOD, "fixed": GOOD, "moving": GOOD}
LIGHTS |= {"rough": FAIR, "degraded": FAIR, "ended": FAIR}

_FIGURES: dict[str, tuple[Callable[[CameraStatus], float | None], str]] = {
    "fps": (lambda camera: camera.rate, ".0f"),
    "lag ms": (lambda camera: camera.latency and 1000 * camera.latency, ".0f"),
    "offset s": (lambda camera: camera.offset, "+.2f"),
    "error px": (lambda camera: camera.reprojection_px, ".1f"),
}


def block(*parts: str) -> str:
    """HTML parts, set as the panel's own text is."""
    style = "font-size:0.8em;padding:0 0.9em 0.6em;line-height:1.45;overflow-wrap:anywhere"
    return f'<div style="{style}">{"".join(parts)}</div>'


def sentence(text: str) -> str:
    return f'<p style="margin:0.3em 0">{escape(text)}</p>'


def health(status: Status | None) -> str:
    if status is None:
        return block(sentence("The run has said nothing of its cameras."))
    notes = [f"{name}: {c.note}" for name, c in status.cameras.items() if c.note]
    notes += [f"{n}: {c.dropped} frames dropped." for n, c in status.cameras.items() if c.dropped]
    if status.invalid_messages:
        notes.append(f"Dropped {status.invalid_messages} invalid messages.")
    headline = f"<b>{FRAMES[status.state]}.</b> Trust: {_lit(status.trust)}"
    return block(headline, _table(status), *map(sentence, (*status.reasons, *notes)))


def _table(status: Status) -> str:
    cameras = status.cameras.values()
    columns = {"camera": list(map(escape, status.cameras)), "state": list(map(_state, cameras))}
    for title, (figure, shape) in _FIGURES.items():
        values = list(map(figure, cameras))
        if any(value is not None for value in values):
            columns[title] = ["-" if value is None else format(value, shape) for value in values]
    head = "".join(f'<th style="font-weight:normal;opacity:0.6">{title}</th>' for title in columns)
    rows = ("<td>" + "<td>".join(row) for row in zip(*columns.values(), strict=True))
    style = "width:100%;margin:0.4em 0;text-align:left;font-variant-numeric:tabular-nums"
    return f'<table style="{style}"><tr>{head}<tr>{"<tr>".join(rows)}</table>'


def _state(camera: CameraStatus) -> str:
    placed = "moving" if camera.moving else "fixed"
    return _lit(camera.state or (placed if camera.placed else "not placed"))


def _lit(word: str) -> str:
    return f'<span style="color:{LIGHTS.get(word, BAD)}">{escape(word)}</span>'


def described(poses: Poses) -> str:
    people = "1 person" if len(poses.ids) == 1 else f"{len(poses.ids)} people"
    return f"{poses.time:.2f} s, {people}" + f", epoch {poses.epoch}" * (poses.epoch > 0)
