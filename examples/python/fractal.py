"""Draws a Julia set."""

import math

import numpy as np
import picture

import kerneline as kl

C = -0.8 + 0.156j


def escape_time(z, limit):
    """The iterations of z * z + C until z escapes, smoothed, or 0 if it stays."""
    for count in range(limit):
        if abs(z) > 16:
            return count + 2 - math.log2(math.log2(abs(z)))
        z = z * z + C
    return 0


@kl.kernel
def draw(image, limit):
    height, width, _ = image.shape
    for row, column in kl.forall(height, width):
        z = complex(column - width / 2, height / 2 - row) * 3.2 / width
        shade = math.sqrt(max(escape_time(z, limit), 0) / limit)
        image[row, column] = 2.2 * shade**2, 1.3 * shade, 0.8 * math.sin(math.pi * shade)


if __name__ == "__main__":
    given = picture.options("fractal", __doc__, size=960, steps=400)
    image = np.zeros((given.size * 5 // 8, given.size, 3), np.float32)
    draw(image, given.steps)
    picture.save(given.output, image)
