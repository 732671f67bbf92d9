"""One way to resize, for networks and slides alike."""

from histofuse.arrays import Image


def resize(image: Image, shape: tuple[int, int]) -> Image:
    """To (rows, columns): the mean over each new pixel's area when shrinking, bilinear when enlarging.

    An image that has the shape already is returned as it is.
    """
    rows, columns = shape
    if image.shape[:2] == (rows, columns):
        return image
    import cv2

    # OpenCV averages areas only when neither axis grows.
    shrunk = min(rows, image.shape[0]), min(columns, image.shape[1])
    if shrunk != image.shape[:2]:
        image = cv2.resize(image, shrunk[::-1], interpolation=cv2.INTER_AREA)
    if shrunk != (rows, columns):
        image = cv2.resize(image, (columns, rows), interpolation=cv2.INTER_LINEAR_EXACT)
    return image
