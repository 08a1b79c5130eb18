"""Fill Numba's cache, by fusing one short scene as files and live."""

from nodes import processes

if __name__ == "__main__":
    processes.prepare()

    from scenes import Scene, crowd, play, recorded, ring

    from nodes.fusion.given import Given
    from nodes.fusion.live import Fusion

    views = Scene(ring(3), crowd(2), seconds=5).film()
    list(recorded(views).poses())
    play(Fusion(Given(), list(views)), views)
