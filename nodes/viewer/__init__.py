"""Looking at skeletons: the viewer in the browser, and films."""
