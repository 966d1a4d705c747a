"""Taking a fixed camera's tremble and drifting exposure out of a run of frames."""

import cv2
import numpy as np

_RIM = 0.2  # of each side. The middle is left to the object.
_TREMBLE = 0.03  # of the longer side: a camera that strays further is being moved
_LEAST_CORNERS = 12


def steady(frames: list[np.ndarray]) -> tuple[np.ndarray, list[np.ndarray]] | None:
    """The uint8 BGR `frames` laid on the middle one, and the (2, 3) warp of each. None if the camera moved."""
    reference = cv2.cvtColor(frames[len(frames) // 2], cv2.COLOR_BGR2GRAY)
    height, width = reference.shape
    rim = np.full_like(reference, 255)
    rim[round(_RIM * height) : -round(_RIM * height), round(_RIM * width) : -round(_RIM * width)] = 0
    corners = cv2.goodFeaturesToTrack(reference, 120, 0.01, 6, mask=rim)
    warps = [_camera_warp(reference, cv2.cvtColor(frame, cv2.COLOR_BGR2GRAY), corners) for frame in frames]
    extremes = np.array([[0, width, 0, width], [0, 0, height, height], [1, 1, 1, 1]])
    strays = [np.abs(warp @ extremes - extremes[:2]).max() for warp in warps]
    if np.percentile(strays, 80) > _TREMBLE * max(height, width):
        return None
    laid = [
        cv2.warpAffine(frame, warp, (width, height), borderMode=cv2.BORDER_REPLICATE)
        for frame, warp in zip(frames, warps, strict=True)
    ]
    sample = laid[len(laid) // 2][::3, ::3] + np.float32(4)
    gains = [np.median((sample / (each[::3, ::3] + np.float32(4))).reshape(-1, 3), axis=0) for each in laid]
    return np.stack([cv2.transform(each, np.diag(gain)) for each, gain in zip(laid, gains, strict=True)]), warps


def _camera_warp(reference: np.ndarray, grey: np.ndarray, corners: np.ndarray | None) -> np.ndarray:
    """From `grey` to `reference`, where corners all round the frame agree on one."""
    if corners is not None and len(corners) >= _LEAST_CORNERS:
        tracked = cv2.calcOpticalFlowPyrLK(reference, grey, corners, corners.copy(), winSize=(11, 11))[0]
        warp, agree = cv2.estimateAffinePartial2D(tracked, corners, ransacReprojThreshold=0.5)
        # Before a bare wall the only corners are the object's and the arm's, and those lie close together.
        agreeing = corners[agree.ravel() > 0] if warp is not None else corners[:0]
        if len(agreeing) >= _LEAST_CORNERS and cv2.contourArea(cv2.convexHull(agreeing)) > 0.35 * grey.size:
            return warp
    return np.eye(2, 3)
