"""The latest status, served for Prometheus."""

import logging
from collections.abc import Iterator
from typing import get_args, get_type_hints

from prometheus_client import CollectorRegistry, Metric, start_http_server
from prometheus_client.core import CounterMetricFamily as Counter
from prometheus_client.core import GaugeMetricFamily as Gauge

from nodes.outlet import Outcome
from streamer.errors import PosecastError
from streamer.messages import CameraStatus, Status

PER_CAMERA = (  # the status's field, and its metric
    ("rate", Gauge, "rate_hertz", "Frames a second that reach fusion"),
    ("frames", Counter, "frames", "Frames that fusion took"),
    ("dropped", Counter, "dropped_frames", "Frames passed over to keep up"),
    ("latency", Gauge, "latency_seconds", "Median time from a frame's capture to fusion"),
    ("offset", Gauge, "offset_seconds", "What is added to the camera's own time"),
    ("placed", Gauge, "placed", "Whether the camera is part of the rig"),
    ("reprojection_px", Gauge, "reprojection_pixels", "Typical reprojection error"),
)
CAMERA_STATES = get_args(get_args(get_type_hints(CameraStatus)["state"])[0])

log = logging.getLogger(__name__)


class Metrics:
    def __init__(self, endpoint: str, outcome: Outcome) -> None:
        """Serve `outcome` as it changes, over HTTP at a full loopback endpoint."""
        self._outcome = outcome
        host, _, port = endpoint.removeprefix("tcp://").rpartition(":")
        registry = CollectorRegistry()
        registry.register(self)
        try:
            self._server, _ = start_http_server(int(port), host.strip("[]"), registry)
        except OSError as error:
            raise PosecastError(f"cannot serve metrics at {endpoint}: {error.strerror}") from None

    def close(self) -> None:
        self._server.shutdown()
        self._server.server_close()

    def collect(self) -> Iterator[Metric]:
        outcome, status = self._outcome, self._outcome.status
        yield Counter("posecast_instants", "Poses messages published", outcome.instants)
        yield Counter("posecast_skeletons", "Skeletons in those messages", outcome.people)
        yield Counter("posecast_invalid_messages", "Messages dropped", status.invalid_messages)
        yield Counter("posecast_unrecorded", "Lines that found no room", outcome.unrecorded)
        yield from _rig(status)
        for field, kind, name, text in PER_CAMERA:
            metric = kind(f"posecast_camera_{name}", text, labels=["camera"])
            for camera, values in status.cameras.items():
                if (value := getattr(values, field)) is not None:
                    metric.add_metric([camera], float(value))
            yield metric
        states = Gauge("posecast_camera_state", "1 for its state", labels=["camera", "state"])
        for camera, values in status.cameras.items():
            for state in CAMERA_STATES:
                states.add_metric([camera, state], values.state == state)
        yield states


def _rig(status: Status) -> Iterator[Metric]:
    for field in ("state", "trust"):
        metric = Gauge(f"posecast_rig_{field}", f"1 for the rig's {field}", labels=[field])
        for value in get_args(get_type_hints(Status)[field]):
            metric.add_metric([value], getattr(status, field) == value)
        yield metric
    reason = Gauge("posecast_rig_reason", "Why the rig is in its state", labels=["reason"])
    reason.add_metric([" ".join(status.reasons)], 1)
    yield reason
