"""Lets two discs of stars pass each other, with every star pulling on every other."""

import math

import numpy as np
import picture

import kerneline as kl

SOFTENING = 0.04
TIME_STEP = 0.01


@kl.kernel
def scatter(position, velocity, mass):
    for i in kl.forall(len(position)):
        side = 1 - 2 * (i % 2)
        # The first two bodies are the heavy cores.
        is_core = i < 2
        radius = 0 if is_core else 0.08 + 0.42 * kl.random(1, i)
        angle = math.tau * kl.random(2, i)
        speed = radius * math.sqrt(0.45 / (radius**2 + SOFTENING**2) ** 1.5)
        position[i] = side * 0.9 + radius * math.cos(angle), side * 0.45 + radius * math.sin(angle)
        velocity[i] = -side * 0.42 - speed * math.sin(angle), speed * math.cos(angle)
        mass[i] = 0.45 if is_core else 0.05 / len(position)


@kl.kernel
def advance(position, velocity, mass, steps):
    n = len(position)
    for _ in range(steps):
        for i in kl.forall(n):
            ax = ay = 0.0
            for j in range(n):
                dx, dy = position[j, 0] - position[i, 0], position[j, 1] - position[i, 1]
                pull = mass[j] * ((dx * dx + dy * dy + SOFTENING**2) ** -0.5) ** 3
                ax, ay = ax + pull * dx, ay + pull * dy
            velocity[i, 0] += TIME_STEP * ax
            velocity[i, 1] += TIME_STEP * ay
        for i, axis in kl.forall(n, 2):
            position[i, axis] += TIME_STEP * velocity[i, axis]


@kl.kernel
def draw(position, image):
    size = len(image)
    for i in kl.forall(len(position)):
        x, y = (0.5 + position[i, 0] / 3.6) * size, (0.5 - position[i, 1] / 3.6) * size
        colour = (1.0, 0.7, 0.35) if i % 2 else (0.4, 0.65, 1.0)
        for row in range(max(int(y) - 2, 0), min(int(y) + 3, size)):
            for column in range(max(int(x) - 2, 0), min(int(x) + 3, size)):
                glow = 0.8 * math.exp(-((column + 0.5 - x) ** 2 + (row + 0.5 - y) ** 2))
                for channel in range(3):
                    image[row, column, channel] += glow * colour[channel]


if __name__ == "__main__":
    given = picture.options("nbody", __doc__, size=640, steps=260, bodies=1500)
    position, velocity = (kl.zeros((given.bodies, 2), np.float32) for _ in range(2))
    mass = kl.zeros(given.bodies, np.float32)
    scatter(position, velocity, mass)
    advance(position, velocity, mass, given.steps)
    image = np.zeros((given.size, given.size, 3), np.float32)
    draw(position, image)
    picture.save(given.output, image)
