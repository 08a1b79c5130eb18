"""Fill Numba's cache, by fusing short scenes as files and live."""

from nodes import processes

if __name__ == "__main__":
    processes.prepare()

    from scenes import Scene, Tripod, crowd, play, recorded, ring

    from nodes.fusion.given import Given
    from nodes.fusion.live import Fusion

    views = Scene(ring(3), crowd(2), seconds=5).film()
    list(recorded(views).poses())
    play(Fusion(Given(), list(views)), views)
    people = crowd(2)
    tripods = [Tripod(camera.centre, people[0], 1000) for camera in ring(3)]
    list(recorded(Scene(tripods, people, seconds=3, backgrounds=True).film()).poses())
