"""The skirmish in a window. The host owns the frame loop, and hands each frame's time to `world.advance`.

    pip install pygame-ce
    python examples/skirmish_window.py [--size N] [--speed X] [--until SECONDS] [--save FILE]

Space pauses, and Escape quits.
"""

import argparse
from math import cos, sin, sqrt
from pathlib import Path

from fsm_actors import World
from fsm_actors.scenario import Run, load_scenario

try:
    import pygame
except ImportError:
    raise SystemExit("this example needs pygame: pip install pygame-ce") from None

WIDTH, HEIGHT, BAR = 960, 720, 36
GROUND, TEXT, FALLEN = (24, 28, 26), (225, 225, 215), (72, 76, 72)
TEAMS = {"red": (240, 100, 85), "blue": (95, 165, 250)}


def draw(screen: pygame.Surface, font: pygame.font.Font, world: World, scale: float) -> None:
    def spot(x: float, y: float) -> tuple[float, float]:
        return WIDTH / 2 + x * scale, (HEIGHT + BAR) / 2 + y * scale

    screen.fill(GROUND)
    for body in world.select(state="dead"):
        pygame.draw.circle(screen, FALLEN, spot(body.data.x, body.data.y), 2)
    living = world.select(state="alive")
    for soldier in living:
        data = soldier.data
        colour, place = TEAMS[data.team], spot(data.x, data.y)
        pygame.draw.circle(screen, colour, place, 4, width=1 if soldier.is_in("crouching") else 0)
        if soldier.is_in("aiming"):
            muzzle = place[0] + 10 * cos(data.heading), place[1] + 10 * sin(data.heading)
            pygame.draw.line(screen, TEXT, place, muzzle)
    red = sum(soldier.data.team == "red" for soldier in living)
    caption = f"{world.now:.1f} s     red {red}     blue {len(living) - red}     line: aiming     ring: crouching"
    screen.fill("black", (0, 0, WIDTH, BAR))
    screen.blit(font.render(caption, True, TEXT), (12, 9))


def main() -> None:
    parser = argparse.ArgumentParser(description="Shows the skirmish in a window.")
    parser.add_argument("--size", type=int, default=500, help="soldiers in each team")
    parser.add_argument("--speed", type=float, default=1.0, help="simulated seconds in a real one")
    parser.add_argument("--until", type=float, help="quit at this simulated time, or when the battle ends")
    parser.add_argument("--save", type=Path, help="write the last frame to this image file")
    options = parser.parse_args()
    scenario = load_scenario(Path(__file__).parent / "skirmish" / "scenario.yaml")
    world = Run(scenario.vary(sets=[f"size={options.size}"])).world
    scale = (HEIGHT - BAR) / (6 * sqrt(options.size) + 30)  # pixels in a metre

    pygame.display.init()
    pygame.font.init()
    pygame.display.set_caption("Skirmish")
    screen, font, clock = pygame.display.set_mode((WIDTH, HEIGHT)), pygame.font.Font(None, 26), pygame.time.Clock()
    showing, paused, over = True, False, False
    while showing:
        dt = clock.tick(60) / 1000
        for event in pygame.event.get():
            key = event.key if event.type == pygame.KEYDOWN else None
            showing &= event.type != pygame.QUIT and key != pygame.K_ESCAPE
            paused ^= key == pygame.K_SPACE
        if not (paused or over):
            world.advance(dt * options.speed)
            over = world.stopped
        draw(screen, font, world, scale)
        pygame.display.flip()
        if options.until is not None and (over or world.now >= options.until):
            showing = False
    if options.save:
        pygame.image.save(screen, options.save)
    pygame.quit()
    print(f"{world.now:.1f} s, {len(world.select(state='dead'))} fallen")


if __name__ == "__main__":
    main()
