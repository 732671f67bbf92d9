"""Near copies of an image, made by Pillow as augmentation scripts make them. Each kind takes a NumPy generator."""

import io

from PIL import Image, ImageEnhance


def flipped(image, random):
    """Or turned by right angles."""
    return image.transpose(Image.Transpose(random.integers(7)))


def turned(image, random, **options):
    return image.rotate(random.uniform(0, 360), Image.Resampling.BILINEAR, **options)


def cropped(image, random, least=0.7, most=0.95):
    """To a share of each side, anywhere."""
    shares = random.uniform(least, most, 2)
    (left, top), (width, height) = random.uniform(0, 1 - shares) * image.size, shares * image.size
    return image.crop((left, top, left + width, top + height))


def resized(image, random):
    zoom = random.uniform(0.7, 1.5) if min(image.size) < 200 else random.uniform(0.25, 1.2)
    return image.resize((round(image.width * zoom), round(image.height * zoom)))


def recompressed(image, random):
    image.save(file := io.BytesIO(), "JPEG", quality=int(random.integers(30, 90)))
    return Image.open(file).convert("RGB")


def recoloured(image, random):
    for change in (ImageEnhance.Brightness, ImageEnhance.Contrast, ImageEnhance.Color):
        image = change(image).enhance(random.uniform(0.85, 1.15))
    return image


def mixed(image, random):
    return recompressed(resized(cropped(turned(flipped(image, random), random), random), random), random)


OF_PATCHES = {
    "flipped": flipped,
    "resized": resized,
    "squashed to a square": lambda image, _: image.resize((224, 224)),
    "recompressed": recompressed,
    "recoloured": recoloured,
    "flipped, resized and recompressed": lambda *given: recompressed(resized(flipped(*given), given[1]), given[1]),
}
KINDS = OF_PATCHES | {
    "turned, black corners": turned,
    "turned, white corners": lambda *given: turned(*given, fillcolor="white"),
    "turned, on a larger canvas": lambda *given: turned(*given, expand=True),
    "cropped to 70-95% a side": cropped,
    "cropped to 50-70% a side": lambda *given: cropped(*given, 0.5, 0.7),
    "flipped, turned, cropped, resized and recompressed": mixed,
}
