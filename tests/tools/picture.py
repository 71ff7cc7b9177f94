#!/usr/bin/env python3
"""Draws what a tmux pane shows as a PNG.

usage: picture.py PANE FILE [light]     (needs tmux, DejaVu Sans Mono, and pillow and pyte from PyPI)
"""

import subprocess
import sys

import pyte
from PIL import Image, ImageColor, ImageDraw, ImageFont

Colour = tuple[int, ...]

CELL_WIDTH_PX, CELL_HEIGHT_PX, FONT_PX, MARGIN_PX = 9, 18, 15, 10
BRAILLE_DOTS = [(0, 0), (0, 1), (0, 2), (1, 0), (1, 1), (1, 2), (0, 3), (1, 3)]
BLOCKS = {"▀": (0.0, 0.5)} | {block: (eighths / 8, 1.0) for eighths, block in enumerate("█▇▆▅▄▃▂▁")}


def tmux(*arguments: str) -> str:
    return subprocess.run(["tmux", *arguments], check=True, capture_output=True, text=True).stdout


def capture(pane: str) -> pyte.Screen:
    columns, rows = map(int, tmux("display", "-p", "-t", pane, "#{pane_width} #{pane_height}").split())
    screen = pyte.Screen(columns, rows)
    # pyte knows no dim, so it travels as italics, which the program does not use.
    text = tmux("capture-pane", "-p", "-e", "-N", "-t", pane).replace("[2m", "[3m").replace("[0;2m", "[0;3m")
    pyte.Stream(screen).feed(text.removesuffix("\n").replace("\n", "\r\n"))
    return screen


def colour(name: str, default: Colour) -> Colour:
    return default if name == "default" else ImageColor.getrgb(f"#{name}" if len(name) == 6 else name)


def draw(screen: pyte.Screen, light: bool) -> Image.Image:
    paper, ink = ((255, 255, 255), (30, 30, 30)) if light else ((16, 19, 25), (220, 224, 230))
    size = (screen.columns * CELL_WIDTH_PX + 2 * MARGIN_PX, screen.lines * CELL_HEIGHT_PX + 2 * MARGIN_PX)
    image = Image.new("RGB", size, paper)
    canvas = ImageDraw.Draw(image)
    fonts = [ImageFont.truetype(name, FONT_PX) for name in ("DejaVuSansMono.ttf", "DejaVuSansMono-Bold.ttf")]
    for row in range(screen.lines):
        for column in range(screen.columns):
            cell = screen.buffer[row][column]
            x, y = MARGIN_PX + column * CELL_WIDTH_PX, MARGIN_PX + row * CELL_HEIGHT_PX
            front, back = colour(cell.fg, ink), colour(cell.bg, paper)
            if cell.reverse:
                front, back = back, front
            if cell.italics:
                front = tuple((a + b) // 2 for a, b in zip(front, back))
            right = x + CELL_WIDTH_PX - 1
            canvas.rectangle((x, y, right, y + CELL_HEIGHT_PX - 1), back)
            if "\u2800" <= cell.data <= "\u28ff":
                for bit, (across, down) in enumerate(BRAILLE_DOTS):
                    if (ord(cell.data) - 0x2800) >> bit & 1:
                        left, top = x + 1 + across * 4.5, y + 1 + down * 4.5
                        canvas.rectangle((left, top, left + 2, top + 2), front)
            elif cell.data in BLOCKS:
                start, end = BLOCKS[cell.data]
                canvas.rectangle((x, y + start * CELL_HEIGHT_PX, right, y + end * CELL_HEIGHT_PX - 1), front)
            else:
                # The bold face lacks some of the box characters.
                bold = cell.bold and not "\u2500" <= cell.data <= "\u257f"
                canvas.text((x, y), cell.data, front, fonts[bold])
            if cell.underscore:
                canvas.line((x, y + CELL_HEIGHT_PX - 2, right, y + CELL_HEIGHT_PX - 2), front)
    return image


if __name__ == "__main__":
    draw(capture(sys.argv[1]), "light" in sys.argv[3:]).quantize(128).save(sys.argv[2], optimize=True)
