"""The 3D scene in the browser."""

from collections.abc import Iterator
from typing import Literal

import numpy as np
import viser

from nodes.viewer import figures, framing
from nodes.viewer.figures import BONES, GRID, HEAD, LENS, LIMB, SKULL
from nodes.viewer.framing import Viewpoint
from nodes.viewer.instant import Instant

GROUND = 1000.0  # metres across
LIT = 1.6  # the radius at which the ground has faded, as a share of the viewing distance
ASPECT = 0.9  # of the window's middle, between the panels
GAMMA, EXPOSURE = 2.2, 0.7  # viser takes colours for linear light, and pales the brightest
AIMED = 0.03  # radians that a click may miss a small figure by
FAR = 2000.0  # metres that the browser draws
SLACK = 0.06  # how far a group may stray from the middle, as a share of the viewing distance
ZOOMS = 0.5, 1.2  # the view is kept while the distance that fits the group is within these shares
_BALL = np.array([(0, 0, 0), (0, 0, 0.01)])
_NO_LINES = np.zeros((0, 2, 3), np.float32)


class Scene:
    """Its nodes are made once and then changed, since viser remembers each that is removed."""

    def __init__(self, server: viser.ViserServer) -> None:
        self._server, scene = server, server.scene
        scene.configure_environment_map(None)  # nothing here is lit
        scene.configure_default_lights(False, cast_shadow=False)
        scene.set_background_image(np.full((1, 1, 3), figures.BACKGROUND, np.uint8), "png")
        server.initial_camera.fov, server.initial_camera.far = framing.FIELD, FAR
        # To follow a player the world moves under the browser's camera, which stays the user's.
        self._world = scene.add_frame("/world", show_axes=False)
        self._ground = scene.add_grid(
            "/world/ground",
            GROUND,
            GROUND,
            cell_color=(60, 72, 92),
            section_color=GRID,
            shadow_opacity=0,
            fade_from="origin",
        )
        self._limbs = self._lines("limbs", LIMB, "world")
        self._thin = self._lines("thin", 1.5, "screen")  # so that nothing vanishes with distance
        self._heads = self._lines("heads", HEAD, "world")  # so short that their round ends meet
        self._labels: list[viser.LabelHandle] = []
        self._viewpoint: Viewpoint
        self._instant: Instant | None = None
        self._framed: tuple[object, int | None] = None, None  # the world and person looked at
        self._subject = np.zeros(3)
        self._look(framing.showing(np.array([(-3, -3, 0), (3, 3, 0)]), 1.0, ASPECT))
        server.on_client_connect(self._welcome)

    def show(self, instant: Instant) -> None:
        self._instant, people = instant, instant.figures
        if len(people.ids):
            self._subject = people.centres.mean(0)
        limbs = people.points[:, BONES], people.bone_colours
        _set(self._limbs, limbs)
        _set(self._heads, (people.points[:, [SKULL]] + _BALL, people.colours))
        rings = people.rings, people.ring_colours[:, None]
        _set(self._thin, limbs, rings, *self._lenses(instant))
        names = [(name, np.add(c.centre, (0, 0, HEAD))) for name, c in instant.cameras.items()]
        self._label([*names, *zip(map(str, people.ids), people.tags, strict=True)])

    def person_at(self, click: viser.SceneClickEvent) -> int | None:
        if self._instant is None:
            return None
        people = self._instant.figures
        seen = people.points + self._world.position - click.ray_origin
        missed = np.linalg.norm(np.cross(seen, click.ray_direction), axis=-1) - HEAD
        angles = np.fmin.reduce(missed / np.linalg.norm(seen, axis=-1), axis=1)
        return int(people.ids[angles.argmin()]) if (angles < AIMED).any() else None

    def look_at(self, cameras_too: bool) -> None:
        """Bring the people into view, in every browser."""
        if instant := self._instant:
            lenses = [lens.centre for lens in instant.cameras.values() if cameras_too]
            points = np.vstack([instant.figures.points.reshape(-1, 3), *lenses])
            self._look(framing.showing(points, framing.bearing(instant), ASPECT))

    def aim(self, instant: Instant, person: int | None, everyone: bool) -> None:
        """Keep a person or everyone in view. The direction stays the user's until a new world."""
        world = instant.poses.frame, instant.poses.epoch * (instant.poses.frame == "world")
        if (centre := instant.centre_of(person)) is not None:
            self._world.position = -centre * (1, 1, 0)
            if (world, person) != self._framed:
                self._look(framing.following(centre, framing.bearing(instant)))
            self._framed = world, person
        elif len(instant.figures.ids):
            framed, whom = self._framed
            if world != framed or (everyone and whom is not None):
                self._framed = world, None
                self.look_at(cameras_too=False)
            elif everyone:
                self._keep_up(instant.figures.points)

    def _lenses(self, instant: Instant) -> Iterator[tuple[np.ndarray, figures.Colour]]:
        """Each camera, and where those that move are aiming."""
        told = instant.status.cameras if instant.status else {}
        for name, lens in instant.cameras.items():
            yield figures.frustum(lens, self._subject), LENS
            if name in told and told[name].moving:
                yield figures.sight_line(lens, self._subject), GRID

    def _keep_up(self, points: np.ndarray) -> None:
        """Hold still while the people stay well in view, and else move as little as will do."""
        now = self._viewpoint
        aim = framing.showing(points, now.bearing, ASPECT)
        astray = aim.target + self._world.position - now.target
        if (excess := np.linalg.norm(astray) - SLACK * now.distance) > 0:
            self._world.position = self._world.position - astray * excess / np.linalg.norm(astray)
        if not ZOOMS[0] < aim.distance / now.distance < ZOOMS[1]:
            self._hold(now._replace(distance=aim.distance))
            for browser in self._server.get_clients().values():
                back = browser.camera.position - browser.camera.look_at
                browser.camera.position = now.target + back * aim.distance / np.linalg.norm(back)
                browser.camera.look_at = now.target

    def _look(self, viewpoint: Viewpoint) -> None:
        self._world.position = -viewpoint.target * (1, 1, 0)
        self._hold(viewpoint._replace(target=viewpoint.target * (0, 0, 1)))
        self._place(self._server.initial_camera)
        for browser in self._server.get_clients().values():
            self._place(browser.camera)

    def _hold(self, viewpoint: Viewpoint) -> None:
        self._viewpoint, ground = viewpoint, self._ground
        ground.fade_distance = LIT * viewpoint.distance
        ground.cell_size, ground.section_size = viewpoint.cell, 5 * viewpoint.cell

    def _place(self, camera: viser.CameraHandle | viser.InitialCameraConfig) -> None:
        camera.position, camera.look_at = self._viewpoint.eye, self._viewpoint.target

    async def _welcome(self, browser: viser.ClientHandle) -> None:
        """Async, so that viser calls it before anything else reads that browser's camera."""
        self._place(browser.camera)

    def _lines(
        self, name: str, thickness: float, units: Literal["world", "screen"]
    ) -> viser.LineSegmentsHandle:
        return self._server.scene.add_line_segments(
            f"/world/{name}",
            _NO_LINES,
            _NO_LINES.astype(np.uint8),
            thickness=thickness,
            thickness_units=units,
        )

    def _label(self, labels: list[tuple[str, np.ndarray]]) -> None:
        for number in range(len(self._labels), len(labels)):
            name = f"/world/labels/{number}"
            add = self._server.scene.add_label
            self._labels.append(add(name, "", font_screen_scale=0.85, anchor="bottom-center"))
        for handle, (text, position) in zip(self._labels, labels, strict=False):
            handle.text, handle.position = text, position
        for number, handle in enumerate(self._labels):
            handle.visible = number < len(labels)


def _set(
    handle: viser.LineSegmentsHandle, *parts: tuple[np.ndarray, np.ndarray | figures.Colour]
) -> None:
    """Each part is segments (..., 2, 3) and colours that broadcast to (..., 3)."""
    parts = tuple(part for part in parts if part[0].size)
    ends = np.concatenate([_NO_LINES, *(part.reshape(-1, 2, 3) for part, _ in parts)])
    tints = [np.broadcast_to(np.expand_dims(tint, -2), part.shape) for part, tint in parts]
    colours = np.concatenate([_NO_LINES, *(tint.reshape(-1, 2, 3) for tint in tints)])
    known = np.isfinite(ends).all((1, 2))
    linear = 255 * EXPOSURE * (colours[known] / 255) ** GAMMA
    handle.points, handle.colors = ends[known], linear.round().astype(np.uint8)
