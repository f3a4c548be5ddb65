# A bird steers towards those that it sees and flies their way. It needs a plane.
chart: bird
data: {x: 0.0, y: 0.0, vx: 0.0, vy: 0.0, speed: 1.0}
states:
  flying:
    enter: "if vx == 0 and vy == 0: vx = random.gauss(0, 1); vy = random.gauss(0, 1)"
    update: |
      vx += mean(((0.015 if o.distance < 1 else 0.03) * o.dx + 0.05 * o.vx for o in nearby(15)), default=0)
      vy += mean(((0.015 if o.distance < 1 else 0.03) * o.dy + 0.05 * o.vy for o in nearby(15)), default=0)
      speed = hypot(vx, vy)
      vx /= speed; vy /= speed
      x += vx; y += vy
