"""The plot colors, and the accent color that the window shares. Hues are based on the Okabe-Ito palette."""

from dataclasses import dataclass

from regstudio.plots.figure import Color


@dataclass(frozen=True)
class Palette:
    """A color theme. Every color is a "#rrggbb" string."""

    background: str
    text: str
    soft_text: str
    grid: str
    axis: str
    accent: str
    train: str
    test: str
    outlier: str
    selection: str
    fit: str
    reference: str
    muted: str
    categories: tuple[str, ...]
    sequential: tuple[str, ...]
    diverging: tuple[str, ...]

    def resolve_color(self, color: Color) -> str:
        if isinstance(color, str):
            return str(getattr(self, color))
        return self.categories[color % len(self.categories)]


def _parse_colors(text: str) -> tuple[str, ...]:
    return tuple(text.split())


LIGHT = Palette(
    background="#ffffff",
    text="#1c2330",
    soft_text="#5b6575",
    grid="#edf0f4",
    axis="#c3cad5",
    accent="#2468c8",
    train="#2f7ac6",
    test="#e69f00",
    outlier="#d1440c",
    selection="#d6249f",
    fit="#16233f",
    reference="#727c8c",
    muted="#aab3c0",
    categories=_parse_colors(
        "#2f7ac6 #e69f00 #009e73 #d55e00 #8a63d2 #56b4e9 #cc79a7 #8c6d31 #a3b018 #4b5563"
    ),
    sequential=_parse_colors("#f3f7fc #bcd7f0 #6aa9dd #2f74bd #14366e"),
    diverging=_parse_colors("#b4480b #eda566 #f6f6f6 #7fb2e0 #1a559f"),
)

DARK = Palette(
    background="#1c2028",
    text="#e7eaf0",
    soft_text="#9ca6b6",
    grid="#282d38",
    axis="#464e5e",
    accent="#5c9df5",
    train="#4f9be8",
    test="#f0b232",
    outlier="#ff6f3c",
    selection="#ff66cc",
    fit="#f2f5fa",
    reference="#98a2b3",
    muted="#5d6778",
    categories=_parse_colors(
        "#4f9be8 #f0b232 #22bf94 #f2763a #a98bf0 #8fd6f7 #e394bf #b8955a #c4d13c #aab3c0"
    ),
    sequential=_parse_colors("#232a36 #234a7a #2f76bd #6cb0ea #cfe7fb"),
    diverging=_parse_colors("#f7a55c #9c5a26 #292e38 #2b619f #7dbbf7"),
)


def get_palette(dark: bool) -> Palette:
    return DARK if dark else LIGHT


def parse_rgb(color: str) -> tuple[int, int, int]:
    red, green, blue = bytes.fromhex(color[1:])
    return red, green, blue


def blend_colors(first: str, second: str, fraction: float) -> str:
    """Interpolate linearly in RGB from `first` (`fraction` 0) to `second` (`fraction` 1)."""
    pairs = zip(parse_rgb(first), parse_rgb(second), strict=True)
    return "#" + bytes(round(a + (b - a) * fraction) for a, b in pairs).hex()


def interpolate_color(colormap: tuple[str, ...], fraction: float) -> str:
    """Return the color at `fraction`, from 0 to 1, along `colormap`."""
    position = min(max(fraction, 0.0), 1.0) * (len(colormap) - 1)
    index = min(int(position), len(colormap) - 2)
    return blend_colors(colormap[index], colormap[index + 1], position - index)


def choose_text_color(color: str) -> str:
    """Return a dark or a light text color that contrasts with the background `color`."""
    red, green, blue = parse_rgb(color)
    return LIGHT.text if 0.299 * red + 0.587 * green + 0.114 * blue > 140 else LIGHT.background
