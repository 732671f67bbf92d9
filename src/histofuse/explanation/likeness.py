"""The measures by which "Histopathological analyses of breast cancer using deep learning" compares two images."""

import cv2
import numpy as np

from histofuse.arrays import Channel, Image
from histofuse.images.resizing import resize

SIDE = 256
_LEVELS = 32  # for mutual information: more would leave the joint histogram nearly empty

MEANINGS = {
    "matched_points": "ORB feature points that match under one rotation, shift and scale; near 0 for different tissue",
    "cross_correlation": "Correlation of the pixels; 1 for the same image",
    "phase_correlation": "The peak over all shifts; 1 for the same image, even shifted",
    "ratio_uniformity": "Deviation over mean of the pixels' ratio; 0 for the same image, even dimmed",
    "squared_difference": "Mean squared difference, with white as 1; 0 for the same image",
    "mutual_information": "Bits that one image's pixel tells of the other's; near 0 for different tissue",
}


def likeness(image: Image, reference: Image) -> dict[str, float]:
    """The MEANINGS, on grey images of SIDE × SIDE."""
    one, other = (cv2.cvtColor(resize(own, (SIDE, SIDE)), cv2.COLOR_RGB2GRAY) for own in (image, reference))
    first, second = one.astype(float), other.astype(float)
    centred = first - first.mean(), second - second.mean()
    spectrum = np.fft.rfft2(centred[0]) * np.fft.rfft2(centred[1]).conj()
    ratio = (first + 1) / (second + 1)
    return {
        "matched_points": _matched_points(one, other),
        "cross_correlation": float(np.mean(centred[0] * centred[1]) / (first.std() * second.std() or 1)),
        "phase_correlation": float(np.fft.irfft2(spectrum / (np.abs(spectrum) + 1e-9)).max()),
        "ratio_uniformity": float(ratio.std() / ratio.mean()),
        "squared_difference": float(np.mean(((first - second) / 255) ** 2)),
        "mutual_information": _mutual_information(one, other),
    }


def _matched_points(one: Channel, other: Channel) -> int:
    (points, codes), (other_points, other_codes) = (
        cv2.ORB_create().detectAndCompute(own, None) for own in (one, other)
    )
    if codes is None or other_codes is None:
        return 0
    matches = cv2.BFMatcher(cv2.NORM_HAMMING, crossCheck=True).match(codes, other_codes)
    if len(matches) < 3:
        return 0
    here = np.array([points[match.queryIdx].pt for match in matches])
    there = np.array([other_points[match.trainIdx].pt for match in matches])
    agreeing = cv2.estimateAffinePartial2D(here, there)[1]
    return 0 if agreeing is None else int(agreeing.sum())


def _mutual_information(one: Channel, other: Channel) -> float:
    joint = np.histogram2d(one.ravel(), other.ravel(), _LEVELS, [(0, 256), (0, 256)])[0] / one.size
    seen = joint > 0
    return float(np.sum(joint[seen] * np.log2(joint[seen] / np.outer(joint.sum(axis=1), joint.sum(axis=0))[seen])))
