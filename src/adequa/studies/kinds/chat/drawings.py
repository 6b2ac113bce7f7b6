"""The built-in pictures: small scenes, drawn as SVG from a theme and three features.

The three pictures of a triad have the same theme, and no single feature distinguishes all three.
"""

import random
from collections.abc import Callable
from functools import cache
from itertools import product
from typing import NamedTuple

_COLOURS = ("#d7372f", "#2764d0", "#f4c322", "#2f9a4e", "#f1801f", "#8a4bc2")
# A triad contrasts blue or purple with another colour, which is safe for red-green colour blindness.
_COOL_COLOURS = (_COLOURS[1], _COLOURS[5])
_DARK, _WHITE, _WOOD, _GLASS = "#2b3240", "#ffffff", "#8a5a36", "#d9f0ff"
_GRASS, _SEA, _ROAD, _SNOW = "#a9d68b", "#6db7e3", "#b4b9c2", "#eef3f8"
_SKIES = ("sun", "night", "rain")
_TRIADS_PER_THEME = 6


def _render_element(tag: str, fill: str, **geometry: object) -> str:
    attributes = "".join(f' {name}="{value}"' for name, value in geometry.items())
    return f'<{tag}{attributes} fill="{fill}"/>'


def _draw_rect(x: float, y: float, width: float, height: float, fill: str, corner_radius: float = 1) -> str:
    return _render_element("rect", fill, x=x, y=y, width=width, height=height, rx=corner_radius)


def _draw_circle(x: float, y: float, radius: float, fill: str) -> str:
    return _render_element("circle", fill, cx=x, cy=y, r=radius)


def _draw_path(path_data: str, fill: str = "none") -> str:
    return _render_element("path", fill, d=path_data)


def _draw_row(count: int, gap: float, draw: Callable[[float], str], center_x: float = 80) -> str:
    return "".join(draw(center_x + gap * (n - (count - 1) / 2)) for n in range(count))


def _draw_wheel(x: float) -> str:
    return _draw_circle(x, 98, 7, _DARK) + _draw_circle(x, 98, 2.5, _WHITE)


def _draw_house(colour: str, count: int) -> str:
    windows = _draw_row(count, 20, lambda x: _draw_rect(x - 6, 60, 12, 12, _GLASS))
    roof = _draw_path("M40 54 80 24 120 54Z", colour)
    return _draw_rect(47, 54, 66, 48, "#fbf0da") + roof + windows + _draw_rect(72, 80, 16, 22, _WOOD)


def _draw_boat(colour: str, count: int) -> str:
    sails = _draw_row(count, 27, lambda x: _draw_path(f"M{x - 10} 84V34l23 43h-23", _WHITE))
    return sails + _draw_path("M30 84h100l-16 19H46Z", colour)


def _draw_bus(colour: str, count: int) -> str:
    windows = _draw_row(count, 28, lambda x: _draw_rect(x - 10, 60, 20, 16, _GLASS, 3))
    return _draw_rect(30, 52, 100, 46, colour, 8) + windows + _draw_wheel(52) + _draw_wheel(108)


def _draw_tree(colour: str, count: int) -> str:
    crown = _draw_path("M56 72a17 17 0 0 1-2-33a27 24 0 0 1 52 0a17 17 0 0 1-2 33Z", "#cfe8a9")
    return (
        _draw_rect(73, 70, 14, 34, _WOOD)
        + crown
        + _draw_row(count, 21, lambda x: _draw_circle(x, 51, 7.5, colour))
    )


def _draw_flowers(colour: str, count: int) -> str:
    def draw_flower(x: float) -> str:
        petals = "".join(_draw_circle(x + dx, 56 + dy, 6.5, colour) for dx, dy in product((-6, 6), repeat=2))
        stem = _draw_path(f"M{x} 60v44m0-12q2-12 13-13q0 12-13 13", "#5cab5a")
        return stem + petals + _draw_circle(x, 56, 4.5, _WHITE)

    return _draw_row(count, 36, draw_flower)


def _draw_balloons(colour: str, count: int) -> str:
    def draw_balloon(x: float) -> str:
        return _draw_path(f"M{x} 58 80 92") + _render_element("ellipse", colour, cx=x, cy=44, rx=12, ry=15)

    return (
        _draw_row(count, 28, draw_balloon)
        + _draw_rect(70, 90, 20, 16, "#fbf0da")
        + _draw_path("M80 90v16M70 98h20")
    )


def _draw_snowman(colour: str, count: int) -> str:
    body = (
        _draw_path("M60 74 42 60M100 74l18-14")
        + _draw_circle(80, 84, 23, _WHITE)
        + _draw_circle(80, 48, 15, _WHITE)
    )
    face = _draw_circle(74, 46, 1, _DARK) + _draw_circle(86, 46, 1, _DARK) + _draw_path("M75 54q5 4 10 0")
    buttons = "".join(_draw_circle(80, 73 + 11 * n, 2.8, _DARK) for n in range(count))
    return body + face + buttons + _draw_rect(68, 16, 24, 19, colour) + _draw_rect(61, 33, 38, 6, colour, 3)


def _draw_train(colour: str, count: int) -> str:
    def draw_wagon(x: float) -> str:
        return (
            _draw_rect(x - 14, 76, 28, 20, colour, 2)
            + _draw_circle(x - 7, 99, 4.5, _DARK)
            + _draw_circle(x + 7, 99, 4.5, _DARK)
        )

    front = 80 - 16 * (count + 1)
    engine = _draw_path(f"M{front} 96V76h5V62h7v14h5V58h15v38Z", "#6b7484") + _draw_rect(
        front + 20, 63, 9, 9, _GLASS
    )
    wagons = _draw_row(count, 32, draw_wagon, 97)
    return (
        _draw_path(f"M{front + 20} 91h{32 * count}")
        + engine
        + _draw_wheel(front + 8)
        + _draw_wheel(front + 24)
        + wagons
    )


def _draw_castle(colour: str, count: int) -> str:
    def draw_tower(x: float) -> str:
        return _draw_rect(x - 9, 50, 18, 26, "#ddd8cf") + _draw_path(f"M{x - 13} 50 {x} 27l13 23Z", colour)

    return (
        _draw_row(count, 31, draw_tower)
        + _draw_rect(36, 72, 88, 32, "#ddd8cf")
        + _draw_path("M70 104V92a10 10 0 0 1 20 0v12Z", _WOOD)
    )


def _draw_rocket(colour: str, count: int) -> str:
    fins = _draw_path("M66 76 50 104h60L94 76Z", "#6b7484")
    windows = "".join(_draw_circle(80, 46 + 17 * n, 6, _GLASS) for n in range(count))
    return fins + _draw_path("M64 96V50q0-24 16-38q16 14 16 38v46Z", colour) + windows


def _draw_birds(colour: str, count: int) -> str:
    def draw_bird(x: float) -> str:
        body = _draw_path(f"M{x - 19} 60l12 4q6-2 8-9a7 7 0 0 1 13 4q0 16-15 16q-12 0-18-15Z", colour)
        beak = _draw_path(f"M{x + 14} 55l6 2l-6 3Z", "#ffe2a8")
        return _draw_path(f"M{x - 3} 74v8m6-8v8") + body + beak + _draw_circle(x + 9, 56, 0.8, _DARK)

    posts = _draw_row(3, 50, lambda x: _draw_rect(x - 3, 82, 6, 24, _WOOD))
    return posts + _draw_rect(18, 81, 124, 6, _WOOD) + _draw_row(count, 41, draw_bird)


def _draw_cake(colour: str, count: int) -> str:
    def draw_candle(x: float) -> str:
        return _draw_rect(x - 2.5, 42, 5, 18, _WHITE) + _draw_path(f"M{x} 30q7 10 0 11q-7-1 0-11Z", "#ffd98a")

    table = _draw_row(2, 70, lambda x: _draw_rect(x - 3, 88, 6, 22, _WOOD)) + _draw_rect(36, 85, 88, 6, _WOOD)
    icing = _draw_path("M52 58h56v8q-7 9-14 0q-7 9-14 0q-7 9-14 0q-7 9-14 0Z", _WHITE)
    return table + _draw_row(count, 17, draw_candle) + _draw_rect(52, 58, 56, 27, colour) + icing


def _draw_tents(colour: str, count: int) -> str:
    def draw_tent(x: float) -> str:
        return _draw_path(f"M{x - 23} 102 {x} 58l23 44Z", colour) + _draw_path(
            f"M{x - 7} 102 {x} 80l7 22Z", _DARK
        )

    return _draw_row(count, 49, draw_tent)


_THEMES = (
    *(
        (draw, _GRASS)
        for draw in (
            _draw_house,
            _draw_tree,
            _draw_flowers,
            _draw_balloons,
            _draw_castle,
            _draw_birds,
            _draw_cake,
            _draw_tents,
        )
    ),
    *((draw, _ROAD) for draw in (_draw_bus, _draw_train, _draw_rocket)),
    (_draw_boat, _SEA),
    (_draw_snowman, _SNOW),
)
THEME_COUNT = len(_THEMES)
TRIAD_COUNT = THEME_COUNT * _TRIADS_PER_THEME


class Scene(NamedTuple):
    theme: int
    colour: str
    parts: int
    sky: str


@cache
def generate_scenes() -> list[Scene]:
    """Return all scenes, in which each three consecutive scenes form a triad.

    Within a triad, two features take two values each, and the third is constant.
    """
    rng = random.Random("triads")
    scenes: list[Scene] = []
    for theme, colour in product(range(THEME_COUNT), _COLOURS):
        while True:
            base = Scene(theme, colour, rng.randint(1, 3), rng.choice(_SKIES))
            variants = [
                base._replace(
                    colour=rng.choice(
                        [each for each in _COLOURS if (each in _COOL_COLOURS) != (colour in _COOL_COLOURS)]
                    )
                ),
                base._replace(parts=rng.choice([each for each in (1, 2, 3) if each != base.parts])),
                base._replace(sky=rng.choice([each for each in _SKIES if each != base.sky])),
            ]
            triad = [base, *rng.sample(variants, 2)]
            if set(triad).isdisjoint(scenes):
                break
        scenes += triad
    return scenes


def _draw_sky(sky: str) -> str:
    if sky == "sun":
        return _draw_rect(0, 0, 160, 120, "#cfeaff", 0) + _draw_circle(139, 19, 11, "#ffd84d")
    if sky == "night":
        stars = "".join(
            _draw_circle(x, y, 1.2, _WHITE) for x, y in ((14, 16), (34, 30), (48, 10), (112, 12), (16, 50))
        )
        moon = _draw_path("M140 7a12 12 0 1 0 11 18a11 11 0 0 1-11-18Z", "#fff3c4")
        return _draw_rect(0, 0, 160, 120, "#55679b", 0) + stars + moon

    def draw_cloud(x: float) -> str:
        drops = f'<path d="M{x - 8} 29l-3 9m11-7l-3 9m11-11l-3 9" stroke="#3f7fd0" stroke-width="2"/>'
        return _draw_path(f"M{x - 12} 24a6 6 0 0 1 0-12a11 9 0 0 1 21-2a7 7 0 0 1 3 14Z", "#8d97a8") + drops

    return _draw_rect(0, 0, 160, 120, "#dadfe7", 0) + _draw_row(2, 114, draw_cloud)


def render_svg(number: int) -> str:
    scene = generate_scenes()[number]
    draw, ground = _THEMES[scene.theme]
    return (
        '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 160 120" width="480" height="360">'
        f"{_draw_sky(scene.sky)}{_draw_rect(0, 92, 160, 28, ground, 0)}"
        f'<g stroke="{_DARK}" stroke-width="1.3" stroke-linejoin="round" stroke-linecap="round">'
        f"{draw(scene.colour, scene.parts)}</g></svg>"
    )


def shuffle_triads(rng: random.Random) -> list[list[str]]:
    """Return the URLs of every triad, ordered so that any three consecutive triads differ in theme."""
    themes = rng.sample(range(THEME_COUNT), THEME_COUNT)
    permutations = [rng.sample(range(_TRIADS_PER_THEME), _TRIADS_PER_THEME) for _ in themes]
    order = (
        theme * _TRIADS_PER_THEME + permutations[theme][index]
        for index in range(_TRIADS_PER_THEME)
        for theme in themes
    )
    return [[f"/static/drawings/{3 * triad + n}.svg" for n in range(3)] for triad in order]
